"""Reads a task's data: as examples with their splits for training, or as bare inputs for inference."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from qurious.console import say
from qurious.corpora import xsum
from qurious.corpora.community import distinct_pairs
from qurious.corpora.files import Data, find, split_of
from qurious.corpora.formats import from_rows, records
from qurious.corpora.markup import single_spaced
from qurious.corpora.records import Example, Row, fraction, schema_of
from qurious.corpora.streams import PathLike, suffix
from qurious.errors import UserError, unknown
from qurious.specs import SPECS
from qurious.specs.base import Record, Schema


def read(
    task: str, data: Data, *, language: str | None = "en", columns: Mapping[str, str] | None = None, tally: Counter[str]
) -> Iterator[Example]:
    """One streaming pass over every split, in a fixed order. `tally` counts what is dropped, by reason.

    `language` filters community QA alone, and None keeps every language. `columns` maps a field to
    the column that holds it in the user's tables.
    """
    schema = schema_of(task)
    _check_columns(schema, columns)
    files = find(task, data)
    if task == "community_qa":
        named = {path: split_of(path) for path in files}
        for path, source, record in distinct_pairs(files, language, columns, tally):
            yield _example(task, named[path], source, record)
        return

    lists = [path for path in files if xsum.is_split_list(path)]
    official = xsum.official_splits(lists[0]) if lists else {}
    articles = sum(suffix(path) == ".summary" for path in files)
    if len(lists) == len(files):
        raise UserError(f"{lists[0]}: there are no .summary files for this split list; add their folder")
    if articles > 1 and not lists:
        say(f"No {xsum.SPLIT_LIST} is beside the articles, so the splits are hashed and not the official ones")
    kept = ("id", *schema.fields, *(["description"] if task == "firs" else []))
    for path in files:
        if path in lists:
            continue
        split = split_of(path)
        for record in records(task, schema, path, columns, tally):
            if official and suffix(path) == ".summary" and not (split := official.get(record["id"])):
                tally["in no official split"] += 1
            else:
                yield _example(task, split, "records", _only(kept, record))


def read_rows(task: str, split: str, rows: Iterator[Row], tally: Counter[str]) -> Iterator[Example]:
    """The examples of one split, from rows that something other than a file holds."""
    schema = schema_of(task)
    for record in from_rows(task, schema, rows, tally):
        yield _example(task, split, "records", _only(("id", *schema.fields), record))


def read_inputs(
    schema: Schema, task: str, path: PathLike, *, columns: Mapping[str, str] | None = None
) -> Iterator[Record]:
    """Every record of a file, or of JSON Lines on standard input ("-"), in order and with all its fields."""
    _check_columns(schema, columns)
    if suffix(path) in (".xml", ".7z") or Path(path).is_dir():
        raise UserError(f"{path}: not a file of records; make one with `qurious read {task} {path}`")
    return records(task, schema, path, columns, tally=None)


def _check_columns(schema: Schema, columns: Mapping[str, str] | None) -> None:
    for field in columns or ():
        if field not in schema.fields:
            raise unknown("field", field, schema.fields)


def _only(fields: tuple[str, ...], record: Record) -> Record:
    named = {name.lower(): value for name, value in record.items()} | record
    return {field: named[field] for field in fields if named.get(field) not in ("", None)}


def _example(task: str, split: str | None, source: str, record: Record) -> Example:
    group = single_spaced(record[SPECS[task].group or SPECS[task].schema.inputs[0]]).lower()
    if split is None:
        share = fraction(group)
        split = "train" if share < 0.9 else "validation" if share < 0.95 else "test"
    return Example(split, source, group, record)
