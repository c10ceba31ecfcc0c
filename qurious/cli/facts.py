"""`qurious facts`: from questions to entities, descriptions, facts and a FIRS-style data set."""

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from qurious.cli import flags
from qurious.console import progress, say
from qurious.corpora.reading import read
from qurious.errors import UserError
from qurious.facts import analysis, files, rewrites
from qurious.facts.batches import in_parallel
from qurious.facts.candidates import candidates
from qurious.facts.descriptions import describe
from qurious.facts.extraction import with_facts
from qurious.facts.lookup import add_lookup_arguments, describer_from
from qurious.specs.base import Record

Step = Callable[[argparse.Namespace, Counter[str]], Iterator[Record]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", metavar="STEP", required=True)

    def add(name: str, summary: str, make: Step, holds: str) -> argparse.ArgumentParser:
        step = flags.add_action(steps, name, summary)
        step.add_argument("path", metavar="PATH", help=f"{holds}; - is JSON Lines on standard input")
        step.add_argument("--out", metavar="FILE", help="write here and not to standard output")
        flags.add_columns(step)
        step.set_defaults(make=make)
        return step

    questions = "a SQuAD file, or a table with question and optional answer and context"
    tagging = add("candidates", "Find the entities in questions and answers", _candidates, questions)
    add_lookup_arguments(add("describe", "Add each entity's description", _describe, questions), required=True)
    parsing = add("extract", "Cut descriptions into facts", _extract, "a table with description")
    for step in (tagging, parsing):
        step.add_argument(
            "--workers",
            type=flags.positive,
            default=min(os.cpu_count() or 1, 8),
            help="processes (default: %(default)s)",
        )
    mapping = add(
        "map",
        "Filter people's rewrites and give each its fact, as data for the firs task",
        _map,
        "a FIRS file, or a table with question, description, rewrite and optional answer and entity",
    )
    mapping.add_argument("--keep-all", action="store_true", help="skip the quality filters")
    summary = "Print a data set's size, the similarity of its rewrites, and the words that they add"
    analyze = flags.add_action(steps, "analyze", summary)
    analyze.add_argument("paths", metavar="PATH", nargs="+", help="firs data: a file, a folder or a glob")
    analyze.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    if args.step == "analyze":
        _analyze(args)
        return
    layout = _output_layout(args)
    outcomes: Counter[str] = Counter()
    written = 0

    def counted() -> Iterator[Record]:
        nonlocal written
        for record in progress(args.step.capitalize(), iterable=args.make(args, outcomes), unit=" records"):
            written += 1
            yield record

    (files.write_firs if layout == ".json" else files.write_lines)(counted(), args.out)
    say(f"Wrote {written:,} records")
    for reason, count in outcomes.most_common():
        say(f"Dropped {count:,}: {reason}")


def _output_layout(args: argparse.Namespace) -> str:
    if args.out is None:
        return ".jsonl"
    out = Path(args.out)
    allowed = (".jsonl", ".json") if args.step == "map" else (".jsonl",)
    if out.suffix.lower() not in allowed:
        raise UserError(f"{out}: the name of --out must end in {' or '.join(allowed)}")
    for source in filter(None, (args.path, getattr(args, "entities", None))):
        if out.resolve() == Path(source).resolve():
            raise UserError(f"{out}: this is also an input; give --out another name")
    return out.suffix.lower()


def _candidates(args: argparse.Namespace, outcomes: Counter[str]) -> Iterator[Record]:
    questions = files.read_questions(files.QUESTIONS, args.path, dict(args.column))
    for found in in_parallel(candidates, questions, args.workers):
        if not found:
            outcomes["no entity"] += 1
        yield from found


def _describe(args: argparse.Namespace, outcomes: Counter[str]) -> Iterator[Record]:
    questions = files.read_questions(files.QUESTIONS, args.path, dict(args.column))
    for described in describe(questions, describer_from(args), outcomes):
        yield from described


def _extract(args: argparse.Namespace, outcomes: Counter[str]) -> Iterator[Record]:
    records = files.read_questions(files.DESCRIPTIONS, args.path, dict(args.column))
    for record in in_parallel(with_facts, _having("description", records, outcomes), args.workers):
        if record["facts"]:
            yield record
        else:
            outcomes["no usable fact"] += 1


def _map(args: argparse.Namespace, outcomes: Counter[str]) -> Iterator[Record]:
    records = files.read_rewrites(args.path, dict(args.column))
    records = _having("description", _having("rewrite", records, outcomes), outcomes)
    return rewrites.mapped(records if args.keep_all else rewrites.filtered(records, outcomes), outcomes)


def _having(field: str, records: Iterable[Record], outcomes: Counter[str]) -> Iterator[Record]:
    for record in records:
        if record.get(field):
            yield record
        else:
            outcomes[f"no {field}"] += 1


def _analyze(args: argparse.Namespace) -> None:
    examples = read("firs", args.paths, tally=Counter())
    report = analysis.analyze((example.split, example.record) for example in examples)
    if not report["rewrites"]:
        raise UserError(f"{', '.join(args.paths)}: holds no rewrites")
    print(json.dumps(report) if args.json else analysis.tables(report))
