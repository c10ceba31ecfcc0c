"""Opens a user's file, gzipped or not, and names the file when its bytes are wrong."""

import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from qurious.errors import UserError

PathLike = str | os.PathLike[str]
STDIN = "-"
MAX_RECORD_CHARACTERS = 64_000_000  # A Natural Questions line holds a whole Wikipedia page, token by token.


def label(path: PathLike) -> str:
    return "standard input" if path == STDIN else str(path)


def suffix(path: PathLike) -> str:
    """The ending that tells the format: ".jsonl" for train.JSONL.gz."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def too_long(place: str) -> UserError:
    return UserError(f"{place}: this record is over the limit of {MAX_RECORD_CHARACTERS:,} characters; split it")


@contextlib.contextmanager
def open_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    try:
        with opener(path, "rb") as file:
            yield cast(IO[bytes], file)
    except (FileNotFoundError, IsADirectoryError):
        raise UserError(f"{path}: no such file; check the path") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: broken gzip data ({error}); download or compress it again") from None


@contextlib.contextmanager
def open_text(path: PathLike) -> Iterator[IO[str]]:
    """UTF-8 text without its byte-order mark, whose lines end in "\\n". "-" is standard input."""
    try:
        if path == STDIN:
            yield sys.stdin
        else:
            with open_bytes(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
                yield text
    except UnicodeDecodeError as error:
        sample = error.object[max(0, error.start - 20) : error.end + 20]
        raise UserError(f"{label(path)}: not UTF-8 text, near {sample!r}; save it as UTF-8") from None


def lines(path: PathLike) -> Iterator[str]:
    """Each line of a text file without its line ending, blank ones too."""
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_RECORD_CHARACTERS:
                raise too_long(f"{label(path)}:{number}")
            yield line.rstrip("\r\n").removeprefix("\ufeff")  # Files joined by `cat` keep their marks.
