"""Flags that several commands share."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qurious.settings import Given


def spell_out_overrides(argv: Sequence[str]) -> list[str]:
    """Argparse cannot declare `--gin.NAME=VALUE`, so each becomes `--gin NAME=VALUE`."""
    words, result = iter(argv), []
    for word in words:
        if word.startswith("--gin."):
            word = f"--gin={word.removeprefix('--gin.')}" + ("" if "=" in word else f"={next(words, '')}")
        result.append(word)
    return result


def add_action(actions: argparse._SubParsersAction, name: str, summary: str) -> argparse.ArgumentParser:
    return actions.add_parser(name, help=summary, description=f"{summary}.", allow_abbrev=False)


def add_gin(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "configuration", "--gin.NAME=VALUE sets a macro or a binding; strings need no quotes."
    )
    group.add_argument("--gin_file", action="append", default=[], metavar="FILE", help="repeats, and later files win")
    group.add_argument("--gin_bindings", action="append", default=[], metavar="STATEMENT", help="a line of gin")
    group.add_argument("--gin_search_paths", action="append", default=[], metavar="DIRS", help="comma-separated")
    group.add_argument("--gin", action="append", default=[], help=argparse.SUPPRESS)
    group.add_argument("--tfds_data_dir", metavar="DIR", help="read the task from prepared TFDS data")


def given(args: argparse.Namespace) -> "Given":
    from qurious.runs import ginfiles

    overrides = [*args.gin, *([f"TFDS_DATA_DIR={args.tfds_data_dir}"] if args.tfds_data_dir else [])]
    bindings = [*args.gin_bindings, *(ginfiles.binding(*override.partition("=")[::2]) for override in overrides)]
    return ginfiles.parse(
        args.gin_file, bindings, [path for paths in args.gin_search_paths for path in paths.split(",")]
    )


def add_hosts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Slurm and Cloud TPU need none of these.")
    group.add_argument("--coordinator_address", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--process_count", type=int, metavar="N")
    group.add_argument("--process_index", type=int, metavar="I")


def start(args: argparse.Namespace) -> None:
    """Readies this process for work on devices."""
    from qurious import hosts

    hosts.join(args.coordinator_address, args.process_count, args.process_index)


def add_search(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoding", "The defaults are the run's own.")
    group.add_argument("--beams", type=int, metavar="N", help="1 is greedy search")
    group.add_argument("--length-penalty", type=float, metavar="ALPHA", help="higher favours longer texts")
    group.add_argument("--min-length", type=int, metavar="TOKENS")
    group.add_argument("--max-length", type=int, metavar="TOKENS")
    group.add_argument("--no-repeat-ngram", type=int, metavar="N", help="no N tokens in a row come twice")
    group.add_argument("--top-k", type=int, metavar="K", help="sample from the K likeliest tokens")
    group.add_argument("--top-p", type=float, metavar="P", help="sample from the likeliest tokens that sum to P")
    group.add_argument("--temperature", type=float, metavar="T", help="sample at this temperature")
    group.add_argument("--seed", type=int, help="for sampling")


def search(args: argparse.Namespace) -> dict[str, Any]:
    from qurious.decoding.options import Search

    values = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(Search)}
    return {name: value for name, value in values.items() if value is not None}


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        metavar="FIELD=NAME",
        type=_field_and_column,
        action="append",
        default=[],
        help="take FIELD from the column NAME; repeats",
    )


def _field_and_column(text: str) -> tuple[str, str]:
    field, _, column = text.partition("=")
    if not field or not column:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=NAME, as in question=title")
    return field, column


def add_meteor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--meteor", action=argparse.BooleanOptionalAction, help="default: if its extra and Java are installed"
    )


def split(name: str) -> str:
    return "validation" if name == "dev" else name


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
