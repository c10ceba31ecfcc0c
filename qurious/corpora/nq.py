"""Natural Questions, original or simplified, filtered as QURIOUS does: paragraphs with a short answer."""

import re
from collections.abc import Iterator
from typing import Any

from qurious.corpora.records import Row, Unusable
from qurious.specs.base import Record

_HTML_TOKEN = re.compile(r"</?[A-Z][a-z0-9]*(?:_\S*)?>")
# From the least usable annotation to the most; a question is counted under its best one.
_FLAWS = ("unanswerable", "answer in a list or table", "yes/no answer", "no short answer", None)


def questions(place: str, page: Record) -> Iterator[Row]:
    """Yields one record, from the first usable annotation; dev questions have five."""
    if "document_tokens" in page:
        tokens = [token["token"] for token in page["document_tokens"]]
    else:
        tokens = page["document_text"].split(" ")  # Not split(): a token may hold a no-break space.
    annotation: Any = max(page["annotations"], key=lambda one: _FLAWS.index(_flaw(one, tokens)), default=None)
    if flaw := _flaw(annotation, tokens) if annotation else "unanswerable":
        raise Unusable(f"{place}: no record here ({flaw}); filter the file with `qurious read nq`", flaw)

    def words(start: int, end: int) -> str:
        return " ".join(token for token in tokens[start:end] if not _HTML_TOKEN.fullmatch(token))

    paragraph, spans = annotation["long_answer"], annotation["short_answers"]
    # An answer in several spans ("A", "B" and "C") becomes the stretch that covers them all.
    start, end = min(span["start_token"] for span in spans), max(span["end_token"] for span in spans)
    before = words(paragraph["start_token"], start)
    identity = {"id": str(page["example_id"])} if "example_id" in page else {}
    record = {
        "context": words(paragraph["start_token"], paragraph["end_token"]),
        "answer": words(start, end),
        "answer_start": len(before) + bool(before),
        "question": page["question_text"],
    }
    yield place, identity | record


def _flaw(annotation: Record, tokens: list[str]) -> str | None:
    start = annotation["long_answer"]["start_token"]
    if start < 0:
        return "unanswerable"
    if tokens[start].upper() != "<P>":
        return "answer in a list or table"
    if annotation.get("yes_no_answer", "NONE").upper() != "NONE":
        return "yes/no answer"
    return None if annotation["short_answers"] else "no short answer"
