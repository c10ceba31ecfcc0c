"""`qurious export`: a run as a folder that transformers loads."""

import argparse
from pathlib import Path

from qurious.console import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run, or one of its checkpoint_N")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    from qurious.runs import export, origins

    origin = origins.trained(args.model)
    export.export(origin, args.folder.absolute())
    say(f"Wrote {origin.name} to {args.folder}.")
