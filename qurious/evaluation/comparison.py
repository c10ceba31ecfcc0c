"""Bootstrap intervals and paired significance tests, and the table that shows them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from qurious.console import say
from qurious.evaluation.protocols import Scores

SAMPLES = 1000
# Samples are drawn a few at a time, so that memory does not grow with samples times examples.
BLOCK = 50
SEED = 0
LEVEL = 0.05
ENDS = (2.5, 97.5)  # percentiles

LABELS = {
    **{f"bleu{n}": f"BLEU-{n}" for n in (1, 2, 3, 4)},
    "meteor": "METEOR",
    **{f"rouge{n}": f"ROUGE-{n}" for n in (1, 2, "L")},
    "rougeL_f1": "ROUGE-L F1",
    "rougeL_coco": "ROUGE-L COCO",
}


def compare(systems: Mapping[str, Scores]) -> list[dict[str, Any]]:
    """One JSON-ready row per system. Each system after the first is tested against the first."""
    rows: list[dict[str, Any]] = []
    for name, scores in systems.items():
        row = {"system": name, **scores.values, "signature": scores.signature, "count": scores.count}
        row["intervals"] = intervals(scores)
        if rows:
            first = systems[rows[0]["system"]]
            paired = (first.signature, first.pairing) == (scores.signature, scores.pairing)
            row["p_values"] = p_values(first, scores) if paired else {}
            if not paired:
                say(f"no paired test of {name} against {rows[0]['system']}: references or protocols differ")
        rows.append(row)
    return rows


def intervals(scores: Scores) -> dict[str, list[float]]:
    """The 95% percentile interval of each score, from resampling the examples."""
    samples = scores.finish(_resampled(scores.statistics))
    return {key: np.percentile(values, ENDS).tolist() for key, values in samples.items()}


def mean_interval(key: str, seeds: Sequence[Scores], less: Sequence[Scores] = ()) -> tuple[float, float]:
    """The interval of a mean over seeds, from resampling both them and the examples. `less` pairs with `seeds`."""
    systems = [*seeds, *less]
    sums = np.split(_resampled(np.hstack([each.statistics for each in systems])), len(systems), axis=1)
    samples = np.array([each.finish(own)[key] for each, own in zip(systems, sums, strict=True)])
    samples = samples[: len(seeds)] - samples[len(seeds) :] if less else samples
    drawn = np.random.default_rng(SEED + 1).integers(len(seeds), size=samples.shape)
    low, high = np.percentile(np.take_along_axis(samples, drawn, axis=0).mean(0), ENDS).tolist()
    return low, high


def p_values(first: Scores, second: Scores) -> dict[str, float]:
    """Two-sided approximate randomisation: how often swapping predictions at random gives as wide a gap."""
    total = _in_order(first.statistics + second.statistics).sum(axis=0)
    differences = first.statistics - second.statistics
    shifts = _weighted_sums(differences, lambda random: 2 * random.integers(2, size=first.count) - 1)
    # Rounding can leave a sum of zeros just below zero.
    ours, theirs = (first.finish(np.maximum(total + sign * shifts, 0) / 2) for sign in (1, -1))
    as_wide = {
        key: np.abs(ours[key] - theirs[key]) >= abs(value - second.values[key]) - 1e-9
        for key, value in first.values.items()
    }
    return {key: (int(hits.sum()) + 1) / (SAMPLES + 1) for key, hits in as_wide.items()}


def _in_order(statistics: np.ndarray) -> np.ndarray:
    """Sorts rows by their contents, so that no result depends on the order of the examples."""
    return statistics[np.lexsort(statistics.T)]


def _resampled(statistics: np.ndarray) -> np.ndarray:
    count = len(statistics)
    return _weighted_sums(statistics, lambda random: np.bincount(random.integers(count, size=count), minlength=count))


def _weighted_sums(statistics: np.ndarray, draw: Callable[[np.random.Generator], np.ndarray]) -> np.ndarray:
    random, statistics = np.random.default_rng(SEED), _in_order(statistics)
    blocks = (np.array([draw(random) for _ in range(BLOCK)], float) for _ in range(SAMPLES // BLOCK))
    return np.vstack([weights @ statistics for weights in blocks])


def score_labels(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The score keys of `rows` and their headings: ours in a fixed order, then those of a user's own task."""
    keys = [key for row in rows for key, value in row.items() if isinstance(value, float)]
    return {key: label for key, label in LABELS.items() if key in keys} | {
        key: key for key in keys if key not in LABELS
    }


def signatures(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    signed = [row for row in rows if row.get("signature")]
    return list(dict.fromkeys(f"{row['signature']} ({row['count']:,} examples)" for row in signed))


def aligned(grid: Sequence[Sequence[str]]) -> list[str]:
    """Lines of a plain-text table: names to the left, figures to the right."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in grid]
    return [line.rstrip() for line in lines]


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows of `compare` as plain text: a line of scores for each system, with intervals below it."""
    labels = score_labels(rows)
    steps = ["step"] if any(row.get("step") is not None for row in rows) else []
    grid = [["system", *steps, *labels.values()]]
    for row in rows:
        step = ["" if row.get("step") is None else str(row["step"]) for _ in steps]
        grid.append([row["system"], *step, *(_score_cell(row, key) for key in labels)])
        if spans := row.get("intervals"):
            cells = ["{:.1f}-{:.1f}".format(*spans[key]) if key in spans else "" for key in labels]
            grid.append(["", *("" for _ in steps), *cells])
    notes = []
    if any(row.get("intervals") for row in rows):
        notes.append("Under each score is its 95% bootstrap interval.")
    if any(row.get("p_values") for row in rows):
        notes.append(f"* differs from {rows[0]['system']} at p < {LEVEL} (paired approximate randomisation).")
    return "\n".join([*aligned(grid), "", *notes, *signatures(rows)]).rstrip()


def _score_cell(row: Mapping[str, Any], key: str) -> str:
    if key not in row:
        return ""
    return f"{'*' if row.get('p_values', {}).get(key, 1) < LEVEL else ''}{row[key]:.2f}"
