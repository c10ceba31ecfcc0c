"""Does question pretraining help, and most with little data? Figure 4 of Narayan et al. (2020)"""

import argparse
import statistics
from collections.abc import Iterable
from pathlib import Path

from experiments import stages
from qurious.evaluation.comparison import intervals

Point = tuple[float, float, float]  # the mean score, and the ends of its seeds' intervals
ARMS = {"plain": "without pretraining", "questions": "with pretraining", "control": "without, equal compute"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", choices=("xsum", "squad", "nq"))
    parser.add_argument("--data", required=True, help="the task's")
    parser.add_argument("--forums", required=True, help="community QA")
    parser.add_argument("--model", default="models/roberta_base.gin")
    parser.add_argument("--pretraining-steps", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True, help="of fine-tuning, at every fraction")
    parser.add_argument("--fractions", nargs="+", type=float, default=[0.01, 0.1, 0.5, 1.0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--control", action="store_true", help="add no pretraining with as many steps in all, one seed")
    parser.add_argument("--metric", default="rougeL", choices=("bleu1", "bleu4", "rouge1", "rouge2", "rougeL"))
    parser.add_argument("--every", default="1", metavar="N", help="score every Nth example")


def run(args: argparse.Namespace) -> str:
    def start(seed: int) -> list[str]:
        return [f"RANDOM_SEED={seed}", *args.set]

    def pretrained(seed: int) -> Path:
        settings = [f"DATA={args.forums}", f"TRAIN_STEPS={args.pretraining_steps}", *start(seed)]
        return stages.train(args.out / f"pretrained-{seed}", [args.model, "tasks/community_qa.gin"], settings)

    def tuned(arm: str, fraction: float, seed: int) -> Path:
        steps = args.steps + args.pretraining_steps * (arm == "control")
        settings = [f"DATA={args.data}", f"TRAIN_FRACTION={fraction}", f"TRAIN_STEPS={steps}", *start(seed)]
        settings += [f"INITIAL_CHECKPOINT_PATH={pretrained(seed)}"] if arm == "questions" else []
        folder = args.out / f"{args.task}-{arm}-{fraction}-{seed}"
        return stages.train(folder, [args.model, f"tasks/{args.task}.gin"], settings)

    def point(runs: Iterable[Path], baseline: bool = False) -> Point:
        found = (stages.predictions(each, args.task, "--data", args.data, "--every", args.every) for each in runs)
        scores = [stages.score(args.task, lines, baseline, meteor=False) for lines in found]
        lows, highs = zip(*(intervals(each)[args.metric] for each in scores), strict=True)
        return statistics.mean(each.values[args.metric] for each in scores), min(lows), max(highs)

    seeds = {"plain": args.seeds, "questions": args.seeds} | ({"control": 1} if args.control else {})
    curves = {
        ARMS[arm]: [point(tuned(arm, fraction, seed) for seed in range(count)) for fraction in args.fractions]
        for arm, count in seeds.items()
    }
    flat = {"the task's baseline": point([pretrained(0)], baseline=True)}
    flat["pretraining alone (zero-shot)"] = point(map(pretrained, range(args.seeds)))
    curves |= {name: [each] * len(args.fractions) for name, each in flat.items()}
    _plot(args, curves)
    rows = [[arm, *("{:.1f} ({:.1f} to {:.1f})".format(*each) for each in points)] for arm, points in curves.items()]
    shares = (f"{100 * each:g}% of train" for each in args.fractions)
    return stages.markdown([f"{args.task}, {args.metric}", *shares], rows)


def _plot(args: argparse.Namespace, curves: dict[str, list[Point]]) -> None:
    """A band spans the 95% bootstrap intervals of all seeds."""
    from matplotlib.figure import Figure

    figure, shares = Figure(figsize=(5.5, 3.5), layout="constrained"), [100 * each for each in args.fractions]
    axes = figure.add_subplot(
        xscale="log", xlabel="Share of the training data (%)", ylabel=args.metric, title=args.task
    )
    for arm, points in curves.items():
        values, lows, highs = zip(*points, strict=True)
        axes.plot(shares, values, marker="o", label=arm)
        axes.fill_between(shares, lows, highs, alpha=0.15)
    axes.legend()
    figure.savefig(args.out / f"{args.task}-efficiency.png", dpi=130)
