"""Streams one file out of a .7z archive, without unpacking anything to disk."""

import queue
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import py7zr
import py7zr.io

from qurious.corpora.markup import CHUNK_BYTES
from qurious.errors import UserError

CHUNKS_AHEAD = 64


class _Outlet(py7zr.io.NullIO, py7zr.io.WriterFactory):
    """Where py7zr writes the member. `chunks` ends with None, or with an error."""

    def __init__(self) -> None:
        self.chunks: queue.Queue[bytes | UserError | None] = queue.Queue(CHUNKS_AHEAD)
        self.abandoned = False

    def create(self, filename: str) -> "_Outlet":
        return self

    def write(self, data: bytes | bytearray) -> int:
        for start in range(0, len(data), CHUNK_BYTES):
            if self.abandoned:
                raise BrokenPipeError
            self.chunks.put(bytes(data[start : start + CHUNK_BYTES]))
        return len(data)


def member_chunks(archive: Path, name: str) -> Iterator[bytes]:
    """py7zr pushes its output, so it gets a thread, which also lets it decompress while we parse."""
    outlet = _Outlet()
    threading.Thread(target=_extract, args=(archive, name, outlet), daemon=True).start()
    try:
        while chunk := outlet.chunks.get():
            if isinstance(chunk, UserError):
                raise chunk
            yield chunk
    finally:
        outlet.abandoned = True
        while not outlet.chunks.empty():  # Frees the thread, if it waits for room.
            outlet.chunks.get()


def _extract(archive: Path, name: str, outlet: _Outlet) -> None:
    failure = None
    try:
        # Given a path in place of a file, py7zr would start threads of its own.
        with archive.open("rb") as file, py7zr.SevenZipFile(file) as contents:
            members = [m for m in contents.getnames() if PurePosixPath(m).name.lower() == name.lower()]
            if len(members) == 1:
                contents.extract(targets=members, factory=outlet)
            else:
                failure = UserError(f"{archive}: holds {len(members)} files named {name}; it needs one")
    except Exception as error:  # Each of py7zr's codecs has errors of its own.
        failure = UserError(f"{archive}: broken 7z archive ({error!r:.100}); fetch it again")
    outlet.chunks.put(failure)
