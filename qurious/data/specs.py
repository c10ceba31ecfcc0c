"""The built-in tasks: which fields a model reads, in which order, and how long they may be."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from qurious.corpora.records import Record

OPEN_MARK, CLOSE_MARK = "«", "»"


class Part(NamedTuple):
    """One field of an input. When it is too long, a window around `text` is kept."""

    label: str
    text: str
    before: str = ""
    after: str = ""


def locate_answer(record: Record) -> int | None:
    """Where the answer stands in its passage: at `answer_start`, or else at the likeliest occurrence."""
    context, answer, hint = record["context"], record["answer"], record.get("answer_start")
    if hint is not None and hint >= 0 and context.startswith(answer, hint):
        return int(hint)
    exact = re.escape(answer)
    for pattern in (rf"(?<!\w){exact}(?!\w)", rf"(?i)(?<!\w){exact}(?!\w)", exact):
        if starts := [match.start() for match in re.finditer(pattern, context)]:
            return min(starts, key=lambda start: abs(start - (hint or 0)))
    return None


def _answer_focused(record: Record, tally: Counter[str]) -> list[Part]:
    context, answer, start = record["context"], record["answer"], locate_answer(record)
    if start is None:
        tally["answer not in its passage"] += 1
        return [Part("answer", answer), Part("context", context)]
    stop = start + len(answer)
    marked = f"{OPEN_MARK} {context[start:stop]} {CLOSE_MARK}"
    return [Part("answer", answer), Part("context", marked, context[:start], context[stop:])]


def _rewriting(record: Record, _: Counter[str]) -> list[Part]:
    return [Part(field, record[field]) for field in ("question", "answer", "fact") if record.get(field)]


def _whole(field: str) -> Callable[[Record, Counter[str]], list[Part]]:
    return lambda record, _: [Part("", record[field])]


@dataclasses.dataclass(frozen=True)
class Spec:
    parts: Callable[[Record, Counter[str]], list[Part]]
    inputs: int = 512
    targets: int = 64
    epochs: float = 3  # a run's length, unless it is set
    t5_epochs: float | None = None  # if a model whose decoder is pretrained too needs fewer
    by_loss: bool = False  # overlap with one reference says too little to pick a checkpoint


SPECS = {
    "community_qa": Spec(_whole("answer"), by_loss=True),
    "xsum": Spec(_whole("document")),
    "squad": Spec(_answer_focused, epochs=2, t5_epochs=1),
    "nq": Spec(_answer_focused, epochs=2, t5_epochs=1),
    "firs": Spec(_rewriting, inputs=160, targets=80, epochs=4),
}
# A user's own seqio task, whose preprocessors make one text of each side.
TEXT_TO_TEXT = Spec(_whole("inputs"))
