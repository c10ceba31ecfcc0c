"""`qurious read`: prints a task's records as JSON Lines, and says what was dropped."""

import argparse
from collections import Counter

from qurious.cli import flags
from qurious.console import say
from qurious.corpora.records import SPLITS, as_json
from qurious.errors import UserError
from qurious.specs import SCHEMAS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=f"one of {', '.join(SCHEMAS)}")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, a folder or a glob")
    parser.add_argument("--split", type=flags.split, choices=SPLITS, help="print this split alone (default: all)")
    parser.add_argument(
        "--language", default="en", help="for community_qa, the language code to keep, or 'any' (default: en)"
    )
    flags.add_columns(parser)


def run(args: argparse.Namespace) -> None:
    from qurious.corpora.reading import read

    dropped: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    language = None if args.language == "any" else args.language
    for example in read(args.task, args.paths, language=language, columns=dict(args.column), tally=dropped):
        sizes[example.split] += 1
        if args.split in (None, example.split):
            print(as_json(example.record))

    say("Read " + (", ".join(f"{sizes[split]:,} {split}" for split in SPLITS if sizes[split]) or "nothing"))
    for reason, count in dropped.most_common():
        say(f"Dropped {count:,}: {reason}")
    if not sizes and not dropped:
        raise UserError(f"{', '.join(args.paths)}: holds no records")
    if args.split and not sizes[args.split]:
        raise UserError(f"{', '.join(args.paths)}: the {args.split} split is empty; choose another --split")
