"""Writes predictions as JSON Lines or CSV, to a file that a killed job can take up again."""

import csv
import hashlib
import io
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qurious import storage
from qurious.corpora.records import as_json, canonical
from qurious.corpora.tables import spreadsheet_safe
from qurious.errors import UserError
from qurious.specs.base import Record

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def table_rows(line: Record, columns: Mapping[str, str]) -> list[Record]:
    """A line without nesting: one row, or one for each candidate. A field that `columns` maps is not repeated."""
    flat = line["inputs"] | {name: value for name, value in line.items() if name not in ("inputs", "candidates")}
    for field, column in columns.items():
        if any(canonical(name) == canonical(column) for name in line["inputs"] if name != field):
            flat.pop(field, None)
    if line.keys() & {"question", "rewrite"}:  # the same text, under the name that training reads
        del flat["prediction"]
    if "prediction" in line["inputs"]:
        flat["input_prediction"] = line["inputs"]["prediction"]
    ranked = enumerate(line.get("candidates", ()), 1)
    return [flat | {"prediction": each["text"], "rank": rank, "score": each["score"]} for rank, each in ranked] or [
        flat
    ]


class Output:
    """Work goes to `FILE.partial`, which becomes `FILE` at the end. A hidden note says how far it has come."""

    def __init__(self, path: Path, settings: str, optional: Sequence[str], columns: Mapping[str, str]) -> None:
        self.path, self.optional, self.columns = path, optional, columns
        self.partial = path.with_name(f"{path.name}.partial")
        self.note = path.with_name(f".{path.name}.progress")
        self.inputs = hashlib.sha256()
        fresh = {"settings": settings, "records": 0, "bytes": 0, "inputs": self.inputs.hexdigest(), "columns": []}
        self.existing = next((file for file in (self.path, self.partial) if file.exists()), None)
        self.state: dict[str, Any] = fresh
        if self.existing:
            self.state = json.loads(self.note.read_bytes()) if self.note.exists() else {}
            if self.state.get("settings") != settings or self.existing.stat().st_size < self.state["bytes"]:
                raise self._foreign("this checkpoint and these settings did not write it")

    def skip_done(self, records: Iterator[Record]) -> int:
        """Consumes the records that are already written, and checks that they are the same ones."""
        self._absorb(itertools.islice(records, self.state["records"]))
        finished = self.existing == self.path
        if self.inputs.hexdigest() != self.state["inputs"] or (finished and next(records, None) is not None):
            raise self._foreign("it was made from other input")
        return self.state["records"]

    def append(self, records: Sequence[Record], lines: Sequence[Record]) -> None:
        content = self._render(lines).encode()
        if not self.partial.exists():
            storage.write(self.note, json.dumps(self.state))
        with self.partial.open("ab") as file:
            file.truncate(self.state["bytes"])
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._absorb(iter(records))
        done = {"records": self.state["records"] + len(records), "bytes": self.state["bytes"] + len(content)}
        self.state |= done | {"inputs": self.inputs.hexdigest()}
        storage.write(self.note, json.dumps(self.state))

    def finish(self) -> None:
        if self.existing != self.path:
            self.append([], [])
            self.partial.rename(self.path)

    def _absorb(self, records: Iterator[Record]) -> None:
        for record in records:
            self.inputs.update(json.dumps(record, default=str).encode())

    def _foreign(self, reason: str) -> UserError:
        return UserError(f"{self.existing} exists, and {reason}; delete it or choose another --out")

    def _render(self, lines: Sequence[Record]) -> str:
        if not (separator := SEPARATORS.get(self.path.suffix.lower())):
            return "".join(f"{as_json(line)}\n" for line in lines)
        rows, text = [row for line in lines for row in table_rows(line, self.columns)], io.StringIO()
        names = list(dict.fromkeys(name for row in rows for name in row))
        writer = csv.writer(text, delimiter=separator)
        if rows and not self.state["bytes"]:
            self.state["columns"] = names
            text.write("\ufeff")  # without it, Excel does not read UTF-8
            writer.writerow(map(_cell, names))
        if late := set(names) - {*self.state["columns"], *self.optional}:
            raise UserError(
                f"the field {min(late)!r} first appears after the table's header was written; use a .jsonl --out"
            )
        writer.writerows([_cell(row.get(name)) for name in self.state["columns"]] for row in rows)
        return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_safe(value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value
