"""Streams one file out of a .7z archive, without unpacking anything to disk."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import py7zr
import py7zr.io

from qurious.corpora.markup import CHUNK_BYTES
from qurious.errors import UserError


class _Pipe(py7zr.io.NullIO, py7zr.io.WriterFactory):
    """Where py7zr writes the member."""

    def __init__(self, descriptor: int) -> None:
        self.file = os.fdopen(descriptor, "wb", buffering=0)

    def create(self, filename: str) -> "_Pipe":
        return self

    def write(self, data: bytes | bytearray) -> int:
        rest = memoryview(data)
        while rest:
            rest = rest[self.file.write(rest) :]
        return len(data)


def member_chunks(archive: Path, name: str) -> Iterator[bytes]:
    """py7zr pushes its output, so a thread feeds it into a pipe; closing the pipe stops the thread."""
    reading, writing = os.pipe()
    failures: list[Exception] = []

    def extract() -> None:
        pipe = _Pipe(writing)
        with pipe.file:
            try:
                # Given a path in place of a file, py7zr would start threads of its own.
                with archive.open("rb") as file, py7zr.SevenZipFile(file) as contents:
                    members = [
                        m for m in contents.getnames() if PurePosixPath(m).name.lower() == name.lower()
                    ]
                    if len(members) != 1:
                        raise UserError(f"{archive}: holds {len(members)} files named {name}; it needs one")
                    contents.extract(targets=members, factory=pipe)
            except Exception as error:  # Each of py7zr's codecs has errors of its own.
                failures.append(error)

    threading.Thread(target=extract, daemon=True).start()
    with os.fdopen(reading, "rb") as output:
        while chunk := output.read(CHUNK_BYTES):
            yield chunk
    for error in failures:
        if isinstance(error, UserError):
            raise error
        raise UserError(f"{archive}: broken 7z archive ({error!r:.100}); fetch it again")
