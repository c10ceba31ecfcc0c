"""What `infer` makes of a record: a prediction, or more when the record leaves something for it to find."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from qurious.console import say
from qurious.corpora.records import checked
from qurious.facts.descriptions import Describer
from qurious.runs.generator import Generator, Texts
from qurious.specs.base import Record, Schema

DEFAULT_COUNT = 5
# From a chunk of records and the first one's place in the input, to each one's output lines.
Mode = Callable[[Sequence[Record], int], list[list[Record]]]


def relaxed(generator: Generator) -> Schema:
    """The least that a record must hold: `infer` can find a missing answer or fact by itself."""
    schema = generator.schema
    extra = ("description",) if generator.task == "firs" else ()
    return dataclasses.replace(
        schema, inputs=schema.inputs[:1], optional=(*schema.inputs[1:], *schema.optional, *extra)
    )


def choose(
    generator: Generator, first: Record, options: Mapping[str, Any], describer: Describer | None
) -> tuple[Schema, Mode]:
    """The first record decides. The schema says what all of them must then hold."""
    count, least = options.get("n_best", DEFAULT_COUNT), relaxed(generator)

    def generate(records: Iterable[Record], n: int) -> Iterator[Texts]:
        return generator.candidates(records, **{**options, "n_best": n})

    def pick_answers(records: Sequence[Record], _: int) -> list[list[Record]]:
        from qurious.facts.questions import questions

        found = questions(generate, records, count=count, tally=generator.tally)
        return [
            [{"inputs": record, "prediction": pair["question"], "context": record["context"], **pair} for pair in pairs]
            for record, pairs in zip(records, found, strict=True)
        ]

    def vary(records: Sequence[Record], _: int) -> list[list[Record]]:
        from qurious.facts.variations import variations

        found = variations(generate, records, count=count, describer=describer, tally=generator.tally)
        return [
            [{"inputs": record, "prediction": each["rewrite"], **each} for each in ranked]
            for record, ranked in zip(records, found, strict=True)
        ]

    def predict(records: Sequence[Record], place: int) -> list[list[Record]]:
        found = generator.candidates(records, first=place, **options)
        return [[_line(record, texts, "n_best" in options)] for record, texts in zip(records, found, strict=True)]

    if generator.task in ("squad", "nq") and "answer" not in first:
        say("There is no `answer` field, so names and noun phrases of each passage serve as answers.")
        return least, pick_answers
    if generator.task == "firs" and "fact" not in first and ("description" in first or describer):
        return least, vary
    return generator.schema, predict


def complete(schema: Schema, records: Iterable[Record], source: str) -> Iterator[Record]:
    for number, record in enumerate(records, 1):
        yield checked(schema, record, f"{source}, record {number}", need_target=False)


def _line(record: Record, texts: Texts, with_candidates: bool) -> Record:
    candidates = {"candidates": [{"text": text, "score": score} for text, score in texts]} if with_candidates else {}
    return {"inputs": record, "prediction": texts[0][0], **candidates}
