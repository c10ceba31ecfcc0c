"""The token cache: each feature of each split as one memory-mapped array."""

import contextlib
import functools
import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from qurious.data.formatting import Example
from qurious.errors import UserError
from qurious.specs.base import Record

FORMAT = 1


class Entry(NamedTuple):
    split: str
    source: str
    example: Example
    record: Record  # kept outside train, where evaluation needs the text


class Split:
    def __init__(self, folder: Path, features: Sequence[str]) -> None:
        self.folder, self.features = folder, features
        self.sources = self._map("sources")
        self.lengths = {name: self._map(f"{name}.lengths") for name in features}
        self._tokens = {name: self._map(f"{name}.tokens") for name in features}

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: int) -> Example:
        return {name: self._tokens[name][edges[index] : edges[index + 1]] for name, edges in self._edges.items()}

    def records(self) -> Iterator[Record]:
        with (self.folder / "records.jsonl").open("rb") as lines:
            yield from map(msgspec.json.decode, lines)

    @functools.cached_property
    def _edges(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate([[0], each.cumsum(dtype=np.int64)]) for name, each in self.lengths.items()}

    def _map(self, name: str) -> np.ndarray:
        file = self.folder / name
        return np.asarray(np.memmap(file, "<i4", "r")) if file.stat().st_size else np.zeros(0, np.int32)


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest: dict[str, Any] = json.loads((folder / "manifest.json").read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"{folder} is not a token cache; `qurious prepare` builds one") from error
        if self.manifest["format"] != FORMAT:
            raise UserError(f"{folder} has cache format {self.manifest['format']}, not {FORMAT}; build it again")
        for name, (size, _) in self.manifest["files"].items():
            if not (folder / name).exists() or (folder / name).stat().st_size != size:
                raise UserError(f"{folder / name} is missing or cut short; delete {folder} and build it again")
        self.splits = {name: Split(folder / name, self.manifest["features"]) for name in self.manifest["splits"]}

    @property
    def digest(self) -> str:
        """Stands for the tokens that training and checkpoint selection read, wherever they came from."""
        files = self.manifest["files"]
        used = [(name, files[name][1]) for name in sorted(files) if name.split("/")[0] in ("train", self.selection)]
        return hashlib.sha256(repr([pair for pair in used if not pair[0].endswith(".jsonl")]).encode()).hexdigest()

    @property
    def selection(self) -> str | None:
        """The split that picks checkpoints. It is never the one that `eval` reports by default."""
        if "heldout" in self.splits:
            return "heldout"
        return "validation" if {"validation", "test"} <= set(self.splits) else None

    def verify(self) -> None:
        for name, (_, digest) in self.manifest["files"].items():
            with (self.folder / name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                    raise UserError(f"{self.folder / name} does not match its checksum; build the cache again")


def write(folder: Path, chunks: Iterable[Sequence[Entry]], description: dict[str, Any], tally: Counter[str]) -> None:
    """Streams entries into `folder`. `tally` is stored once the stream has finished adding to it."""
    counts: Counter[str] = Counter()
    sources: dict[str, int] = {}
    features: list[str] = []
    with contextlib.ExitStack() as stack:
        files: dict[str, tuple[BinaryIO, Any]] = {}

        def append(name: str, content: bytes) -> None:
            if name not in files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                files[name] = stack.enter_context((folder / name).open("wb")), hashlib.sha256()
            files[name][0].write(content)
            files[name][1].update(content)

        for chunk in chunks:
            for split in sorted({entry.split for entry in chunk}):
                entries = [entry for entry in chunk if entry.split == split]
                counts[split] += len(entries)
                features = features or list(entries[0].example)
                origins = [sources.setdefault(entry.source, len(sources)) for entry in entries]
                append(f"{split}/sources", np.array(origins, "<i4").tobytes())
                for name in features:
                    arrays = [entry.example[name] for entry in entries]
                    append(f"{split}/{name}.lengths", np.array(list(map(len, arrays)), "<i4").tobytes())
                    append(f"{split}/{name}.tokens", np.concatenate(arrays).astype("<i4", copy=False).tobytes())
                append(f"{split}/digests", b"".join(input_digest(entry.example) for entry in entries))
                if split != "train":
                    append(f"{split}/records.jsonl", msgspec.json.Encoder().encode_lines([e.record for e in entries]))
        sums = {name: (file.tell(), digest.hexdigest()) for name, (file, digest) in files.items()}
    manifest = {"format": FORMAT, "splits": counts, "features": features, "sources": list(sources), "files": sums}
    notes = {"tally": +tally, "overlap": _overlap(folder, counts)}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(json.dumps(description | manifest | notes, indent=1))


def input_digest(example: Example) -> bytes:
    inputs = b"".join(array.tobytes() for name, array in example.items() if name != "targets")
    return hashlib.blake2b(inputs, digest_size=8).digest()


def _overlap(folder: Path, splits: Collection[str]) -> dict[str, int]:
    """How many inputs of each other split also occur in train."""
    others = {name: np.fromfile(folder / name / "digests", np.uint64) for name in splits if name != "train"}
    shared = {name: np.zeros(len(digests), bool) for name, digests in others.items()}
    if "train" in splits:
        with (folder / "train" / "digests").open("rb") as file:
            while len(block := np.frombuffer(file.read(1 << 25), np.uint64)):
                for name, digests in others.items():
                    shared[name] |= np.isin(digests, block)
    return {name: int(flags.sum()) for name, flags in shared.items()}
