"""Measures Qurious and its best peer in turn, in one run, on the same work.

    python tools/bench.py train --data dumps/
    python tools/bench.py decode runs/squad
    python tools/bench.py prepare --data dumps/

The last line is JSON with `ours`, `peer` and `ratio`. Run it on an idle machine.
"""

import argparse
import json
import sys

from benchmarks import decode, prepare, train
from qurious.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for name, module in {"train": train, "decode": decode, "prepare": prepare}.items():
        command = commands.add_parser(name, help=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args()
    try:
        print(json.dumps(args.run(args)))
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
