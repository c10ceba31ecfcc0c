"""Reads judgements: a plain table, Mechanical Turk's results, or the answers saved from the local page."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qurious.corpora import tables
from qurious.corpora.records import Row, canonical
from qurious.errors import UserError, unknown
from qurious.evaluation.best_worst import Judgement
from qurious.specs.base import Record

BLIND = "blind-"
_CODE = re.compile(BLIND + r"[0-9a-f]+-\d+")
KEY_FILE = "key.json"
# Tukey's test takes time for each pair of systems, and more than this means that a column was mistaken.
MAX_SYSTEMS = 50

OUTCOMES = {"a": 1, "b": -1, "tie": 0}
# Each field's column names, the likeliest first. Mechanical Turk puts `Input.` or `Answer.` before them.
NAMES = {
    "item": ["item", "code", "hitid"],
    "system_a": ["system_a", "system1"],
    "system_b": ["system_b", "system2"],
    "best": ["best"],
    "worker": ["worker", "workerid", "worker_id"],
    "criterion": ["criterion"],
}
PREFIXES = ("", "input.", "answer.")
STATUS = "AssignmentStatus"


def read(
    files: Sequence[str], columns: Mapping[str, str], key_file: str | None
) -> tuple[list[Judgement], dict[str, Any]]:
    """The judgements in `files`, and a record of the rows that were not plain answers."""
    for field in columns.keys() - NAMES.keys():
        raise unknown("field", field, NAMES)
    key, systems, criteria = _Key(key_file), _Spellings(), _Spellings()
    found: dict[tuple, tuple[str, list[Judgement]]] = {}
    junk, dropped = [], Counter[str]()
    for file in files:
        for place, row in _rows(file, columns):
            if row[STATUS] == "Rejected" or not row["best"]:
                dropped["rejected" if row["best"] else "unanswered"] += 1
                continue
            if empty := [field for field in ("item", "system_a", "system_b") if not row[field]]:
                raise UserError(f"{place}: {empty[0]!r} is empty; fill it in")
            a, b = (
                key.system(name, file, place) if _CODE.fullmatch(name) else systems.first(name)
                for name in (row["system_a"], row["system_b"])
            )
            if a == b:
                raise UserError(f"{place}: {a!r} is compared with itself; mend or delete the row")
            if (outcome := OUTCOMES.get(row["best"].lower())) is None:
                junk.append({"place": place, "answer": row["best"]})
            identity = row["item"], a, b, criteria.first(row["criterion"]), row["worker"]
            # A judge who saves twice sends two files, the later holding all of the earlier.
            source, earlier = found.get(identity, (file, []))
            if source != file and row["worker"]:
                dropped["repeated in a later file"] += len(earlier)
                earlier = []
            earlier.append(Judgement(*identity, outcome or 0))
            found[identity] = file, earlier
    judgements = [judgement for _, some in found.values() for judgement in some]
    if not judgements or len(junk) >= len(judgements) + dropped["repeated in a later file"]:
        example = f"{junk[0]['place']} has {junk[0]['answer']!r}" if junk else f"{', '.join(files)} holds none"
        raise UserError(f"no judgement names the best as A, B or tie: {example}")
    if len({name for one in judgements for name in (one.system_a, one.system_b)}) > MAX_SYSTEMS:
        raise UserError(f"{files[0]}: over the limit of {MAX_SYSTEMS} systems; check system_a and system_b")
    repeats = sum(len(some) - 1 for _, some in found.values() if some[0].worker)
    return judgements, {
        "junk": junk,
        "dropped": +dropped,
        "repeats": repeats,
        "respelt": systems.respelt | criteria.respelt,
        "lacking": key.lacking(judgements),
    }


def _rows(file: str, columns: Mapping[str, str]) -> Iterator[Row]:
    known = [prefix + name for names in NAMES.values() for name in names for prefix in PREFIXES]
    chosen: dict[tuple, dict[str, str | None]] = {}
    for place, row in tables.rows(file, [*known, STATUS], columns):
        if "best" not in row:
            row = _with_crowd_form_answer(row, place)
        if (header := tuple(row)) not in chosen:
            chosen[header] = {field: _column(field, header, place, columns) for field in NAMES}
        values = {field: row.get(column or "") for field, column in chosen[header].items()}
        values[STATUS] = row.get(STATUS)
        yield place, {field: "" if value is None else str(value).strip() for field, value in values.items()}


def _with_crowd_form_answer(row: Record, place: str) -> Record:
    """A layout put in a `crowd-form` returns its radio buttons as a column each, or as JSON in one."""
    buttons = {name.removeprefix("Answer.best."): row[name] for name in row if name.startswith("Answer.best.")}
    if answers := row.get("Answer.taskAnswers"):
        try:
            buttons = dict(json.loads(answers)[0]["best"])
        except (ValueError, LookupError, TypeError, RecursionError):
            raise UserError(f"{place}: Answer.taskAnswers lacks our layout's answer; add a 'best' column") from None
    pressed = [name for name, state in buttons.items() if str(state).lower() == "true"]
    return {**row, "best": ",".join(pressed)} if buttons else row


def _column(field: str, header: Sequence[str], place: str, columns: Mapping[str, str]) -> str | None:
    names = [field] if field in columns else [prefix + name for name in NAMES[field] for prefix in PREFIXES]
    found = [name for name in names if name in header][:1]
    if not found and field == "best" and field not in columns:
        found = [name for name in header if canonical(name).startswith(("best_", "answer.best"))]
    if len(found) > 1:
        raise UserError(f"{place}: 'best' could be {' or '.join(found)}; choose with --column best=NAME")
    if not found and (field != "criterion" or field in columns):
        raise UserError(
            f"{place}: no column for {field!r} among {', '.join(header)}; name it with --column {field}=NAME"
        )
    return found[0] if found else None


class _Spellings:
    """Keeps a name typed in two ways, `Fluency.` and `fluency`, from splitting the results in two."""

    def __init__(self) -> None:
        self.firsts: dict[str, str] = {}
        self.respelt: dict[str, str] = {}

    def first(self, name: str) -> str:
        first = self.firsts.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            self.respelt[name] = first
        return first


class _Key:
    """Turns a study's blinding codes back into names. The key is read only once a code is met."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        self.plan: Mapping[str, Any] | None = None

    def system(self, name: str, file: str, place: str) -> str:
        if self.plan is None:
            self.path = self.path or str(Path(file).with_name(KEY_FILE))
            try:
                plan = json.loads(Path(self.path).read_bytes())
                self.plan = {field: plan[field] for field in ("judges", "comparisons", "systems")}
            except (OSError, ValueError, KeyError, TypeError):
                raise UserError(
                    f"{place}: the systems are blinded, and there is no key at {self.path}; "
                    f"give the study's {KEY_FILE} with --key"
                ) from None
        if name not in self.plan["systems"]:
            raise UserError(f"{place}: {self.path} is the key of another study; give this one's with --key")
        return self.plan["systems"][name]

    def lacking(self, judgements: Sequence[Judgement]) -> int:
        """How many comparisons have had fewer judges than were planned."""
        if self.plan is None:
            return 0
        counts = Counter((one.item, one.system_a, one.system_b, one.criterion) for one in judgements)
        return self.plan["comparisons"] - sum(count >= self.plan["judges"] for count in counts.values())
