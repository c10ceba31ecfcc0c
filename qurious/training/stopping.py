"""Notices a request to stop, at the same step on every host."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from jax.experimental import multihost_utils

from qurious import hosts
from qurious.errors import UserError


class Stopped(UserError):
    """The run was told to stop, and has saved."""


@contextlib.contextmanager
def requests() -> Iterator[Callable[[int], bool]]:
    """Yields a test to call once a step. A second Ctrl-C stops at once."""
    if hosts.count() > 1:
        yield multihost_utils.reached_preemption_sync_point  # JAX's own service has caught SIGTERM
        return
    asked = threading.Event()

    def handle(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield lambda step: asked.is_set()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
