"""Trains and evaluates with the ordinary commands, and skips whatever an earlier call finished."""

import json
import math
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qurious.errors import UserError
from qurious.evaluation.protocols import PROTOCOLS, Scores


def _qurious(log: Path, *argv: object) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a") as output:
        if subprocess.run([sys.executable, "-m", "qurious", *map(str, argv)], stdout=output, stderr=output).returncode:
            raise UserError(f"{log}: {log.read_text().splitlines()[-1]}")


def train(run: Path, files: Sequence[str], settings: Sequence[str]) -> Path:
    """A stopped run resumes. One that finished with these very arguments is not even opened."""
    argv = [*(f"--gin_file={file}" for file in files), *(f"--gin.{setting}" for setting in settings)]
    done = run.with_name(f"{run.name}.done")
    if not (done.exists() and json.loads(done.read_text()) == argv):
        print(f"Training {run}", file=sys.stderr, flush=True)
        _qurious(run.with_name(f"{run.name}.log"), "train", *argv, f"--gin.MODEL_DIR={run}")
        (run.parent / f"{run.name}.evaluations").unlink(missing_ok=True)
        done.write_text(json.dumps(argv))
    return run


def predictions(run: Path, task: str, *flags: str) -> list[dict[str, Any]]:
    """The lines that `qurious eval RUN --task TASK FLAGS` wrote."""
    index, key = run.with_name(f"{run.name}.evaluations"), " ".join([task, *flags])
    files = json.loads(index.read_text()) if index.exists() else {}
    if key not in files:
        _qurious(run.with_name(f"{run.name}.log"), "eval", run, "--task", task, "--no-meteor", *flags)
        latest = (run / "inference_eval" / f"{task}-metrics.jsonl").read_text().splitlines()[-1]
        files[key] = json.loads(latest)["predictions"]
        index.write_text(json.dumps(files))
    return [json.loads(line) for line in (run / "inference_eval" / files[key]).read_text().splitlines()]


def lowest_loss(run: Path) -> float:
    """On the examples that the run validated on; not a number if there were none."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return min((line["validation_loss"] for line in lines if "validation_loss" in line), default=math.nan)


def score(task: str, lines: Sequence[dict[str, Any]], baseline: bool = False, meteor: bool | None = None) -> Scores:
    protocol = PROTOCOLS[task]
    texts = [protocol.baseline.predict(line["inputs"]) if baseline else line["prediction"] for line in lines]
    return protocol.score(texts, [line["target"] for line in lines], meteor=meteor)


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
