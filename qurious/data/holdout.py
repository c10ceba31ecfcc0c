"""Keeps checkpoints from being chosen on the split that is reported, by holding out part of train."""

from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

from qurious.corpora import files, xsum
from qurious.corpora.records import SPLITS, Example, fraction

SHARE, MOST = 0.04, 1000
LEAST_TRAINING = 50  # a smaller corpus needs every example, and one or two could choose nothing


def named_splits(paths: Sequence[Path]) -> set[str]:
    """The splits that files' names or XSum's official list give; none if a hash makes them."""
    if any(map(xsum.is_split_list, paths)):
        return set(SPLITS)
    return {split for path in paths if (split := files.split_of(path))}


def hold_out(examples: Iterable[Example], named: Set[str]) -> Iterator[Example]:
    """Moves some groups from train to "heldout", unless the corpus has both a validation and a test split."""
    if not named or {"validation", "test"} <= named:
        yield from examples
        return
    held: set[str] = set()
    waiting: list[Example] = []
    count = training = 0
    for example in examples:
        if example.split == "train" and count < MOST and fraction(example.group, "held out") < SHARE:
            held.add(example.group)
        if example.split == "train" and example.group in held:
            waiting.append(example)
            count += 1
        else:
            training += example.split == "train"
            yield example
        while training >= LEAST_TRAINING and waiting:
            yield waiting.pop(0)._replace(split="heldout")
    yield from waiting
