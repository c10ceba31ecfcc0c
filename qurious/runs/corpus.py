"""A run's records, wherever they come from, and a fingerprint that changes whenever they could."""

import abc
import functools
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qurious import storage
from qurious.corpora import files, reading
from qurious.corpora.records import SPLITS, Example
from qurious.data import formatting, holdout
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError
from qurious.settings import Data
from qurious.specs.base import Record

# Where TFDS keeps each task's dataset under its data folder, in order of preference.
TFDS_FOLDERS = {
    "squad": ("squad/v1.1", "squad/v2.0"),
    "xsum": ("xsum",),
    "nq": ("natural_questions/default", "natural_questions"),
}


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


def stored_contents(locations: Sequence[str]) -> str:
    """`contents`, for files that may lie in a bucket. Those are not read: their sizes and times stand for them."""
    remote = [(name, storage.path(name).stat()) for name in locations if storage.is_remote(name)]
    local = contents([Path(name) for name in locations if not storage.is_remote(name)])
    return key(local, [(name, stat.length, stat.mtime) for name, stat in remote])


class Corpus(abc.ABC):
    data: Data
    name: str  # for messages
    files: list[Path]
    named_splits: set[str]  # none if a hash makes them

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str: ...

    @abc.abstractmethod
    def read(self, tally: Counter[str], *, train: bool = True) -> Iterator[Example]:
        """Every example, in a fixed order. Without `train`, that split may be skipped."""

    @property
    def notes(self) -> dict[str, Any]:
        """For the token cache's manifest."""
        return {}

    def own_vocabulary(self) -> Vocabulary | None:
        """The one that a model from nothing should adopt."""
        return None

    def encode(self, formatter: Any, records: Sequence[Record], tally: Counter[str]) -> list[formatting.Example]:
        return formatter.encode(records, tally)

    @staticmethod
    @functools.cache
    def code() -> list[str]:
        """Stands for our own code that makes tokens."""
        package = Path(__file__).parents[1]
        tasks = package / "tasks" if (package / "tasks").is_dir() else package.parent / "tasks"
        sources = [*package.glob("corpora/*.py"), *package.glob("data/*.py"), *package.glob("specs/*.py")]
        sources += [*package.glob("families/*.py"), *tasks.glob("*.py")]
        sources += [package / "runs" / f"{name}.py" for name in ("corpus", "preparation", "user_tasks")]
        return _digests(sorted(sources))


class FileCorpus(Corpus):
    def __init__(self, data: Data) -> None:
        if data.paths is None:
            raise UserError(f"the {data.task} task needs data: set --gin.DATA to a file, a folder or a glob")
        self.data, self.paths, self.files = data, data.paths, files.find(data.task, data.paths)
        self.name = data.paths if isinstance(data.paths, str) else ", ".join(data.paths)
        self.named_splits = holdout.named_splits(self.files)

    @functools.cached_property
    def fingerprint(self) -> str:
        return key(self.data.task, contents(self.files), self.data.language, self.data.columns, self.code())

    def read(self, tally: Counter[str], *, train: bool = True) -> Iterator[Example]:
        language = None if self.data.language == "any" else self.data.language
        return reading.read(self.data.task, self.paths, language=language, columns=self.data.columns, tally=tally)


class TfdsCorpus(Corpus):
    """Found and fingerprinted without TensorFlow, so that a run whose cache is built never imports it."""

    def __init__(self, data: Data) -> None:
        if data.task not in TFDS_FOLDERS:
            raise UserError(f"TFDS has no dataset for the {data.task} task; name its files with DATA or --data")
        self.data, self.files, self.folder = data, [], _prepared(storage.path(str(data.tfds_data_dir)), data.task)
        self.name, info = str(self.folder), self.folder / "dataset_info.json"
        try:
            self.named_splits = {split["name"] for split in json.loads(info.read_bytes())["splits"]} & set(SPLITS)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{info} does not list the dataset's splits; prepare it again") from error

    @functools.cached_property
    def fingerprint(self) -> str:
        shards = sorted(str(path) for path in self.folder.iterdir() if path.is_file())
        return key(self.data.task, stored_contents(shards), self.code())

    def read(self, tally: Counter[str], *, train: bool = True) -> Iterator[Example]:
        from qurious.tasks import prepared

        for split in SPLITS:
            if split in self.named_splits and (train or split != "train"):
                yield from reading.read_rows(self.data.task, split, prepared.rows(self.name, split), tally)


def _prepared(root: storage.AnyPath, task: str) -> storage.AnyPath:
    """The folder of the dataset's newest version. `root` may also be that folder itself."""
    if (root / "dataset_info.json").exists():
        return root
    for name in TFDS_FOLDERS[task]:
        found = [info.parent for info in root.glob(f"{name}/*.*.*/dataset_info.json")]
        if versions := [folder for folder in found if folder.name.replace(".", "").isdigit()]:
            return max(versions, key=lambda folder: [int(part) for part in folder.name.split(".")])
    name = TFDS_FOLDERS[task][0]
    raise UserError(
        f"{root} holds no prepared {name}, and Qurious downloads nothing unasked; "
        f"run `tfds build {name} --data_dir {root}`"
    )
