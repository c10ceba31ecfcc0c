"""What defines a task: its records, what a model reads of them, how long it trains, and how it is judged."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Schema:
    """The fields of a record."""

    inputs: tuple[str, ...]
    optional: tuple[str, ...]
    target: str

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.inputs, *self.optional, self.target)


class Part(NamedTuple):
    """One field of an input. When it is too long, a window around `text` is kept."""

    label: str
    text: str
    before: str = ""
    after: str = ""


class Baseline(NamedTuple):
    """A trivial system that copies from the record. A model has to beat it."""

    name: str
    predict: Callable[[Record], str]


Parts = Callable[[Record, Counter[str]], list[Part]]  # the counter takes notes for the user


@dataclasses.dataclass(frozen=True)
class Spec:
    schema: Schema
    parts: Parts
    baseline: Baseline
    group: str | None = None  # the field that keeps records in one split, if not the first input
    metric: str = "bleu4"  # picks the best checkpoint
    summaries: bool = False  # ROUGE is stemmed, and `rougeL` is the F1
    inputs: int = 512
    targets: int = 64
    epochs: float = 3  # a run's length, unless it is set
    t5_epochs: float | None = None  # if a model whose decoder is pretrained too needs fewer
    note: str = ""  # on the input's format, for a model card


def whole(field: str) -> Parts:
    return lambda record, _: [Part("", record[field])]


def labelled(*fields: str) -> Parts:
    """Those of the fields that a record has. Only the last may be long."""
    return lambda record, _: [Part(field, record[field]) for field in fields if record.get(field)]
