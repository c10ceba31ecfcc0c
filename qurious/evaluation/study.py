"""Draws a Best-Worst Scaling study: blinded pairs for Mechanical Turk, and a local page for judges."""

import csv
import hashlib
import html
import itertools
import json
import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qurious import storage
from qurious.console import say
from qurious.corpora import tables
from qurious.errors import UserError
from qurious.evaluation import pages
from qurious.evaluation.judgements import BLIND, KEY_FILE
from qurious.evaluation.outputs import Item, Output, evaluations, line_up, outputs, record_of, run_task
from qurious.specs import SCHEMAS

REFERENCE = "reference"

_NATURAL = {"naturalness": "Which question is more natural: fluent, and in well-formed English?"}
_CORRECT = {"correctness": "Which question is more correct for this answer, given the passage?"}
CRITERIA = {
    "xsum": {
        "informativeness": "Which summary better captures the important information in the document?",
        "fluency": "Which summary is written in better-formed English?",
    },
    "squad": _NATURAL | _CORRECT,
    "nq": _NATURAL | _CORRECT,
    "community_qa": _NATURAL | {"correctness": "Which question does this answer fit better?"},
    "firs": _NATURAL | {"correctness": "Which rewrite better works the fact in, and still asks the same thing?"},
}


def read_systems(paths: Mapping[str, str], task: str | None, split: str | None) -> tuple[str, dict]:
    """The task and each system's outputs. The first system settles the task and split, unless given."""
    systems: dict[str, list[Output]] = {}
    for name, path in paths.items():
        if not (run := storage.path(path)).is_dir():
            if not (rows := list(tables.rows(path, ["inputs", "prediction"]))):
                raise UserError(f"{path}: the file holds no predictions")
            task = task or _task_of(rows[0][0], record_of(*rows[0]))
            systems[name] = outputs(rows, task)
            continue
        own = run_task(run)
        found = [one for one in evaluations(run) if _alike(task, one.task) and split in (None, one.split)]
        if not found:
            options = "".join(f" --{key} {value}" for key, value in [("task", task), ("split", split)] if value)
            raise UserError(f"{path}: no predictions yet; first run `qurious eval {path}{options}`")
        chosen = ([one for one in found if one.task == (task or own)] or found)[-1]
        task, split = task or chosen.task, chosen.split
        say(f"{name}: {chosen.task}, {split} split, step {chosen.row['step']}")
        systems[name] = chosen.outputs()
    assert task
    return task, systems


def _alike(task: str | None, other: str) -> bool:
    """An `infer` file does not say whether it is of squad or nq, whose records look the same."""
    return task is None or SCHEMAS.get(task, task) == SCHEMAS.get(other, other)


def _task_of(place: str, record: Mapping[str, Any]) -> str:
    fitting = [task for task, schema in SCHEMAS.items() if set(schema.inputs) <= set(record)]
    if not fitting:
        raise UserError(f"{place}: the fields {', '.join(record)} fit no built-in task; give --task a name")
    return max(fitting, key=lambda task: (len(SCHEMAS[task].inputs), task))  # squad before nq


def draw(
    systems: Mapping[str, Sequence[Output]], count: int, with_reference: bool, chance: random.Random
) -> list[tuple[Item, dict[str, str]]]:
    """`count` of the examples that every system saw, each with its text from each system."""
    everything = line_up(list(systems.values()))
    items = [item for item in everything if None not in item.predictions]
    if with_reference and REFERENCE in systems:
        raise UserError(f"{REFERENCE!r} is the name of the references; give that system another, as NAME=PATH")
    if with_reference and items and not any(item.reference for item in items):
        say("The files hold no references, so the systems are compared with each other alone.")
        with_reference = False
    items = [item for item in items if item.reference or not with_reference]
    if len(systems) + with_reference < 2:
        raise UserError("a study compares two systems or more, the reference included; name another")
    if not items:
        raise UserError("the systems have no example in common; decode the same records with each")
    if left_out := len(everything) - len(items):
        say(f"Left out {left_out:,} examples that lack a system's prediction or a reference.")
    if len(items) < count:
        say(f"Only {len(items):,} examples are at hand, so the study has that many items.")
    drawn = []
    for item in chance.sample(items, min(count, len(items))):
        texts = dict(zip(systems, map(str, item.predictions), strict=True))
        drawn.append((item, texts | ({REFERENCE: str(item.reference)} if with_reference else {})))
    return drawn


def write(
    folder: Path,
    drawn: Sequence[tuple[Item, Mapping[str, str]]],
    criteria: Mapping[str, str],
    judges: int,
    chance: random.Random,
) -> int:
    """Writes the study's files into a new folder, and returns the number of comparisons."""
    study = hashlib.sha256(ascii([drawn, criteria, chance.random()]).encode()).hexdigest()[:12]
    key: dict[str, str] = {}

    def blind(system: str) -> str:
        # A new code for every appearance, so that not even the page's source tells which outputs go together.
        key[code := f"{BLIND}{study}-{len(key)}"] = system
        return code

    comparisons: list[dict[str, Any]] = []
    for number, (_, texts) in enumerate(drawn):
        pairs = [chance.sample(pair, 2) for pair in itertools.combinations(texts, 2)]
        chance.shuffle(pairs)
        for a, b in pairs:
            pair = {"item": number + 1, "system_a": blind(a), "system_b": blind(b)}
            shown = {"text_a": texts[a], "text_b": texts[b]}
            comparisons += [{**pair, "criterion": c, "question": q, **shown} for c, q in criteria.items()]
    inputs = {number: item.inputs for number, (item, _) in enumerate(drawn, 1)}
    # Mechanical Turk takes column names as variables, and a task's field may itself be called `question`.
    fields = {name: "input_" + re.sub(r"\W", "_", name) for name, _ in inputs[1]}
    with storage.atomic(folder) as scratch:
        scratch.mkdir()
        rows = [row | {fields[name]: text for name, text in inputs[row["item"]]} for row in comparisons]
        with (scratch / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(rows[0])
            writer.writerows([_cell(str(value)) for value in row.values()] for row in rows)
        data = {"study": study, "inputs": inputs, "comparisons": comparisons}
        storage.write(scratch / "judge.html", pages.render("judge.html", data=data))
        storage.write(scratch / "mturk-layout.html", pages.render("mturk.html", fields=fields))
        plan = {"judges": judges, "comparisons": len(comparisons), "systems": key}
        storage.write(scratch / KEY_FILE, json.dumps(plan, indent=1))
    return len(comparisons)


def _cell(text: str) -> str:
    """Mechanical Turk pastes cells into a page as HTML, and refuses emoji unless they are escaped."""
    cell = "<br>".join(html.escape(text.strip(), quote=False).splitlines())
    cell = re.sub(r"\$(?=\{)|[\ud800-\udfff\U00010000-\U0010ffff]", lambda match: f"&#{ord(match[0])};", cell)
    # The usual apostrophe would be shown to the judges.
    return cell if tables.spreadsheet_safe(cell) == cell else f"&#{ord(cell[0])};{cell[1:]}"
