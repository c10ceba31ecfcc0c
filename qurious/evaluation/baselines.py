"""Trivial systems that copy from the record. A model has to beat its task's baseline."""

from collections.abc import Mapping
from typing import Any

import regex

Record = Mapping[str, Any]

# A line break, or a stop before a capital that does not close an initial or a title.
SENTENCE_BREAK = regex.compile(
    r"""\n|(?<=[。！？])"""
    r"""|(?<=[.!?]["'”’)]?)(?<!\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|Gen|Sgt|Rev|vs)\.) +(?=["'“‘(]?\p{Lu})"""
)


def sentence_at(text: str, start: int, end: int) -> str:
    """The sentence, or the run of sentences, that covers `text[start:end]`."""
    first = 0
    for gap in SENTENCE_BREAK.finditer(text):
        if gap.end() <= start:
            first = gap.end()
        elif gap.start() >= end:
            return text[first : gap.start()].strip()
    return text[first:].strip()


def lead_sentence(field: str, record: Record) -> str:
    return sentence_at(record[field].strip(), 0, 1)


def answer_sentence(record: Record) -> str:
    context, answer, start = record["context"], record["answer"], record.get("answer_start")
    if start is None or not context.startswith(answer, start):
        start = max(context.find(answer), 0)
    return sentence_at(context, start, start + len(answer))
