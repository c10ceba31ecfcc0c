"""Which records an evaluation scores, and whether a run has seen any of them."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from qurious import families, hosts
from qurious.console import report
from qurious.corpora.records import SPLITS
from qurious.data import holdout
from qurious.data.cache import Cache, input_digest
from qurious.data.formatting import Example
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError
from qurious.runs import preparation, sharing
from qurious.runs.corpus import Corpus, FileCorpus
from qurious.runs.generator import Generator
from qurious.runs.origins import Origin
from qurious.settings import Settings
from qurious.specs import SCHEMAS
from qurious.specs.base import Record


@dataclasses.dataclass(frozen=True)
class Selection:
    task: str  # a mixture's tasks are scored one by one
    split: str
    records: list[Record]
    examples: list[Example] | None = None  # as the cache has them


def last_cache(origin: Origin) -> Cache | None:
    """The token cache that a run trained on, if it is still there."""
    with contextlib.suppress(UserError):
        if origin.run and (cache := Cache(Path(origin.run[1].cache))).digest == origin.run[1].tokens:
            return cache
    return None


def from_own_data(settings: Settings, origin: Origin, split: str | None, every: int) -> list[Selection]:
    cache = _own_cache(settings, origin)
    is_own, names = settings.data.task not in SCHEMAS, cache.manifest["sources"]
    present: dict[str, dict[str, np.ndarray]] = {}
    for name in cache.splits.keys() - {"train"}:
        sources = cache.splits[name].sources if is_own else np.zeros(len(cache.splits[name]), int)
        for source in np.unique(sources):
            task = names[source] if is_own else settings.data.task
            present.setdefault(task, {})[name] = np.flatnonzero(sources == source)[::every]
    selections = []
    for task, name in _choose(split, present).items():
        indices, wanted = present[task][name], set(present[task][name].tolist())
        records = [record for index, record in enumerate(cache.splits[name].records()) if index in wanted]
        selections.append(Selection(task, name, records, [cache.splits[name][index] for index in indices]))
    return selections


def _own_cache(settings: Settings, origin: Origin) -> Cache:
    assert origin.run is not None
    directory, description = origin.run

    def find() -> str:
        try:
            return preparation.prepare(families.family(settings), origin.vocabulary)
        except UserError as error:
            if (cache := last_cache(origin)) is None:
                raise
            hosts.say(f"{error}. Using the run's token cache instead.")
            return str(cache.folder)

    try:
        cache = sharing.shared_cache(find, directory.path)
    except UserError as error:
        if settings.data.task not in SCHEMAS:
            raise
        raise UserError(f"{error}. Name the data to score with --data") from error
    if cache.digest != description.tokens:
        if Vocabulary(origin.vocabulary.read(cache.folder / "vocabulary")).digest != description.vocabulary:
            raise UserError(f"{cache.folder} now has another vocabulary than {origin.name}; name the data with --data")
        hosts.say(f"The data has changed since {directory.path} was trained; it is scored as it is now.")
    return cache


def from_corpus(corpus: Corpus, generators: Sequence[Generator], split: str | None, every: int) -> list[Selection]:
    """New files whose names give no split are scored whole. Those that a run trained on keep their hashed splits."""
    whole = not (corpus.named_splits or split)
    whole = whole and not hosts.on_leader(lambda: any(_trained_on(corpus, each.origin) for each in generators))
    tally: Counter[str] = Counter()
    present: dict[str, dict[str, list[Record]]] = {}
    train = split in ("train", "heldout")
    for example in holdout.hold_out(corpus.read(tally, train=train), corpus.named_splits):
        if whole or example.split != "train" or split == "train":
            task = corpus.data.task if corpus.data.task in SCHEMAS else example.source
            present.setdefault(task, {}).setdefault("all" if whole else example.split, []).append(example.record)
    if hosts.is_leader():
        report(tally)
    return [Selection(task, name, present[task][name][::every]) for task, name in _choose(split, present).items()]


def _trained_on(corpus: Corpus, origin: Origin) -> bool:
    """By the files' places, or else, since they may have been moved or copied, by the tokens that they give."""
    if origin.run is None:
        return False
    with contextlib.suppress(UserError):
        theirs = FileCorpus(origin.settings.data).files
        if not {path.resolve() for path in corpus.files}.isdisjoint(path.resolve() for path in theirs):
            return True
    if origin.settings.data.task != corpus.data.task:
        return False
    moved = {"paths": corpus.data.paths, "columns": corpus.data.columns, "cache": None, "tfds_data_dir": None}
    with contextlib.suppress(UserError):
        place = preparation.prepare(families.family(origin.settings.updated({"data": moved})), origin.vocabulary)
        return Cache(Path(place)).digest == origin.run[1].tokens
    return False


def _choose(asked: str | None, present: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Each task's split: the one asked for, or else the first there is of those that can be reported."""
    wanted = [asked] if asked else ["test", "validation", "all"]
    found = {task: [name for name in wanted if name in splits] for task, splits in sorted(present.items())}
    name = asked or "test or validation"
    if not any(found.values()):
        others = [each for each in (*SPLITS, "heldout") if any(each in splits for splits in present.values())]
        ways = "".join(f"use --split {each} or " for each in others)
        raise UserError(f"the {name} split is empty; {ways}give other data with --data")
    for task in (task for task, names in found.items() if not names):
        hosts.say(f"{task} has no {name} split, and is left out.")
    return {task: names[0] for task, names in found.items() if names}


def warn_if_seen(origin: Origin, examples: Sequence[Example]) -> None:
    """Goes by the inputs' tokens, so that it holds whatever the files and splits are now called."""
    if (cache := last_cache(origin)) is None:
        return
    ours = np.frombuffer(b"".join(map(input_digest, examples)), np.uint64)
    uses = {"train": "was trained on"}
    if cache.selection and origin.settings.training.validation_size:
        uses[cache.selection] = "chose its checkpoint on"
    for split, use in uses.items():
        theirs, seen = np.memmap(cache.folder / split / "digests", np.uint64, "r"), np.zeros(len(ours), bool)
        for start in range(0, len(theirs), 1 << 22):
            seen |= np.isin(ours, theirs[start : start + (1 << 22)])
        if count := int(seen.sum()):
            hosts.say(f"{origin.name} {use} {count:,} of these {len(ours):,} inputs, so its scores flatter it.")
