"""`qurious eval`: decodes a split with each run, and prints one table."""

import argparse
import itertools
import json

from qurious import storage
from qurious.cli import flags
from qurious.corpora.records import SPLITS
from qurious.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run, one of its checkpoint_N, or an exported folder")
    parser.add_argument("--task", help="default: the run's own")
    parser.add_argument("--data", metavar="PATH", action="append", help="default: the first run's own; repeats")
    parser.add_argument("--tfds_data_dir", metavar="DIR", help="read the task from prepared TFDS data")
    parser.add_argument(
        "--module", metavar="FILE", action="append", default=[], help="registers a seqio task; default: the run's own"
    )
    parser.add_argument(
        "--split", type=flags.split, choices=(*SPLITS, "heldout"), help="default: test, or validation if there is none"
    )
    parser.add_argument("--every", type=flags.positive, default=1, metavar="N", help="score every Nth example")
    parser.add_argument("--pooled", action="store_true", help="pool the references of examples with the same passage")
    flags.add_meteor(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each run")
    flags.add_columns(parser)
    flags.add_search(parser)
    flags.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    if args.column and not args.data:
        raise UserError("--column names the columns of --data; give that too")
    flags.start(args)
    from qurious.evaluation.comparison import table
    from qurious.evaluation.evaluate import Request, evaluate

    data = {}
    if args.data or args.tfds_data_dir:
        tfds = args.tfds_data_dir and str(storage.path(args.tfds_data_dir))
        data = {"paths": args.data, "tfds_data_dir": tfds, "columns": dict(args.column) or None}
    request = Request(
        args.task, data, args.split, args.every, args.pooled, args.meteor, flags.search(args), args.module
    )
    tables = [list(rows) for _, rows in itertools.groupby(evaluate(args.runs, request), lambda row: row["task"])]
    for number, rows in enumerate(tables):
        if args.json:
            print("\n".join(json.dumps(row) for row in rows[: len(args.runs)]))
        else:
            title = f"{rows[0]['task']}, {rows[0]['split']}\n" if len(tables) > 1 else ""
            print("\n" * (number > 0) + title + table(rows))
