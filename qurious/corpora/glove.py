"""GloVe vectors of any width, from text, gzip or Stanford's zip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from qurious.errors import UserError


def locate(name: str) -> tuple[Path, str | None]:
    """The file, and the member that `glove.6B.zip/glove.6B.300d.txt` names inside an archive."""
    path = Path(name).expanduser()
    if path.parent.suffix.lower() == ".zip" and path.parent.is_file():
        return path.parent, path.name
    if not path.is_file():
        raise UserError(f"GLOVE: {path} is not a file; `qurious download glove` fetches Stanford's vectors")
    return path, None


def _lines(name: str) -> Iterator[str]:
    path, member = locate(name)
    if path.suffix.lower() != ".zip":
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
            yield from lines
        return
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.namelist() if each.endswith(".txt") and "__MACOSX" not in each]
        if member not in members and (member or len(members) != 1):
            choices = ", ".join(f"{path}/{each}" for each in members)
            raise UserError(f"GLOVE: name one file inside the archive: {choices or 'it has no .txt file'}")
        yield from io.TextIOWrapper(archive.open(member or members[0]), encoding="utf-8-sig")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def read(name: str, wanted: Collection[str], common: int) -> dict[str, np.ndarray]:
    """Vectors for the `wanted` words and the file's first `common`, by lower-case word, in file order."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    try:
        for number, line in enumerate(_lines(name), 1):
            line = line.replace("\t", " ").strip(" \r\n")
            if not line or (not width and line.count(" ") == 1 and line.replace(" ", "").isdigit()):
                continue  # word2vec's header gives the count and the width
            width = width or line.count(" ")
            word = line.partition(" ")[0]
            if line.count(" ") != width or not width:
                word = line.rsplit(" ", width)[0]  # in the 840B file, some tokens hold spaces
                if line.count(" ") < max(width, 1) or _is_number(word.rpartition(" ")[2]):
                    raise UserError(f"{name}:{number}: {line.count(' ')} values, where the first vector has {width}")
            key = word.lower()
            if (key in wanted or len(vectors) < common) and " " not in key and (word == key or key not in vectors):
                values = line[len(word) :].split()
                if not all(map(_is_number, values)) or not np.isfinite(vector := np.array(values, np.float32)).all():
                    raise UserError(f"{name}:{number}: a value of {word!r} is not a finite number")
                vectors[key] = vector
    except (UnicodeError, EOFError, zlib.error, OSError, RuntimeError, zipfile.BadZipFile) as error:
        raise UserError(f"{name}: not a GloVe file in UTF-8 text, gzip or zip ({error})") from error
    if not vectors:
        raise UserError(f"{name}: holds no vectors")
    return vectors
