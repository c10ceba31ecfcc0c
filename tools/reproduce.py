"""Runs the stages of one of the papers' experiments in order, and prints our scores beside theirs.

    python tools/reproduce.py fiqg --data firs/ --glove glove.840B.300d.zip --out runs/fiqg
    python tools/reproduce.py table xsum --data xsum/ --forums dumps/ --out runs/table1

The same command again resumes, and skips what is done.
"""

import argparse
import sys
from pathlib import Path

from experiments import efficiency, fiqg, tables
from qurious.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for name, module in {"fiqg": fiqg, "table": tables, "efficiency": efficiency}.items():
        command = commands.add_parser(name, help=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--out", type=Path, required=True, help="the folder for its runs")
        command.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="gin for every run")
        command.set_defaults(run=module.run)
    args = parser.parse_args()
    try:
        print(args.run(args))
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
