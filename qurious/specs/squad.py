"""Ask the question that has this answer in this paragraph."""

import re
from collections import Counter

from qurious.specs.base import Baseline, Part, Record, Schema, Spec
from qurious.specs.sentences import sentence_at

OPEN_MARK, CLOSE_MARK = "«", "»"


def locate_answer(record: Record) -> int | None:
    """Where the answer stands in its passage: at `answer_start`, or else at the likeliest occurrence."""
    context, answer, hint = record["context"], record["answer"], record.get("answer_start")
    if hint is not None and hint >= 0 and context.startswith(answer, hint):
        return int(hint)
    exact = r"\s".join(map(re.escape, re.split(r"\s", answer)))  # the passage may break the line inside it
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


def _answer_sentence(record: Record) -> str:
    context, answer, start = record["context"], record["answer"], record.get("answer_start")
    if start is None or not context.startswith(answer, start):
        start = max(context.find(answer), 0)
    return sentence_at(context, start, start + len(answer))


SPEC = Spec(
    Schema(("context", "answer"), ("answer_start",), "question"),
    _answer_focused,
    Baseline("answer sentence", _answer_sentence),
    epochs=2,
    t5_epochs=1,
    note=f"The answer comes first, and is marked with {OPEN_MARK} and {CLOSE_MARK} where it stands in the passage.",
)
