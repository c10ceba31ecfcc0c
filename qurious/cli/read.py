"""`qurious read`: prints a task's records as JSON Lines, and says what was dropped."""

import argparse
import json
import sys
from collections import Counter

from qurious.console import say
from qurious.corpora.records import SCHEMAS, SPLITS
from qurious.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=f"one of {', '.join(SCHEMAS)}")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, a folder or a glob")
    parser.add_argument(
        "--split",
        type=lambda name: "validation" if name == "dev" else name,
        choices=SPLITS,
        help="print this split alone (default: all)",
    )
    parser.add_argument(
        "--language", default="en", help="for community_qa, the language code to keep, or 'any' (default: en)"
    )
    add_column_argument(parser)


def add_column_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        metavar="FIELD=NAME",
        type=field_and_column,
        action="append",
        default=[],
        help="take FIELD from the column NAME; repeats",
    )


def field_and_column(text: str) -> tuple[str, str]:
    field, _, column = text.partition("=")
    if not field or not column:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=NAME, as in question=title")
    return field, column


def run(args: argparse.Namespace) -> None:
    from qurious.corpora.reading import read

    dropped: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    language = None if args.language == "any" else args.language
    utf8 = (sys.stdout.encoding or "utf-8").lower() == "utf-8"
    for example in read(args.task, args.paths, language=language, columns=dict(args.column), tally=dropped):
        sizes[example.split] += 1
        if args.split in (None, example.split):
            line = json.dumps(example.record, ensure_ascii=False)
            # Some tools take characters such as U+2028 for the end of a line.
            print(line if utf8 and line.isprintable() else json.dumps(example.record))

    say("Read " + (", ".join(f"{sizes[split]:,} {split}" for split in SPLITS if sizes[split]) or "nothing"))
    for reason, count in dropped.most_common():
        say(f"Dropped {count:,}: {reason}")
    if not sizes and not dropped:
        raise UserError(f"{', '.join(args.paths)}: holds no records")
    if args.split and not sizes[args.split]:
        raise UserError(f"{', '.join(args.paths)}: the {args.split} split is empty; choose another --split")
