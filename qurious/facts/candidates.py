"""The tangible named entities of a question and its answer: those that a knowledge base describes."""

import re

from qurious.data import english
from qurious.facts.entity_types import TANGIBLE
from qurious.facts.words import name_key, words
from qurious.specs.base import Record

TRIMMINGS = re.compile(r"^[Tt]he |['’]s?$|[?,]$")


def candidates(records: list[Record]) -> list[list[Record]]:
    """For each record, a copy for each of its entities. A record that names its `entity` keeps it."""
    fields = ("question", "answer")
    texts = list(
        dict.fromkeys(record.get(field) or "" for record in records if not record.get("entity") for field in fields)
    )
    tagged = {
        text: [(TRIMMINGS.sub("", span.text).strip(), span.label_) for span in doc.ents]
        for text, doc in zip(texts, english.parse(texts, needs=["entities"]), strict=True)
    }

    def copies(record: Record) -> list[Record]:
        found: dict[str, Record] = {}
        for field in fields:
            for name, label in tagged[record.get(field) or ""]:
                if label in TANGIBLE and words(name):
                    entity = {"entity": name, "entity_type": label, "entity_in": field}
                    found.setdefault(name_key(name), record | entity)
        return list(found.values())

    return [[record] if record.get("entity") else copies(record) for record in records]
