"""SQuAD 1.1 and 2.0, whose articles hold paragraphs, which hold questions."""

from collections.abc import Iterator

from qurious.corpora.records import Row
from qurious.specs.base import Record


def questions(place: str, article: Record) -> Iterator[Row]:
    title = {"title": article["title"]} if "title" in article else {}
    for paragraph in article["paragraphs"]:
        for question in paragraph["qas"]:
            record = {**title, "context": paragraph["context"], **question}
            if question.get("is_impossible"):
                record["answers"] = []
            yield f"{place}, question {question['id']}" if "id" in question else place, record
