"""`qurious infer`: text for a file of records, or for one record given as flags."""

import argparse
import sys
from pathlib import Path

from qurious.cli import flags
from qurious.console import say
from qurious.corpora.records import as_json, checked
from qurious.errors import UserError
from qurious.facts import lookup
from qurious.specs import SCHEMAS, TEXT_TO_TEXT
from qurious.specs.base import Record

_SCHEMAS = [*SCHEMAS.values(), TEXT_TO_TEXT.schema]
ENDINGS = (".jsonl", ".csv", ".tsv")
FIELDS = sorted({"description", *(field for schema in _SCHEMAS for field in (*schema.inputs, *schema.optional))})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run, one of its checkpoint_N, or an exported folder")
    parser.add_argument("file", metavar="FILE", nargs="?", help="records; the default is JSON Lines on standard input")
    parser.add_argument("--out", type=Path, metavar="F", help="JSON Lines, or .csv or .tsv; the same command resumes")
    parser.add_argument("--task", help="default: the run's own")
    parser.add_argument(
        "-n", "--n-best", type=flags.positive, metavar="N", help="how many distinct texts for each record"
    )
    one = parser.add_argument_group("one record, in place of FILE")
    for field in FIELDS:
        one.add_argument(*dict.fromkeys([f"--{field.replace('_', '-')}", f"--{field}"]), metavar="TEXT")
    flags.add_columns(parser)
    flags.add_search(parser)
    lookup.add_lookup_arguments(parser)
    flags.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    record = {field: value for field in FIELDS if (value := getattr(args, field)) is not None}
    if record and args.file:
        raise UserError(f"give either {args.file} or flags such as --{next(iter(record))}, not both")
    if not record and not args.file and sys.stdin.isatty():
        raise UserError("give a file of records, or one record as flags such as --context and --answer")
    if args.out and args.out.suffix.lower() not in ENDINGS:
        raise UserError(f"{args.out}: --out takes a file that ends in one of {', '.join(ENDINGS)}")
    flags.start(args)
    import qurious
    from qurious import hosts
    from qurious.corpora.reading import read_inputs
    from qurious.inference import batch, modes

    if not record and args.file in (None, "-") and hosts.count() > 1:
        raise UserError("several hosts cannot share standard input; name a file that all of them can read")
    generator = qurious.load(args.model, args.task)
    schema = modes.relaxed(generator)
    for field in record.keys() - set(schema.fields):
        raise UserError(
            f"the {generator.task} task has no --{field}; it reads --{' and --'.join(generator.schema.inputs)}"
        )
    if hosts.is_leader():
        say(f"Using {generator.origin.name}.")
    if record:
        source, records = "the command line", iter([checked(schema, record, "the command line", False)])
    else:
        source = args.file or "-"
        records = read_inputs(schema, generator.task, source, columns=dict(args.column))
    show = _for_a_reader if record and sys.stdout.isatty() else lambda line: print(as_json(line))
    looking_up = [args.entities, args.lookup, args.lookup_url, args.min_similarity]
    options, describer = flags.search(args), lookup.describer_from(args)
    batch.infer(generator, records, source, args.out or show, options, dict(args.column), describer, looking_up)


def _for_a_reader(line: Record) -> None:
    for text in [each["text"] for each in line.get("candidates", ())] or [line["prediction"]]:
        print(text)
    if detail := next((name for name in ("fact", "answer") if name in line), None):
        print(f"    {detail}: {line[detail]}")
