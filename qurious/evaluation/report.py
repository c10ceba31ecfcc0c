"""One self-contained HTML page about runs: their curves, scores and predictions."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qurious import storage
from qurious.console import say
from qurious.evaluation import pages
from qurious.evaluation.comparison import LABELS, score_labels, signatures
from qurious.evaluation.outputs import Evaluation, evaluations, json_rows, line_up, run_task, short_names

# More points than a chart has pixels would only make the page heavy.
MAX_POINTS = 400
CHARTS = {
    "loss": "Training loss",
    "validation_loss": "Validation loss",
    "tokens_per_second": "Throughput, real tokens/s",
    "learning_rate": "Learning rate",
}

Curve = dict[str, list]


def page(paths: Sequence[str]) -> str:
    names = short_names(paths)
    runs, charts = [], defaultdict(list)
    groups: dict[str, list[tuple[int, Evaluation]]] = defaultdict(list)
    for run, folder in enumerate(map(storage.path, paths)):
        task, config, curves = run_task(folder), folder / "config.gin", _curves(folder / "metrics.jsonl")
        runs.append(
            {
                "name": names[run],
                "task": task,
                "steps": max((curve["steps"][-1] for curve in curves.values()), default=0),
                "config": config.read_text() if config.exists() else "",
            }
        )
        for key, curve in curves.items():
            charts[key].append({"run": run, **curve})
        for evaluation in evaluations(folder):
            groups[f"{evaluation.task} · {evaluation.split}"].append((run, evaluation))
    titles = {key: title for key, title in CHARTS.items() if key in charts} | {
        f"validation_{key}": f"Validation {LABELS.get(key, key)}"
        for key in (name.removeprefix("validation_") for name in charts if name not in CHARTS)
    }
    data = {
        "names": names,
        "charts": [{"title": title, "curves": charts[key]} for key, title in titles.items()],
        "groups": [{"title": title, **_predictions(names, group)} for title, group in groups.items()],
    }
    tables = [{"title": title, **_score_table(names, group)} for title, group in groups.items()]
    return pages.render("report.html", runs=runs, tables=tables, data=data)


def is_replaceable(file: storage.AnyPath) -> bool:
    """Whether `file` is absent, empty or an earlier report."""
    if not file.exists() or file.is_dir():
        return not file.exists()
    with file.open("rb") as page:
        start = page.read(1000)
    return not start or b"<title>Qurious report" in start


def _curves(file: storage.AnyPath) -> dict[str, Curve]:
    series: dict[str, array] = defaultdict(lambda: array("d"))
    for _, row in json_rows(file) if file.exists() else ():
        for key, value in row.items() if type(step := row.get("step")) is int else ():
            if type(value) in (int, float):
                series[key].extend((step, value))
    curves = {}
    for key, flat in series.items():
        if key not in CHARTS and not key.startswith("validation_"):
            continue
        points = np.frombuffer(flat).reshape(-1, 2)[::-1]
        # A resumed run logs again the steps since its checkpoint; the later line stands.
        points = points[np.unique(points[:, 0], return_index=True)[1]]
        finite = np.isfinite(points[:, 1])
        if not finite.all():
            steps = points[~finite, 0]
            say(f"{file}: {key} is not finite at {len(steps):,} steps, from step {steps[0]:.0f}")
        if finite.any():
            curves[key] = _thinned(points[finite])
    return curves


def _thinned(points: np.ndarray) -> Curve:
    """The means of consecutive points, each at its last step."""
    spans = np.array_split(points, min(len(points), MAX_POINTS))
    return {
        "steps": [int(span[-1, 0]) for span in spans],
        "values": [float(f"{span[:, 1].mean():.6g}") for span in spans],
    }


def _score_table(names: Sequence[str], group: Sequence[tuple[int, Evaluation]]) -> Mapping[str, Any]:
    rows = [{**evaluation.row, "run": run, "system": names[run]} for run, evaluation in group]
    baselines = [row["baseline"] for row in rows if row.get("baseline")]
    # Runs that were scored alike on the same examples share a baseline.
    distinct = {(row["signature"], row["count"], row.get("rougeL")): row for row in baselines}
    rows += [{**row, "run": None, "step": None} for row in distinct.values()]
    labels = score_labels(rows)
    best = {key: max(row.get(key, -math.inf) for row in rows) for key in labels}
    return {"rows": rows, "labels": labels, "best": best, "signatures": signatures(rows)}


def _predictions(names: Sequence[str], group: Sequence[tuple[int, Evaluation]]) -> Mapping[str, Any]:
    """The reference beside the predictions of each run's most recent evaluation."""
    latest = {}
    for run, evaluation in dict(group).items():
        if evaluation.predictions.exists():
            latest[run] = evaluation
        else:
            say(f"{evaluation.predictions} is missing, so its predictions are left out")
    columns = [{"run": run, "label": f"{names[run]} · step {one.row['step']:,}"} for run, one in latest.items()]
    items = line_up([evaluation.outputs() for evaluation in latest.values()])
    return {
        "columns": [{"run": None, "label": "reference"}, *columns],
        "examples": [{"inputs": item.inputs, "outputs": [item.reference, *item.predictions]} for item in items],
    }
