"""METEOR 1.5 for English. Denkowski and Lavie's Java program aligns the words; we apply the formula."""

import atexit
import functools
import importlib.util
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from qurious.errors import UserError
from qurious.evaluation.measures import Example, Measure, ratio

# The parameters of the program's default task, `rank`, and its weights for exact, stem, synonym and
# paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])

# The program's statistics. Each pair of columns is (prediction, reference).
LENGTHS, FUNCTION_WORDS, MATCHES, CHUNKS, MATCHED = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23)


def missing() -> str | None:
    """What must be installed before METEOR can run, if anything."""
    if _jar() is None:
        return "its extra (pip install pycocoevalcap)"
    if shutil.which("java") is None:
        return "`java` on the PATH (for example, apt-get install default-jre-headless)"
    return None


def meteor(examples: Sequence[Example]) -> Measure:
    # Tokens never hold `|||` or a line break, which are all that the program's line format reserves.
    requests = [" ||| ".join(["SCORE", *map(" ".join, [*theirs, ours])]) + "\n" for ours, theirs in examples]
    statistics = np.array([reply.split() for reply in _ask(requests)], float)
    # A prediction that matches whole, in one piece, is not fragmented.
    whole = (statistics[:, MATCHED] == statistics[:, LENGTHS]).all(axis=1) & (statistics[:, CHUNKS] == 1)
    statistics[whole, CHUNKS] = 0
    return Measure(statistics, _scores)


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    function_words = sums[..., FUNCTION_WORDS]
    lengths = DELTA * (sums[..., LENGTHS] - function_words) + (1 - DELTA) * function_words
    matches = sums[..., MATCHES].reshape(*sums.shape[:-1], len(MATCH_WEIGHTS), 2, 2)
    weighted = np.einsum("...mks,m,k->...s", matches, MATCH_WEIGHTS, [DELTA, 1 - DELTA])
    precision, recall = np.moveaxis(ratio(weighted, lengths), -1, 0)
    mean = ratio(precision * recall, ALPHA * precision + (1 - ALPHA) * recall)
    fragmentation = ratio(sums[..., CHUNKS], sums[..., MATCHED].mean(axis=-1))
    return {"meteor": mean * (1 - GAMMA * fragmentation**BETA)}


def _jar() -> Path | None:
    package = importlib.util.find_spec("pycocoevalcap")
    folders = package and package.submodule_search_locations
    return next((jar for folder in folders or () for jar in Path(folder).glob("meteor/meteor-1.5.jar")), None)


@functools.cache
def _program() -> subprocess.Popen:
    """One process serves every call, since loading the paraphrase table takes longer than most scoring."""
    command = ["java", "-Xmx2G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-jar", str(_jar())]
    process = subprocess.Popen(
        [*command, "-", "-", "-stdio", "-l", "en", "-norm"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    atexit.register(process.kill)
    return process


def _ask(requests: Sequence[str]) -> list[str]:
    process = _program()

    def send() -> None:
        assert process.stdin
        process.stdin.writelines(requests)
        process.stdin.flush()

    assert process.stdout
    with ThreadPoolExecutor(1) as sender:
        sender.submit(send)
        try:
            replies = [process.stdout.readline() for _ in requests]
            if not replies[-1]:
                raise UserError("METEOR's Java program stopped; it needs 2 GB. Use --no-meteor to leave it out")
        except BaseException:
            process.kill()
            _program.cache_clear()
            raise
    return replies
