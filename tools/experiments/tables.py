"""Table 1 (XSum) or Table 2 (SQuAD and NQ) of Narayan et al. (2020)"""

import argparse
from pathlib import Path
from typing import NamedTuple

from experiments import stages
from qurious.errors import UserError, unknown


class Row(NamedTuple):
    model: str  # a file of gin/experiments/
    pretrained: bool  # on questions
    tuned: bool = True


ROWS = {
    "Trans2S(12)": Row("trans2s_12", False),
    "BERTS2S(12)": Row("berts2s_12", False),
    "BERTS2S(24)": Row("berts2s_24", False),
    "RoBERTaS2S(12)": Row("robertas2s_12", False),
    "RoBERTaS2S(24)": Row("robertas2s_24", False),
    "QURIOUS(-RoBERTa,12)": Row("qurious_no_roberta_12", True),
    "QURIOUS(-RoBERTa,24)": Row("qurious_no_roberta_24", True),
    "QURIOUS(12)": Row("qurious_12", True),
    "QURIOUS(24)": Row("qurious_24", True),
    "QURIOUSZ(-RoBERTa,24)": Row("qurious_no_roberta_24", True, tuned=False),
    "QURIOUSZ(24)": Row("qurious_24", True, tuned=False),
}
# The paper's ROUGE-L is F1.
KEYS = {"xsum": ("rouge1", "rouge2", "rougeL")} | dict.fromkeys(("squad", "nq"), ("bleu1", "bleu4", "rougeL_f1"))
PUBLISHED = {
    "xsum": {
        "Trans2S(12)": (30.90, 10.23, 24.24),
        "BERTS2S(12)": (38.52, 16.12, 31.13),
        "BERTS2S(24)": (38.93, 16.35, 31.52),
        "RoBERTaS2S(12)": (39.87, 17.50, 32.37),
        "RoBERTaS2S(24)": (41.45, 18.79, 33.90),
        "QURIOUS(-RoBERTa,12)": (32.31, 11.69, 25.63),
        "QURIOUS(-RoBERTa,24)": (31.96, 11.60, 25.47),
        "QURIOUS(12)": (40.50, 18.21, 32.94),
        "QURIOUS(24)": (42.53, 19.88, 34.93),
        "QURIOUSZ(-RoBERTa,24)": (10.01, 1.07, 8.54),
        "QURIOUSZ(24)": (16.76, 3.67, 13.95),
    },
    "squad": {"RoBERTaS2S(24)": (45.6, 15.1, 45.0), "QURIOUS(24)": (47.4, 17.8, 46.7)},
    "nq": {"RoBERTaS2S(24)": (55.4, 27.1, 53.5), "QURIOUS(24)": (57.4, 29.3, 55.4)},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", choices=PUBLISHED)
    parser.add_argument("--data", required=True, help="the task's")
    parser.add_argument("--forums", help="community QA, for the rows that are pretrained on questions")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="default: all of the table's")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the paper's steps and warm-up")


def run(args: argparse.Namespace) -> str:
    published = PUBLISHED[args.task]
    names = args.rows or list(published)
    for name in names:
        if name not in published:
            raise unknown("row", name, published)
        if ROWS[name].pretrained and not args.forums:
            raise UserError(f"{name} is pretrained on questions; name community QA with --forums")
    scaled = [f"TRAIN_STEPS={max(round(200_000 * args.scale), 1)}", f"WARMUP_STEPS={round(40_000 * args.scale)}"]
    settings, table = [*scaled * (args.scale != 1), *args.set], []
    for name in names:
        row, start = ROWS[name], []
        files, folder = [f"experiments/{row.model}.gin"], args.out / row.model
        if row.pretrained:
            folder = stages.train(folder, ["tasks/community_qa.gin", *files], [f"DATA={args.forums}", *settings])
            start = [f"INITIAL_CHECKPOINT_PATH={folder}"]
        if row.tuned:
            tuning = [f"DATA={args.data}", *start, *settings]
            folder = stages.train(Path(f"{folder}-{args.task}"), [f"tasks/{args.task}.gin", *files], tuning)
        values = stages.score(
            args.task, stages.predictions(folder, args.task, "--data", args.data), meteor=False
        ).values
        table.append(
            [name, " / ".join(f"{values[key]:.2f}" for key in KEYS[args.task]), " / ".join(map(str, published[name]))]
        )
    return stages.markdown([f"{args.task}: {' / '.join(KEYS[args.task])}", "Ours", "Published"], table)
