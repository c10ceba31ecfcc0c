"""Does question pretraining help, and most with little data? Figure 4 of Narayan et al. (2020)"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from experiments import stages
from qurious.evaluation.comparison import LABELS, mean_interval
from qurious.evaluation.protocols import Scores
from qurious.runs.directory import RunDirectory

ARMS = {"plain": "without pretraining", "questions": "with pretraining", "control": "without, equal compute"}


class Point(NamedTuple):
    """The mean of the seeds' scores, and its interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return "{:z.1f} ({:z.1f} to {:z.1f})".format(*self)


Curve = dict[float, Point]  # by fraction of train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", choices=("xsum", "squad", "nq"))
    parser.add_argument("--data", required=True, help="the task's")
    parser.add_argument("--forums", required=True, help="community QA")
    parser.add_argument("--model", default="models/roberta_base.gin")
    parser.add_argument("--pretraining-steps", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True, help="of fine-tuning, at every fraction")
    parser.add_argument("--fractions", nargs="+", type=float, default=[0.01, 0.1, 0.5, 1.0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--control", action="store_true", help="add a run as long as both stages, without pretraining")
    parser.add_argument("--metric", default="rougeL", choices=("bleu1", "bleu4", "rouge1", "rouge2", "rougeL"))
    parser.add_argument("--every", default="1", metavar="N", help="score every Nth example")


def run(args: argparse.Namespace) -> str:
    seeds = range(args.seeds)
    runs = {
        ARMS[arm]: {fraction: [_tuned(args, arm, fraction, seed) for seed in seeds] for fraction in args.fractions}
        for arm in ("plain", "questions")
    }
    if args.control:
        runs[ARMS["control"]] = {max(args.fractions): [_tuned(args, "control", max(args.fractions), 0)]}
    scores = {arm: {fraction: _scores(args, each) for fraction, each in runs[arm].items()} for arm in runs}
    untuned = [_pretrained(args, seed) for seed in seeds]
    scores["pretraining alone (zero-shot)"] = dict.fromkeys(args.fractions, _scores(args, untuned))
    scores["the task's baseline"] = dict.fromkeys(args.fractions, _scores(args, untuned[:1], baseline=True))

    curves = {arm: {fraction: _point(args.metric, each) for fraction, each in scores[arm].items()} for arm in scores}
    _plot(args, curves)
    helped, plain = scores[ARMS["questions"]], scores[ARMS["plain"]]
    cells: dict[str, dict] = curves | {
        "with less without": {f: _point(args.metric, helped[f], plain[f]) for f in plain}
    }
    for arm, by_fraction in runs.items():
        losses = {fraction: statistics.mean(map(stages.lowest_loss, each)) for fraction, each in by_fraction.items()}
        cells[f"validation loss, {arm}"] = {fraction: f"{loss:.2f}" for fraction, loss in losses.items()}
    rows = [[name, *(str(row.get(fraction, "")) for fraction in args.fractions)] for name, row in cells.items()]
    shares = (f"{100 * each:g}% of train" for each in args.fractions)
    return stages.markdown([f"{args.task}, {args.metric}", *shares], rows)


def _pretrained(args: argparse.Namespace, seed: int) -> Path:
    settings = [f"DATA={args.forums}", f"TRAIN_STEPS={args.pretraining_steps}", f"RANDOM_SEED={seed}", *args.set]
    return stages.train(args.out / f"pretrained-{seed}", [args.model, "tasks/community_qa.gin"], settings)


def _tuned(args: argparse.Namespace, arm: str, fraction: float, seed: int) -> Path:
    steps, pretrained = args.steps + args.pretraining_steps * (arm == "control"), _pretrained(args, seed)
    settings = [f"DATA={args.data}", f"TRAIN_FRACTION={fraction}", f"TRAIN_STEPS={steps}", f"RANDOM_SEED={seed}"]
    settings += args.set
    description = RunDirectory(str(pretrained)).describe()
    if arm == "questions":
        settings += [f"INITIAL_CHECKPOINT_PATH={pretrained}"]
    elif description and not description.settings.start.pretrained:  # all arms share the vocabulary that it learnt
        settings += [f"INITIAL_CHECKPOINT_PATH={pretrained}", "WARM_START=False"]
    folder = args.out / f"{args.task}-{arm}-{fraction}-{seed}"
    return stages.train(folder, [args.model, f"tasks/{args.task}.gin"], settings)


def _scores(args: argparse.Namespace, runs: Sequence[Path], baseline: bool = False) -> list[Scores]:
    found = (stages.predictions(each, args.task, "--data", args.data, "--every", args.every) for each in runs)
    return [stages.score(args.task, lines, baseline, meteor=False) for lines in found]


def _point(metric: str, seeds: Sequence[Scores], less: Sequence[Scores] = ()) -> Point:
    values = [each.values[metric] - (less[seed].values[metric] if less else 0) for seed, each in enumerate(seeds)]
    return Point(statistics.mean(values), *mean_interval(metric, seeds, less))


def _plot(args: argparse.Namespace, curves: dict[str, Curve]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", xlabel="Share of the training data (%)", ylabel=LABELS[args.metric], title=args.task
    )
    for arm, curve in curves.items():
        shares, (means, lows, highs) = [100 * each for each in curve], zip(*curve.values(), strict=True)
        [line] = axes.plot(shares, means, "o-" if arm in ARMS.values() else "--", label=arm)
        axes.fill_between(shares, lows, highs, alpha=0.15, color=line.get_color(), linewidth=6 * (len(curve) == 1))
    axes.set_xticks(shares := [100 * each for each in args.fractions], [f"{each:g}" for each in shares])
    figure.legend(loc="outside lower center", ncols=2, fontsize="small", frameon=False)
    figure.savefig(args.out / f"{args.task}-efficiency.png", dpi=110)
