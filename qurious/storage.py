"""Where Qurious keeps files, and how it writes them so that a kill leaves nothing half-done."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


def cache_home() -> Path:
    """The folder for everything that can be made again: token caches, compiled programs, replies."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "qurious"
    return Path(os.environ.get("QURIOUS_CACHE") or default).expanduser().absolute()


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path beside `path`, and moves it into place only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
