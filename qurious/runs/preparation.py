"""Builds a run's vocabulary and token cache on first use, and finds them afterwards."""

import contextlib
import fcntl
import itertools
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from qurious import storage
from qurious.console import progress, report, say
from qurious.corpora import glove
from qurious.corpora.records import SPLITS, Example, fraction
from qurious.data import cache
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError
from qurious.runs.corpus import Corpus, contents, key
from qurious.runs.families import Family

CHUNK = 512
HELD_OUT_SHARE, HELD_OUT_MOST = 0.04, 1000


def prepare(family: Family, vocabulary: Vocabulary | None) -> str:
    """The place of a cache for these settings. Without a vocabulary, one is learnt from the training split."""
    data = family.settings.data
    if (
        data.cache
        and not (data.paths or data.tfds_data_dir)
        and (not data.modules or storage.path(data.cache).exists())
    ):
        return data.cache
    corpus = Corpus(data)
    vocabulary = vocabulary or _learn(family, corpus)
    identity = key(corpus.fingerprint, vocabulary.digest, family.lengths, family.formatting)
    local = data.cache and not storage.is_remote(data.cache)
    folder = Path(storage.path(data.cache)) if data.cache and local else storage.cache_home() / "tokens" / identity
    with _building(folder) as scratch:
        if scratch:
            tally: Counter[str] = Counter()
            description = {
                "key": identity,
                "task": data.task,
                "lengths": family.lengths,
                "formatting": family.formatting,
            }
            with progress("Tokenising", iterable=_examples(corpus, tally), unit=" records") as examples:
                cache.write(scratch, _entries(examples, family, vocabulary, tally), description, tally)
            vocabulary.save(scratch / "vocabulary")
            if "train" not in cache.Cache(scratch).splits:
                raise _empty(tally, data.paths or data.task)
    if cache.Cache(folder).manifest["key"] != identity:
        raise UserError(f"{folder} was built from other data or settings; choose another CACHE, or leave DATA out")
    return str(folder)


def summarise(built: cache.Cache) -> None:
    splits = sorted(built.splits, key=[*SPLITS, "heldout"].index)
    say(f"Examples: {', '.join(f'{len(built.splits[name]):,} {name}' for name in splits)}.")
    overlap = {f"{name} inputs that are also in train": count for name, count in built.manifest["overlap"].items()}
    report(Counter(built.manifest["tally"] | overlap))


@contextlib.contextmanager
def _building(folder: Path) -> Iterator[Path | None]:
    """Yields a scratch folder that becomes `folder`, or None if that is built. Rivals wait their turn."""

    def built() -> bool:
        return folder.is_dir() and any(folder.iterdir())

    if built():
        yield None
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f".{folder.name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if built():
            yield None
            return
        for leftover in folder.parent.glob(f".{folder.name}.*.partial"):
            shutil.rmtree(leftover)
        with storage.atomic(folder) as scratch:
            yield scratch


def _learn(family: Family, corpus: Corpus) -> Vocabulary:
    vectors = family.settings.fiqg and family.settings.start.glove
    source = [contents([glove.locate(vectors)[0]]), glove.locate(vectors)[1]] if vectors else None
    folder = storage.cache_home() / "vocabularies" / key(corpus.fingerprint, family.recipe, source)
    with _building(folder) as scratch:
        if scratch:
            say("Learning a vocabulary from the training split.")
            tally: Counter[str] = Counter()
            records = (example.record for example in _examples(corpus, tally) if example.split == "train")
            if (first := next(records, None)) is None:
                raise _empty(tally, corpus.data.paths or corpus.data.task)
            family.learn_vocabulary(itertools.chain([first], records)).save(scratch)
    return family.vocabulary_type.load(folder)


def _examples(corpus: Corpus, tally: Counter[str]) -> Iterator[Example]:
    """Where validation is the split that gets reported, part of train is held out to pick checkpoints."""
    hold_out = corpus.named_splits and not {"validation", "test"} <= corpus.named_splits
    held: set[str] = set()
    count = 0
    for example in corpus.read(tally):
        if hold_out and example.split == "train" and fraction(example.group, "held out") < HELD_OUT_SHARE:
            if count < HELD_OUT_MOST:
                held.add(example.group)
            if example.group in held:
                example, count = example._replace(split="heldout"), count + 1
        yield example


def _entries(
    examples: Iterable[Example], family: Family, vocabulary: Vocabulary, tally: Counter[str]
) -> Iterator[list[cache.Entry]]:
    formatter, examples = family.formatter(vocabulary), iter(examples)
    while chunk := list(itertools.islice(examples, CHUNK)):
        encoded = formatter.encode([example.record for example in chunk], tally)
        yield [
            cache.Entry(each.split, each.source, tokens, each.record)
            for each, tokens in zip(chunk, encoded, strict=True)
        ]


def _empty(tally: Counter[str], source: object) -> UserError:
    dropped = "; ".join(f"{count:,} {reason}" for reason, count in (+tally).most_common())
    return UserError(
        f"{source}: the train split is empty" + (f" (dropped: {dropped})" if dropped else "; add a file named train")
    )
