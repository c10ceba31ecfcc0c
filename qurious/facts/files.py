"""The files that the steps of `qurious facts` read and write."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from qurious.corpora import reading, tables
from qurious.corpora.streams import suffix
from qurious.specs.base import Record, Schema
from qurious.storage import atomic

_ABOUT = ("answer", "context", "entity", "entity_type", "description")
QUESTIONS = Schema(("question",), _ABOUT, "rewrite")
DESCRIPTIONS = Schema((), ("question", *_ABOUT), "rewrite")
_OF_ONE_REWRITE = ("fact", "rewrite")


def read_rewrites(path: str, columns: Mapping[str, str]) -> Iterator[Record]:
    return reading.read_inputs(QUESTIONS, "firs", path, columns=columns)


def read_questions(schema: Schema, path: str, columns: Mapping[str, str]) -> Iterator[Record]:
    """A user's table, a SQuAD file, or a FIRS file with each question once."""
    is_document = suffix(path) == ".json" and Path(path).is_file()
    if is_document and "rfpairs" in next(tables.rows(path, ()), ("", {}))[1]:
        return (question for question, _ in itertools.groupby(read_rewrites(path, columns), _question))
    return reading.read_inputs(schema, "squad", path, columns=columns)


def write_lines(records: Iterable[Record], path: str | None) -> None:
    """JSON Lines, to standard output or to a file that appears only when it is whole."""
    lines = map(json.dumps, records)
    if path is None:
        for line in lines:
            print(line)
        return
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_firs(records: Iterable[Record], path: str) -> None:
    """The layout of the authors' release, where `fact` is the description and a `triple` is a fact."""
    entries = []
    for entry, rewrites in itertools.groupby(records, _question):
        pairs = [{"rewrite": record["rewrite"], "triple": record["fact"]} for record in rewrites]
        description = entry.pop("description")
        entries.append(entry | {"fact": description, "rfpairs": pairs})
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(entries, ensure_ascii=False, indent=1), encoding="utf-8")


def _question(record: Record) -> Record:
    return {field: value for field, value in record.items() if field not in _OF_ONE_REWRITE}
