"""Does question pretraining help, and most with little data? Figure 4 of Narayan et al. (2020)"""

import argparse
import itertools
import statistics

from experiments import stages
from qurious.evaluation.comparison import intervals
from qurious.evaluation.protocols import PROTOCOLS

Curves = dict[str, list[tuple[float, float, float]]]  # for each arm and fraction: the score and its interval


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
    parser.add_argument("--metric", default="rougeL")


def run(args: argparse.Namespace) -> str:
    arms = ["without pretraining", "with pretraining", *["without, equal compute"] * args.control]
    curves: Curves = {arm: [] for arm in arms}
    for fraction, (number, arm) in itertools.product(args.fractions, enumerate(arms)):
        results = []
        for seed in range(1 if number == 2 else args.seeds):
            common = [f"RANDOM_SEED={seed}", *args.set]
            settings = [f"DATA={args.data}", f"TRAIN_FRACTION={fraction}", *common]
            settings.append(f"TRAIN_STEPS={args.steps + args.pretraining_steps * (number == 2)}")
            if number == 1:
                forums = [f"DATA={args.forums}", f"TRAIN_STEPS={args.pretraining_steps}", *common]
                parent = stages.train(args.out / f"pretrained-{seed}", [args.model, "tasks/community_qa.gin"], forums)
                settings.append(f"INITIAL_CHECKPOINT_PATH={parent}")
            folder = args.out / f"{args.task}-{('plain', 'questions', 'control')[number]}-{fraction}-{seed}"
            stages.train(folder, [args.model, f"tasks/{args.task}.gin"], settings)
            lines = stages.predictions(folder, args.task)
            scores = PROTOCOLS[args.task].score(
                [x["prediction"] for x in lines], [x["target"] for x in lines], meteor=False
            )
            results.append((scores.values[args.metric], *intervals(scores)[args.metric]))
        values, lows, highs = zip(*results, strict=True)
        curves[arm].append((statistics.mean(values), min(lows), max(highs)))
    _plot(args, curves)
    rows = [[arm, *("{:.1f} ({:.1f} to {:.1f})".format(*point) for point in points)] for arm, points in curves.items()]
    return stages.markdown(
        [f"{args.task}, {args.metric}", *(f"{100 * each:g}% of train" for each in args.fractions)], rows
    )


def _plot(args: argparse.Namespace, curves: Curves) -> None:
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
