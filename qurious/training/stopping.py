"""How a run ends early: on request, at the same step on every host, or because its hardware fails it."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

from qurious import hosts
from qurious.errors import UserError


class Stopped(UserError):
    """The run was told to stop, and has saved."""


@contextlib.contextmanager
def requests() -> Iterator[Callable[[int], bool]]:
    """Yields a test to call once a step. SIGTERM or Ctrl-C on any host is a request; a second Ctrl-C stops at once."""
    asked, alone = threading.Event(), hosts.count() == 1

    def handle(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()
        if not alone:
            signal.raise_signal(signal.SIGTERM)

    if not alone:
        hosts.catch_sigterm()
    numbers = (signal.SIGINT, signal.SIGTERM) if alone else (signal.SIGINT,)
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if in_main_thread}
    try:
        yield (lambda step: asked.is_set()) if alone else multihost_utils.reached_preemption_sync_point
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns XLA's reports of a full device and of a lost host into one message each."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
        detail = str(error).partition("\n")[0][:200]
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in detail or "Out of memory" in detail:
            raise UserError(
                "out of memory. Cut each step into more parts with --gin.Hardware.accumulation=N, which changes no "
                f"result; Hardware.remat and Hardware.fsdp also save memory ({detail})"
            ) from error
        if hosts.count() > 1 and any(library in detail for library in ("Gloo", "NCCL")):
            raise UserError(f"lost contact with another host; the same command resumes ({detail})") from error
        raise
