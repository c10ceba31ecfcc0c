"""Where Qurious keeps files, and how it writes them so that a kill leaves nothing half-done."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# An `etils.epath.Path`: it has pathlib's methods, and may name a bucket.
AnyPath = Any


def cache_home() -> Path:
    """The folder for everything that can be made again: token caches, compiled programs, replies."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "qurious"
    return Path(os.environ.get("QURIOUS_CACHE") or default).expanduser().absolute()


def is_remote(location: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(location)


def path(location: str | os.PathLike[str]) -> AnyPath:
    """A local path made absolute, as Orbax requires, or a `gs://` one."""
    os.environ.setdefault("EPATH_USE_TF", "0")
    from etils import epath

    if not is_remote(location):
        return epath.Path(Path(location).expanduser().absolute())
    import fsspec

    # Other hosts and TensorStore write behind gcsfs's back, so a listing that it remembers would be stale.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(location)


@contextlib.contextmanager
def atomic(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path for a file or folder, and moves it into place only if the block succeeds."""
    destination = Path(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = destination.with_name(f".{destination.name}.{os.getpid()}.partial")
    try:
        yield scratch
        scratch.replace(destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.unlink(missing_ok=True)


def write(destination: AnyPath, content: str | bytes) -> None:
    """Replaces a file whole or not at all. A bucket does that by itself."""
    content = content.encode() if isinstance(content, str) else content
    if is_remote(destination):
        destination.write_bytes(content)
        return
    with atomic(destination) as scratch:
        scratch.write_bytes(content)
