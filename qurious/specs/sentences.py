"""Finds sentences by rule, for the baselines that copy one."""

import regex

from qurious.specs.base import Baseline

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


def lead_sentence(field: str) -> Baseline:
    return Baseline("lead sentence", lambda record: sentence_at(record[field].strip(), 0, 1))
