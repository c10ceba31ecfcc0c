"""A run directory describes itself: its format, settings and vocabulary lie beside its checkpoints."""

import contextlib
import dataclasses
import fcntl
from collections.abc import Iterator
from pathlib import Path

import msgspec

from qurious import storage
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError
from qurious.families import family
from qurious.runs.format import FORMAT, read_description
from qurious.runs.lease import Lease
from qurious.settings import Settings

_OURS = ("config.gin", "metrics.jsonl", "vocabulary", "checkpoint_", "inference_eval")


@dataclasses.dataclass(frozen=True)
class Description:
    """The contents of `run.json`."""

    settings: Settings
    vocabulary: str  # digests, by which a change is noticed
    tokens: str
    cache: str  # where the tokens were last seen
    format: int = FORMAT


class RunDirectory:
    def __init__(self, location: str) -> None:
        self.path = storage.path(location)
        self._lease: Lease | None = None

    def describe(self) -> Description | None:
        try:
            return msgspec.convert(read_description(self.path), Description | None)
        except msgspec.ValidationError as error:
            raise UserError(f"{self.path / 'run.json'} is damaged ({error}); restore it") from error

    def vocabulary(self, description: Description) -> Vocabulary:
        kind, folder = family(description.settings).vocabulary_type, self.path / "vocabulary"
        files = kind.read(folder)
        if Vocabulary(files).digest != description.vocabulary:
            raise UserError(f"{folder} is missing or changed; copy the whole run directory")
        return kind(files)

    def check_unused(self) -> None:
        """A new run may share its folder with logs and notes, but not with files that it would replace."""
        for child in self.path.iterdir() if self.path.exists() and self.describe() is None else ():
            if child.name.startswith(_OURS):
                raise UserError(f"{self.path} holds {child.name} but is not a Qurious run; choose another MODEL_DIR")

    def check_shared(self) -> None:
        """Lists the folder, since NFS may remember that a file was missing."""
        if not (self.path.exists() and any(child.name == "run.json" for child in self.path.iterdir())):
            raise UserError(f"{self.path} is not the first host's folder; every host must share one MODEL_DIR")

    def check_lock(self) -> None:
        if self._lease:
            self._lease.renew()

    def write(self, description: Description, vocabulary: Vocabulary, config: str) -> None:
        """`run.json` comes first: it marks the folder as ours, so that a kill here blocks no restart."""
        storage.write(self.path / "run.json", msgspec.json.format(msgspec.json.encode(description)))
        storage.write(self.path / "config.gin", config)
        vocabulary.save(self.path / "vocabulary")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Refuses a second job. A killed one blocks nothing: the kernel drops a lock, and a lease runs out."""
        refusal = f"another job is training in {self.path}; stop it, or choose another MODEL_DIR"
        if storage.is_remote(self.path):
            with Lease(str(self.path / ".lock"), refusal) as self._lease:
                yield
            return
        folder = Path(self.path)
        created = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(refusal) from None
            try:
                yield
            finally:
                if created and [child.name for child in folder.iterdir()] == [".lock"]:
                    (folder / ".lock").unlink()
                    folder.rmdir()
