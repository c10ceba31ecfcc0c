"""FIQG and its ablations, beside Table 5 of Deschamps et al. (2021)"""

import argparse
import concurrent.futures
import itertools
import statistics
from typing import Any

from experiments import stages

KEYS = ("bleu1", "bleu4", "meteor", "rougeL")
DEFAULT = "models/fiqg.gin"
# Each row's gin files, and its published scores.
ROWS = {
    "default": ([DEFAULT], (72.9, 48.6, 38.2, 68.6)),
    "no_glove": ([DEFAULT, "experiments/fiqg_no_glove.gin"], (63.4, 36.7, 33.1, 62.3)),
    "no_indicators": ([DEFAULT, "experiments/fiqg_no_indicators.gin"], (72.1, 46.4, 37.6, 67.5)),
    "no_pos": ([DEFAULT, "experiments/fiqg_no_pos.gin"], (70.5, 46.3, 37.1, 67.7)),
    "combined_indicators": ([DEFAULT, "experiments/fiqg_combined_indicators.gin"], (71.7, 46.9, 37.6, 67.6)),
    "paper": (["experiments/fiqg_paper.gin"], (72.9, 48.6, 38.2, 68.6)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="FIRS")
    parser.add_argument("--glove", required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", default="test", choices=("validation", "test"))
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")


def run(args: argparse.Namespace) -> str:
    def one(row: str, seed: int) -> list[dict[str, Any]]:
        glove = [] if row == "no_glove" else [f"GLOVE={args.glove}"]
        settings = [f"DATA={args.data}", f"RANDOM_SEED={seed}", *glove, *args.set]
        trained = stages.train(args.out / f"{row}-{seed}", [*ROWS[row][0], "tasks/firs.gin"], settings)
        return stages.predictions(trained, "firs", "--split", args.split)

    with concurrent.futures.ThreadPoolExecutor(args.jobs) as pool:
        found = {key: pool.submit(one, *key) for key in itertools.product(args.rows, range(args.seeds))}

    def cells(runs: list[dict[str, float]]) -> list[str]:
        columns = [[values[key] for values in runs if key in values] for key in KEYS]
        spreads = [f" ± {statistics.stdev(each):.1f}" if len(each) > 1 else "" for each in columns]
        return [
            f"{statistics.mean(each):.1f}{spread}" if each else ""
            for each, spread in zip(columns, spreads, strict=True)
        ]

    table = [
        ["copy the question", *cells([stages.score("firs", found[args.rows[0], 0].result(), baseline=True).values]), ""]
    ]
    for row in args.rows:
        runs = [stages.score("firs", found[row, seed].result()).values for seed in range(args.seeds)]
        table.append([row, *cells(runs), " / ".join(map(str, ROWS[row][1]))])
    return stages.markdown(
        [f"FIRS {args.split}, {args.seeds} seed(s)", "BLEU-1", "BLEU-4", "METEOR", "ROUGE-L", "Published"], table
    )
