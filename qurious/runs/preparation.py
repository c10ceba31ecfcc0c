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
from qurious.corpora.records import SPLITS, Example
from qurious.data import cache, holdout
from qurious.data.vocabulary import Vocabulary
from qurious.data.words import Words
from qurious.errors import UserError, unknown
from qurious.families import Family
from qurious.runs import user_tasks
from qurious.runs.corpus import Corpus, FileCorpus, TfdsCorpus, contents, key
from qurious.specs import SCHEMAS

CHUNK = 512


def open_corpus(family: Family) -> Corpus:
    data = family.settings.data
    if data.task not in SCHEMAS:
        if not data.modules:
            raise UserError(f"{unknown('task', data.task, SCHEMAS)} (a seqio task needs its module imported in gin)")
        return user_tasks.UserCorpus(data, family.lengths)
    if data.cache_epochs > 1:
        raise UserError(f"CACHE_EPOCHS is for random seqio preprocessors, and {data.task} has none; use EPOCHS")
    if data.paths and data.tfds_data_dir:
        raise UserError(f"both files and a TFDS folder are given for {data.task}; leave one out")
    return TfdsCorpus(data) if data.tfds_data_dir else FileCorpus(data)


def prepare(family: Family, vocabulary: Vocabulary | None) -> str:
    """The place of a cache for these settings. Without a vocabulary, one is learnt from the training split."""
    data = family.settings.data
    user_tasks.refuse_namesake(data)
    # A cache can stand in for data that is not at hand. Where the data is at hand, the two must agree.
    at_hand = data.paths or data.tfds_data_dir or (data.modules and data.task not in SCHEMAS)
    if data.cache and not at_hand:
        return data.cache
    corpus = open_corpus(family)
    vocabulary = vocabulary or corpus.own_vocabulary() or _learn(family, corpus)
    identity = key(corpus.fingerprint, vocabulary.digest, family.lengths, family.formatting)
    local = data.cache and not storage.is_remote(data.cache)
    folder = Path(storage.path(data.cache)) if data.cache and local else storage.cache_home() / "tokens" / identity
    with building(folder) as scratch:
        if scratch:
            tally: Counter[str] = Counter()
            description = {
                "key": identity,
                "task": data.task,
                "lengths": family.lengths,
                "formatting": family.formatting,
                **corpus.notes,
            }
            with progress("Tokenising", iterable=_examples(corpus, tally), unit=" records") as examples:
                cache.write(scratch, _entries(examples, corpus, family, vocabulary, tally), description, tally)
            vocabulary.save(scratch / "vocabulary")
            if "train" not in cache.Cache(scratch).splits:
                raise _empty(tally, corpus)
    if cache.Cache(folder).manifest["key"] != identity:
        source = "DATA" if data.task in SCHEMAS else "the import"
        raise UserError(f"{folder} was built from other data or settings; choose another CACHE, or leave {source} out")
    return str(folder)


def summarise(built: cache.Cache) -> None:
    splits = sorted(built.splits, key=[*SPLITS, "heldout"].index)
    say(f"Examples: {', '.join(f'{len(built.splits[name]):,} {name}' for name in splits)}.")
    overlap = {f"{name} inputs that are also in train": count for name, count in built.manifest["overlap"].items()}
    report(Counter(built.manifest["tally"] | overlap))


@contextlib.contextmanager
def building(folder: Path) -> Iterator[Path | None]:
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
    vectors = family.vocabulary_type is Words and family.settings.start.glove
    source = [contents([glove.locate(vectors)[0]]), glove.locate(vectors)[1]] if vectors else None
    folder = storage.cache_home() / "vocabularies" / key(corpus.fingerprint, family.recipe(), source)
    with building(folder) as scratch:
        if scratch:
            say("Learning a vocabulary from the training split.")
            tally: Counter[str] = Counter()
            records = (example.record for example in _examples(corpus, tally) if example.split == "train")
            if (first := next(records, None)) is None:
                raise _empty(tally, corpus)
            family.learn_vocabulary(itertools.chain([first], records)).save(scratch)
    return family.vocabulary_type.load(folder)


def _examples(corpus: Corpus, tally: Counter[str]) -> Iterator[Example]:
    return holdout.hold_out(corpus.read(tally), corpus.named_splits)


def _entries(
    examples: Iterable[Example], corpus: Corpus, family: Family, vocabulary: Vocabulary, tally: Counter[str]
) -> Iterator[list[cache.Entry]]:
    formatter, examples = family.formatter(vocabulary), iter(examples)
    while chunk := list(itertools.islice(examples, CHUNK)):
        encoded = corpus.encode(formatter, [example.record for example in chunk], tally)
        yield [
            cache.Entry(each.split, each.source, tokens, each.record)
            for each, tokens in zip(chunk, encoded, strict=True)
        ]


def _empty(tally: Counter[str], corpus: Corpus) -> UserError:
    dropped = "; ".join(f"{count:,} {reason}" for reason, count in (+tally).most_common())
    message = f"{corpus.name}: the train split is empty" + (f" (dropped: {dropped})" if dropped else "")
    if corpus.files and corpus.named_splits and "train" not in corpus.named_splits:
        return UserError(f"{message}. A file's name gives its split; put `train` in it, or take `dev` or `test` out")
    return UserError(message + ("; add records" if corpus.files and not dropped else ""))
