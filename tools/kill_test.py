"""Kills a training run again and again, and checks that it ends with exactly the weights of an unbroken one.

    python tools/kill_test.py --kills 50

Each SIGKILL is aimed at start-up, a cache build, a step or a save. What it left on disk shows where it landed.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

STEPS_PER_KILL = 12
WORDS = "river stone market engine winter garden letter bridge castle forest island window silver doctor summer valley"
SETTINGS = """
MIXTURE_OR_TASK_NAME = 'squad'
Transformer.width = 16
Transformer.layers = 1
Transformer.heads = 2
Transformer.head_width = 8
Transformer.mlp_width = 32
Transformer.init_std = 0.2
VOCABULARY_SIZE = 400
TASK_FEATURE_LENGTHS = {'inputs': 32, 'targets': 12}
BATCH_SIZE = 8
PRECISION = 'float32'
DROPOUT_RATE = 0.1
Optimizer.schedule = 'constant'
WARMUP_STEPS = 2
VALIDATION_SIZE = 0
LOG_PERIOD = 1
SAVE_PERIOD = 5
"""


def write_sample(folder: Path) -> Path:
    """Generates a small corpus, and returns a gin file that trains the smallest of models on it."""
    generator = random.Random(0)
    (folder / "data").mkdir()
    for split, size in (("train", 60), ("validation", 4), ("test", 7)):
        texts = [generator.sample(WORDS.split(), generator.randint(3, 9)) for _ in range(size)]
        records = ({"context": " ".join(text), "answer": text[1], "question": f"After {text[0]}?"} for text in texts)
        (folder / "data" / f"{split}.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    (folder / "sample.gin").write_text(f"{SETTINGS}DATA = {str(folder / 'data')!r}\n")
    return folder / "sample.gin"


def train(folder: Path, name: str, steps: int) -> None:
    from tqdm import tqdm

    from qurious.cli.main import main

    tqdm.set_lock(threading.RLock())  # its own is a named semaphore, which each kill would leak
    os.environ["QURIOUS_CACHE"] = str(folder / "cache")
    with (folder / f"{name}.log").open("a") as log:
        os.dup2(log.fileno(), 2)
    flags = [f"--gin_file={folder / 'sample.gin'}", f"--gin.MODEL_DIR={folder / name}", f"--gin.TRAIN_STEPS={steps}"]
    sys.exit(main(["train", *flags]))


class Trial:
    def __init__(self, folder: Path, steps: int) -> None:
        self.folder, self.steps = folder, steps
        self.context = multiprocessing.get_context("forkserver")  # imports once, not at every restart
        self.context.set_forkserver_preload(["qurious.training.loop", "orbax.checkpoint", "tensorboardX"])

    def run(self, name: str, until: Callable[[], bool] = lambda: False, delay: float = 0) -> bool:
        """Trains, and kills the process `delay` seconds after `until` first holds. Returns whether it was killed."""
        process = self.context.Process(target=train, args=(self.folder, name, self.steps))
        process.start()
        try:
            while process.is_alive() and not until():
                time.sleep(0.003)
            time.sleep(delay)
        finally:
            process.kill()
            process.join()
        if process.exitcode not in (0, -9):
            sys.exit(f"FAILED: the run ended by itself:\n{(self.folder / f'{name}.log').read_text()[-2000:]}")
        return process.exitcode == -9

    def kill(self, aim: str, step: int, generator: random.Random) -> str | None:
        """Returns where the kill landed, or None if the run had finished."""
        earlier, logged = self._unfinished(), self._logged()

        def fresh(pattern: str) -> bool:
            return any(pattern in name for name, _ in self._unfinished() - earlier)

        if aim == "cache build":
            for made in ("tokens", "vocabularies"):
                shutil.rmtree(self.folder / "cache" / made, ignore_errors=True)
        until, longest_delay = {
            "start-up": (lambda: True, 2.0),
            "cache build": (lambda: fresh(".partial"), 0.002),
            "step": (lambda: self._logged() >= max(step, logged + 1), 0.02),
            "save": (lambda: self._logged() >= step and fresh("checkpoint_"), 0.05),
        }[aim]
        if not self.run("killed", until, generator.uniform(0, longest_delay)):
            return None
        if fresh(".partial") or fresh("checkpoint_"):
            return "cache build" if fresh(".partial") else "save"
        return "start-up" if self._logged() == logged else "step"

    def result(self, name: str) -> tuple[dict[str, bytes], list[tuple[int, float]]]:
        """The bytes of the final weights and optimiser state, and each logged step with its loss."""
        import jax
        import orbax.checkpoint as ocp

        warnings.filterwarnings("ignore", "Sharding info not provided")
        last = self.folder / name / f"checkpoint_{self.steps}"
        state = {item: ocp.PyTreeCheckpointer().restore(last / item) for item in ("weights", "optimizer")}
        arrays = {str(path): array.tobytes() for path, array in jax.tree.leaves_with_path(state)}
        lines = map(json.loads, (self.folder / name / "metrics.jsonl").read_bytes().splitlines())
        return arrays, [(line["step"], line["loss"]) for line in lines]

    def _logged(self) -> int:
        file = self.folder / "killed" / "metrics.jsonl"
        return file.read_bytes().count(b"\n") if file.exists() else 0

    def _unfinished(self) -> set[tuple[str, float]]:
        found = set()
        for path in (*self.folder.glob("cache/*/.*.partial"), *self.folder.glob("killed/checkpoint_*.*")):
            with contextlib.suppress(FileNotFoundError):  # it has just been finished
                found.add((path.name, path.stat().st_ctime))
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    generator, steps = random.Random(args.seed), STEPS_PER_KILL * (args.kills + 2)
    aims = [
        "cache build",
        "save",
        *generator.choices(["start-up", "cache build", "step", "save"], [2, 1, 3, 3], k=args.kills),
    ]
    moments = sorted(generator.sample(range(1, STEPS_PER_KILL * args.kills), args.kills))
    with tempfile.TemporaryDirectory() as scratch:
        write_sample(Path(scratch))
        trial = Trial(Path(scratch), steps)
        trial.run("unbroken")
        landed = Counter(trial.kill(aim, step, generator) for aim, step in zip(aims, moments, strict=False))
        trial.run("killed")
        (expected, unbroken), (arrays, lines) = trial.result("unbroken"), trial.result("killed")
    del landed[None]
    print(f"{landed.total()} kills in {steps} steps: {', '.join(f'{n} in {where}' for where, n in landed.items())}")
    checks = {
        f"all {len(expected)} arrays are bit-identical": arrays == expected,
        "metrics.jsonl has each step once": [step for step, _ in lines] == list(range(1, steps + 1)),
        "every loss is the same": lines == unbroken,
    }
    for claim, holds in checks.items():
        print(f"{'ok' if holds else 'FAILED'}: {claim}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
