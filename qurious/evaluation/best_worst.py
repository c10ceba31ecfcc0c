"""Best-Worst Scaling (Louviere and Woodworth, 1991): scores from -1 to 1, and whether they differ."""

import dataclasses
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from qurious.evaluation.comparison import aligned

LEVEL = 0.01


@dataclasses.dataclass(frozen=True)
class Judgement:
    """`outcome` is 1 if A was best, -1 if B was, and 0 for a tie or a junk answer."""

    item: str
    system_a: str
    system_b: str
    criterion: str
    worker: str
    outcome: int


def analyse(judgements: Sequence[Judgement]) -> dict[str, Any]:
    """The results over all judgements, and under `criteria` those of each named criterion."""
    criteria: dict[str, list[Judgement]] = defaultdict(list)
    for judgement in judgements:
        criteria[judgement.criterion].append(judgement)
    by_criterion = {name: _results(some) for name, some in sorted(criteria.items()) if name}
    overall = next(iter(by_criterion.values())) if len(criteria) == len(by_criterion) == 1 else None
    return {**(overall or _results(judgements)), "criteria": by_criterion}


def _results(judgements: Sequence[Judgement]) -> dict[str, Any]:
    outcomes: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for judgement in judgements:
        outcomes[judgement.system_a][judgement.item].append(judgement.outcome)
        outcomes[judgement.system_b][judgement.item].append(-judgement.outcome)
    counts = {}
    for system, items in sorted(outcomes.items()):
        tally = Counter(itertools.chain.from_iterable(items.values()))
        counts[system] = {"best": tally[1], "worst": tally[-1], "appearances": tally.total()}
    # Judgements of one item are not independent of each other, so the tests observe each item's mean.
    samples = {system: [statistics.fmean(item) for item in outcomes[system].values()] for system in counts}
    return {
        "scores": {system: (n["best"] - n["worst"]) / n["appearances"] for system, n in counts.items()},
        "counts": counts,
        "judgements": len(judgements),
        **_tests(samples),
    }


def _tests(samples: dict[str, list[float]]) -> dict[str, Any]:
    from scipy import stats

    groups = list(samples.values())
    if min(map(len, groups)) < 2 or all(len(set(group)) == 1 for group in groups):
        return {"anova": None, "tukey": []}
    anova, tukey = stats.f_oneway(*groups), stats.tukey_hsd(*groups)
    pairs = [
        {
            "systems": [one, other],
            "difference": float(tukey.statistic[i, j]),
            "p": float(tukey.pvalue[i, j]),
            "significant": bool(tukey.pvalue[i, j] < LEVEL),
        }
        for (i, one), (j, other) in itertools.combinations(enumerate(samples), 2)
    ]
    degrees = [len(groups) - 1, sum(map(len, groups)) - len(groups)]
    return {"anova": {"F": float(anova.statistic), "df": degrees, "p": float(anova.pvalue)}, "tukey": pairs}


def summary(results: dict[str, Any]) -> str:
    """The results of `analyse` as plain text, one block for each criterion."""
    blocks = dict(results["criteria"])
    if len(blocks) != 1 or any(block["judgements"] != results["judgements"] for block in blocks.values()):
        blocks["overall"] = results
    return "\n\n".join(_block(name, block) for name, block in blocks.items())


def _block(name: str, results: dict[str, Any]) -> str:
    grid = [["system", "score", "best", "worst", "appearances"]]
    for system, score in sorted(results["scores"].items(), key=lambda entry: -entry[1]):
        grid.append([system, f"{score:+.4f}", *map(str, results["counts"][system].values())])
    lines = [f"{name} ({results['judgements']:,} judgements)", *aligned(grid)]
    if not (anova := results["anova"]):
        return "\n".join([*lines, "No tests: they need two items for each system, and scores that vary."])
    lines.append("One-way ANOVA: F({}, {}) = {F:.2f}, p = {p:.2g}".format(*anova["df"], **anova))
    differing = [
        f"  {' > '.join(pair['systems'][:: 1 if pair['difference'] > 0 else -1])} (p = {pair['p']:.2g})"
        for pair in results["tukey"]
        if pair["significant"]
    ]
    lines.append(f"Tukey's HSD at p < {LEVEL}:{'' if differing else ' no pair differs'}")
    return "\n".join(lines + differing)
