"""What every vocabulary offers. A vocabulary is the bytes of its files, so copying it is exact."""

import functools
import hashlib
from typing import ClassVar, Self

from qurious import storage


class Vocabulary:
    FILES: ClassVar[tuple[str, ...]]
    size: int
    start: int  # the decoder's first token
    end: int
    banned: tuple[int, ...] = ()  # never generated

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files

    @classmethod
    def read(cls, folder: storage.AnyPath) -> dict[str, bytes]:
        return {name: (folder / name).read_bytes() for name in cls.FILES if (folder / name).exists()}

    @classmethod
    def load(cls, folder: storage.AnyPath) -> Self:
        return cls(cls.read(folder))

    def save(self, folder: storage.AnyPath) -> None:
        for name, content in self.files.items():
            storage.write(folder / name, content)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(content for _, content in sorted(self.files.items()))).hexdigest()
