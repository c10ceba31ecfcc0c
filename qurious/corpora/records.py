"""Records, and the check that every user-supplied record passes."""

import hashlib
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

from qurious.errors import UserError, unknown
from qurious.specs import SCHEMAS
from qurious.specs.base import Record, Schema

Row = tuple[str, Record]
"""A record as a file holds it, after its place there ("file:line")."""

SPLITS = ("train", "validation", "test")
MAX_FIELD_CHARACTERS = 1_000_000


class Example(NamedTuple):
    split: str
    source: str
    """Mixtures are weighted by it: "stackexchange", "yahoo", "zhidao", or else "records"."""
    group: str
    """Records with equal groups fall in one hashed split."""
    record: Record


class Unusable(UserError):
    """A well-formed record with nothing to learn from. Training counts it under `reason` and goes on."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def schema_of(task: str) -> Schema:
    if task not in SCHEMAS:
        raise unknown("task", task, SCHEMAS)
    return SCHEMAS[task]


def digest(text: str) -> int:
    """A 64-bit hash that is the same in every process and on every machine."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def fraction(key: str, salt: str = "") -> float:
    """A stable, uniform hash of `key` in [0, 1). Each `salt` gives an independent one."""
    return (digest(f"{salt}\0{key}") >> 11) / 2**53


def canonical(name: object) -> str:
    """A column's name without the differences that people ignore: "Answer Start" is answer_start."""
    return "_".join(str(name).lower().replace("-", " ").split())


def checked(schema: Schema, record: Mapping[str, Any], place: str, need_target: bool) -> Record:
    """A copy of `record` with the schema's fields in standard form. Other fields pass through."""
    if not isinstance(record, Mapping):
        raise UserError(f"{place}: a record must map field names to values, not be a {type(record).__name__}")
    fields = schema.fields
    clean: Record = {}
    for name, value in record.items():
        field = canonical(name)
        clean[field if field in fields and field not in record else name] = value
    if "context" in fields and "answer" not in clean and "answers" in clean:
        clean |= _first_answer(clean["answers"], place)
        if "answer" not in clean and "answer" in schema.inputs:
            raise Unusable(f"{place}: the question is unanswerable, so 'answer' is missing", "unanswerable")

    required = (*schema.inputs, schema.target) if need_target else schema.inputs
    for field in required:
        if field not in clean:
            found = ", ".join(map(str, record)) or "none"
            raise UserError(f"{place}: the field {field!r} is missing; add it (the fields here: {found})")
    for field in fields:
        if field == "answer_start" or field not in clean:
            continue
        clean[field] = _text(clean[field], field, place)
        if not clean[field].strip():
            if field in required:
                raise Unusable(f"{place}: the field {field!r} is empty; fill it in", f"empty {field}")
            clean[field] = ""
    if "answer_start" in fields:
        if "answer" in clean:
            clean["answer"] = clean["answer"].strip()
        if (start := _answer_start(clean, place)) is None:
            clean.pop("answer_start", None)
        else:
            clean["answer_start"] = start
    return clean


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # pandas' blank is NaN


def _text(value: Any, field: str, place: str) -> str:
    if _is_blank(value):
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        raise UserError(f"{place}: the field {field!r} must be text, not a {type(value).__name__}")
    if len(value) > MAX_FIELD_CHARACTERS:
        raise UserError(f"{place}: {field!r} is over the limit of {MAX_FIELD_CHARACTERS:,} characters; shorten it")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"{place}: the field {field!r} holds half a Unicode character, {value[error.start]!a}; remove it"
        ) from None
    return value


def _first_answer(answers: Any, place: str) -> Record:
    """Reads SQuAD's list of answers, or Hugging Face's parallel lists."""
    try:
        if isinstance(answers, Mapping) and not isinstance(answers["text"], str):
            starts = [*answers.get("answer_start", ()), None]
            answers = [{"text": text, "answer_start": starts[0]} for text in answers["text"][:1]]
        if not answers:
            return {}
        return {"answer": answers[0]["text"], "answer_start": answers[0].get("answer_start")}
    except (KeyError, TypeError):
        raise UserError(
            f'{place}: \'answers\' must look like {{"text": [...], "answer_start": [...]}}; '
            "or give one text in a field named 'answer'"
        ) from None


def _answer_start(record: Record, place: str) -> int | None:
    """The offset of the answer's occurrence nearest to the stated one, which editing may have shifted."""
    stated = record.get("answer_start")
    if _is_blank(stated) or not str(stated).strip():
        return None
    try:
        number = float(str(stated))
    except ValueError:
        number = math.nan
    if not number.is_integer():
        raise UserError(f"{place}: 'answer_start' must be a whole number of characters, not {stated!r}")
    context, answer, start = record.get("context", ""), record.get("answer"), int(number)
    if start < 0 or not answer:
        return None
    nearby = context.rfind(answer, 0, start + len(answer)), context.find(answer, start)
    return min((found for found in nearby if found >= 0), key=lambda found: abs(found - start), default=None)


def as_json(record: Record) -> str:
    """One line, readable where it can be; some tools take characters such as U+2028 for the end of a line."""
    text = json.dumps(record, ensure_ascii=False, default=str)
    return text if text.isprintable() else json.dumps(record, default=str)
