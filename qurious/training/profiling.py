"""Traces a few steps for TensorBoard's profiler."""

import contextlib
import tempfile
from pathlib import Path

import jax

from qurious import storage

STEPS = 5


class Profiler(contextlib.ExitStack):
    """Leaving it closes the trace, so a run that ends early still has one."""

    def __init__(self, folder: storage.AnyPath, first: int | None) -> None:
        super().__init__()
        self.folder, self.first = folder, first

    def before(self, step: int, state: object) -> None:
        if self.first and step in (self.first, self.first + STEPS):
            jax.block_until_ready(state)
            self.close()
            if step == self.first:
                self._start()

    def _start(self) -> None:
        local = self.folder
        if storage.is_remote(self.folder):  # XLA writes only to a disk
            local = Path(self.enter_context(tempfile.TemporaryDirectory()))
            self.callback(self._upload, local)
        self.enter_context(jax.profiler.trace(str(local)))

    def _upload(self, local: Path) -> None:
        for file in filter(Path.is_file, local.rglob("*")):
            storage.write(self.folder / file.relative_to(local), file.read_bytes())
