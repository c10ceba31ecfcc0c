"""A run's records, wherever they come from, and a fingerprint that changes whenever they could."""

import contextlib
import functools
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from qurious import storage
from qurious.corpora import files, reading
from qurious.corpora.records import SCHEMAS, Example
from qurious.errors import UserError, unknown
from qurious.runs.settings import Data


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def contents(paths: Sequence[Path]) -> str:
    """A digest of files' names and bytes. They are read once, and again only after they change."""
    stats = [(str(path.absolute()), path.stat()) for path in paths]
    memo = storage.cache_home() / "digests" / key([(n, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, s in stats])
    if not memo.exists():
        storage.write(memo, key([path.name for path in paths], _digests(paths)))
    return memo.read_text()


def _digests(paths: Iterable[Path]) -> list[str]:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


@functools.cache
def _code() -> list[str]:
    package = Path(__file__).parents[1]
    sources = [*package.glob("corpora/*.py"), *package.glob("data/*.py"), package / "runs" / "preparation.py"]
    return _digests(sorted(sources))


class Corpus:
    def __init__(self, data: Data) -> None:
        if data.task not in SCHEMAS:
            raise unknown("task", data.task, SCHEMAS)
        if data.paths is None:
            raise UserError(f"the {data.task} task needs data: set --gin.DATA to a file, a folder or a glob")
        self.data, self.paths = data, data.paths
        self.files = files.find(data.task, data.paths)

    @functools.cached_property
    def fingerprint(self) -> str:
        return key(self.data.task, contents(self.files), self.data.language, self.data.columns, _code())

    def read(self, tally: Counter[str]) -> Iterator[Example]:
        language = None if self.data.language == "any" else self.data.language
        return reading.read(self.data.task, self.paths, language=language, columns=self.data.columns, tally=tally)

    def overlaps(self, other: Data) -> bool:
        """Whether `other` names any of the same files."""
        with contextlib.suppress(UserError):
            return not {path.resolve() for path in self.files}.isdisjoint(
                path.resolve() for path in Corpus(other).files
            )
        return False

    @property
    def named_splits(self) -> set[str]:
        """The splits that files are named for; none if a hash makes them."""
        return {split for path in self.files if (split := files.split_of(path))}
