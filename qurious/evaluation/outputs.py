"""Reads what `train`, `eval` and `infer` wrote, as plain JSON, and lines several systems' outputs up."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec

from qurious import storage
from qurious.corpora.records import Row
from qurious.errors import UserError
from qurious.evaluation.comparison import LABELS
from qurious.runs.format import read_description
from qurious.specs import SCHEMAS


class Output(NamedTuple):
    """`inputs` holds the (field, text) pairs that the model read, and so identifies the example."""

    inputs: tuple[tuple[str, str], ...]
    reference: str | None
    prediction: str


class Item(NamedTuple):
    """One example, with a prediction from each system, or None from those that did not see it."""

    inputs: tuple[tuple[str, str], ...]
    reference: str | None
    predictions: list[str | None]


# What a report reads of the rows that `eval` keeps.
_SCORES: list[Any] = [("intervals", dict[str, tuple[float, float]], {}), *((key, float, 0.0) for key in LABELS)]
_Scores = msgspec.defstruct("Scores", [("signature", str), ("count", int), *_SCORES])
_Line = msgspec.defstruct(
    "Line",
    [("step", int), ("split", str), ("predictions", str), ("baseline", _Scores | None, None)],
    bases=(_Scores,),
    kw_only=True,
)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    task: str
    split: str
    row: dict[str, Any]
    predictions: storage.AnyPath

    def outputs(self) -> list[Output]:
        return outputs(json_rows(self.predictions), self.task)


def run_task(run: storage.AnyPath) -> str:
    if (description := read_description(run)) is None:
        raise UserError(f"{run}: not a run directory, as it has no run.json; name the MODEL_DIR of a run")
    return description["settings"]["data"]["task"]


def evaluations(run: storage.AnyPath) -> list[Evaluation]:
    """A run's evaluations, oldest first within each task. Of repeats of a step and split, the last."""
    found: dict[tuple, Evaluation] = {}
    folder, ending = run / "inference_eval", "-metrics.jsonl"
    for file in sorted(folder.glob(f"*{ending}")):
        for place, row in json_rows(file):
            try:
                msgspec.convert(row, _Line)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise UserError(f"{place}: {error}; delete the line and run `qurious eval`") from None
            task, predictions = file.name.removesuffix(ending), folder / PurePath(row["predictions"]).name
            key = task, row["split"], row["step"]
            found.pop(key, None)
            found[key] = Evaluation(task, row["split"], row, predictions)
    return list(found.values())


def json_rows(file: storage.AnyPath) -> Iterator[Row]:
    """The rows of one of a run's own files, which may lie in a bucket and may still be growing."""
    name = str(file)
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line.decode())
            except ValueError:
                if not line.strip() or not line.endswith(b"\n"):
                    continue
                row = None
            if not isinstance(row, dict):
                raise UserError(f"{name}:{number}: not a JSON object; delete the line")
            yield f"{name}:{number}", row


def outputs(rows: Iterable[Row], task: str) -> list[Output]:
    """Reads lines of `eval` or `infer`. Of a user's own task, every field counts as an input."""
    schema, found = SCHEMAS.get(task), []
    for place, row in rows:
        record = record_of(place, row)
        fields = schema.inputs if schema else record
        if missing := [field for field in fields if field not in record]:
            raise UserError(f"{place}: not an output for {task}, as its inputs lack {missing[0]!r}")
        reference = row.get("target", schema and record.get(schema.target))
        inputs = tuple((field, str(record[field])) for field in fields)
        found.append(Output(inputs, None if reference is None else str(reference), row["prediction"]))
    return found


def record_of(place: str, row: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(row.get("inputs"), dict) or not isinstance(row.get("prediction"), str):
        raise UserError(f'{place}: expected {{"inputs": {{...}}, "prediction": "..."}}, a JSON line of `qurious infer`')
    return row["inputs"]


def line_up(systems: Sequence[Sequence[Output]]) -> list[Item]:
    """Matches outputs by their inputs, never by position. Repeats of an input are matched in order."""
    items: dict[tuple, Item] = {}
    for column, system in enumerate(systems):
        seen: Counter = Counter()
        for inputs, reference, prediction in system:
            seen[inputs] += 1
            key = inputs, seen[inputs]
            item = items.get(key) or Item(inputs, None, [None] * len(systems))
            item.predictions[column] = prediction
            items[key] = item._replace(reference=item.reference or reference)
    return list(items.values())


def short_names(paths: Sequence[str]) -> list[str]:
    """The fewest last parts of each path that tell them apart: seed1/squad and seed2/squad."""
    parts = [storage.path(path).resolve().parts for path in paths]
    for length in range(1, max(map(len, parts), default=0) + 2):
        names = ["/".join(some[-length:]).removesuffix(".jsonl") for some in parts]
        if len(set(names)) == len(names):
            return names
    raise UserError(f"{paths[names.index(Counter(names).most_common(1)[0][0])]} is named twice; name it once")
