"""Traces a few steps for TensorBoard's profiler."""

import contextlib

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
                self.enter_context(jax.profiler.trace(str(self.folder)))
