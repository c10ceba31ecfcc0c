"""`metrics.jsonl`, TensorBoard and the progress bar. Only the first host writes them."""

import contextlib
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qurious import hosts, storage
from qurious.console import progress, say
from qurious.training.step import Outcome


class Meter:
    """Sums steps between two log lines. Its clock stops for compilation and validation."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.since = time.perf_counter()
        self.loss = self.norm = 0.0
        self.tokens = self.targets = self.examples = self.steps = 0

    def add(self, outcome: Outcome, lengths: dict[str, np.ndarray]) -> None:
        self.tokens += sum(int(each.sum()) for each in lengths.values())
        self.examples += len(lengths["targets"])
        if outcome.finite:
            targets = int(lengths["targets"].sum())
            self.loss += float(outcome.loss) * targets
            self.norm += float(outcome.grad_norm)
            self.targets, self.steps = self.targets + targets, self.steps + 1

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.since += time.perf_counter() - start

    def read(self) -> dict[str, Any]:
        return {
            "loss": self.loss / self.targets if self.steps else None,
            "tokens_per_second": self.tokens / (time.perf_counter() - self.since),
            "grad_norm": self.norm / self.steps if self.steps else None,
            "tokens": self.tokens,
            "examples": self.examples,
        }

    def take(self) -> dict[str, Any]:
        values = self.read()
        self._reset()
        return values


class Logs(contextlib.ExitStack):
    """Lines past the resumed step are dropped, so each step stands once. A bucket gets a copy at each save."""

    def __init__(self, folder: storage.AnyPath, step: int, steps: int) -> None:
        super().__init__()
        self.folder, self.steps, self.active = folder, steps, hosts.is_leader()
        if not self.active:
            return
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import SessionLog

        self.local = Path(self.enter_context(tempfile.TemporaryDirectory()) if storage.is_remote(folder) else folder)
        old = (folder / "metrics.jsonl").read_bytes() if (folder / "metrics.jsonl").exists() else b""
        whole = old[: old.rfind(b"\n") + 1].splitlines(keepends=True)
        storage.write(self.local / "metrics.jsonl", b"".join(line for line in whole if _step_of(line) <= step))
        self.lines = self.enter_context((self.local / "metrics.jsonl").open("ab"))
        # `SummaryWriter` writes in a thread, which a full disk would kill unnoticed.
        self.board = self.enter_context(contextlib.closing(EventsWriter(str(self.local / "events"), f".{step}")))
        self._event(step + 1, session_log=SessionLog(status=SessionLog.START))  # TensorBoard drops the later steps
        self.bar = self.enter_context(progress("Training", initial=step, total=steps, unit="step", smoothing=0.05))

    def tick(self, meter: Meter) -> None:
        if self.active and not self.bar.disable:
            if meter.steps:
                self.bar.set_postfix_str(_brief(meter.read()), refresh=False)
            self.bar.update()

    def write(self, step: int, values: dict[str, Any]) -> None:
        if not self.active:
            return
        values = {name: value if value is not None and math.isfinite(value) else None for name, value in values.items()}
        self.lines.write(json.dumps({"step": step, **values}).encode() + b"\n")
        self.lines.flush()
        tagged = {name.replace("validation_", "validation/"): value for name, value in values.items()}
        scalars = [{"tag": tag, "simple_value": value} for tag, value in tagged.items() if value is not None]
        self._event(step, summary={"value": scalars})
        if "validation_loss" in values or not sys.stderr.isatty():
            say(f"step {step}/{self.steps}: {_brief(values)}")

    def flush(self) -> None:
        """The first host calls this before a save, so that no checkpoint is ahead of its logs."""
        os.fsync(self.lines.fileno())
        for file in self.local.iterdir() if storage.is_remote(self.folder) else ():
            storage.write(self.folder / file.name, file.read_bytes())

    def _event(self, step: int, **content: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self.board.write_event(Event(wall_time=time.time(), step=step, **content))
        self.board.flush()


def _step_of(line: bytes) -> float:
    try:
        return json.loads(line)["step"]
    except ValueError:  # a crash of the machine can leave zeros in the file's tail
        return math.inf


def _brief(values: dict[str, Any]) -> str:
    shown = ("loss", "validation_loss", "validation_bleu4", "validation_rougeL")
    parts = [f"{name.replace('_', ' ')} {values[name]:.3f}" for name in shown if values.get(name) is not None]
    return ", ".join([*parts, f"{values['tokens_per_second']:,.0f} tokens/s"])
