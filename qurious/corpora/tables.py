"""The one reader of users' tables: JSON Lines, JSON, CSV, TSV and Parquet, gzipped or not."""

import json
from collections.abc import Iterator, Mapping, Sequence

from qurious.corpora.delimited import delimited_rows
from qurious.corpora.json_rows import json_document, json_lines
from qurious.corpora.records import Row, canonical
from qurious.corpora.streams import STDIN, PathLike, lines, open_bytes, suffix
from qurious.errors import UserError
from qurious.specs.base import Record

__all__ = ["SUFFIXES", "lines", "rows", "spreadsheet_safe"]

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def rows(path: PathLike, wanted: Sequence[str], columns: Mapping[str, str] | None = None) -> Iterator[Row]:
    """Yields ("file:line", row), with every column. "-" is JSON Lines on standard input.

    A column that matches a `wanted` name in any case takes that name, and a header is the row that
    has the most of them; the caller checks that those it needs are there. `columns` maps a field to
    the column that holds it.
    """
    columns = columns or {}
    spelling = {canonical(name): name for name in wanted}
    for place, row in _raw_rows(path, [*wanted, *columns.values()]):
        named: Record = {}
        for name, value in row.items():
            field = spelling.get(canonical(name), name)
            named[name if field in row else field] = value
        if columns:
            named |= _chosen(row, columns, place)
        yield place, named


def spreadsheet_safe(text: str) -> str:
    """`text` for a CSV cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky else text


def _chosen(row: Record, columns: Mapping[str, str], place: str) -> Record:
    by_name = {canonical(name): value for name, value in row.items()}
    chosen = {}
    for field, column in columns.items():
        if canonical(column) in by_name:
            chosen[field] = row.get(column, by_name[canonical(column)])
        elif canonical(field) in by_name:
            # Falling back on the column that the user meant to replace would hide a misspelling.
            raise UserError(f"{place}: no column {column!r} for {field!r}; the columns are {', '.join(row)}")
    return chosen


def _raw_rows(path: PathLike, wanted: Sequence[str]) -> Iterator[Row]:
    ending = suffix(path)
    if path == STDIN or ending in (".jsonl", ".ndjson", ""):
        return json_lines(path)
    if ending == ".json":
        return json_document(path)
    if ending == ".parquet":
        return _parquet_rows(path)
    if ending in (".csv", ".tsv", ".txt"):
        return delimited_rows(path, wanted)
    raise UserError(f"{path}: cannot read a {ending} file as a table; save it as one of {', '.join(SUFFIXES)}")


def _parquet_rows(path: PathLike) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            batches = table.iter_batches(batch_size=256, use_threads=False)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                # Dates, decimals and the like become text, so that any record can be written as JSON.
                yield f"{path}:{number}", json.loads(json.dumps(row, default=_as_text))
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise UserError(
                f"{path}: broken Parquet ({' '.join(str(error).split())}); write or fetch it again"
            ) from None


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
