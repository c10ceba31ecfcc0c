"""`qurious report`: curves, scores and predictions of runs, on one page that works offline."""

import argparse

from qurious import storage
from qurious.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run directory")
    parser.add_argument("--out", default="report.html", metavar="FILE", help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    from qurious.evaluation.report import is_replaceable, page

    out = storage.path(args.out)
    if not is_replaceable(out):
        raise UserError(f"{args.out} exists and is not a report; choose another file with --out")
    # JSON can hold half a character, and UTF-8 cannot.
    storage.write(out, page(args.runs).encode(errors="replace"))
    print(args.out)
