"""`qurious judge`: makes a Best-Worst Scaling study, and scores its judgements."""

import argparse
import json
import random
import re
from pathlib import Path

from qurious.cli import flags
from qurious.console import say
from qurious.errors import UserError

SHOWN_JUNK = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    make = flags.add_action(actions, "make", "Draw blinded pairs, as a CSV for Mechanical Turk and a local page")
    add = make.add_argument
    add("systems", nargs="+", metavar="[NAME=]PATH", help="an evaluated run, or a file that `infer` wrote")
    add("--out", type=Path, default="study", metavar="DIR", help="a new folder (default: %(default)s)")
    add("--items", type=flags.positive, default=30, metavar="N", help="examples to draw (default: %(default)s)")
    add("--judges", type=flags.positive, default=3, metavar="N", help="for each comparison (default: %(default)s)")
    add(
        "--criterion",
        type=_criterion,
        action="append",
        metavar="NAME=QUESTION",
        help="ask this in place of the task's own questions; repeats",
    )
    add("--no-reference", action="store_true", help="leave the reference out of the systems")
    add("--task", help="default: the first system's")
    add("--split", help="default: the one that the first run was last evaluated on")
    add("--seed", type=int, default=0, help="default: %(default)s")

    score = flags.add_action(actions, "score", "Score judgements from -1 to 1, with ANOVA and Tukey's HSD")
    add = score.add_argument
    add("files", nargs="+", metavar="FILE", help="a table of item, system_a, system_b, best, worker, criterion")
    add("--key", metavar="FILE", help="the study's key.json (default: the one beside the judgements)")
    flags.add_columns(score)
    add("--json", action="store_true", help="print one JSON object")


def _criterion(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(\w[\w -]*)=(.*\S.*)", text)):
        raise argparse.ArgumentTypeError(f"expected the like of 'brevity=Which is shorter?', not {text!r}")
    return match[1].strip(), match[2].strip()


def run(args: argparse.Namespace) -> None:
    {"make": _make, "score": _score}[args.action](args)


def _make(args: argparse.Namespace) -> None:
    from qurious.evaluation import study
    from qurious.evaluation.outputs import short_names

    if args.out.exists() and (not args.out.is_dir() or any(args.out.iterdir())):
        raise UserError(f"{args.out} is in use, and a study's key must not be lost; choose another --out")
    # A sweep's folder may be called `rate=0.1`.
    named = [re.fullmatch(r"([^=/]+)=(.+)", word) if not Path(word).exists() else None for word in args.systems]
    paths = [match[2] if match else word for match, word in zip(named, args.systems, strict=True)]
    names = [match[1] if match else name for match, name in zip(named, short_names(paths), strict=True)]
    if len(set(names)) < len(names):
        raise UserError(f"two systems share a name among {', '.join(names)}; tell them apart with NAME=PATH")
    task, systems = study.read_systems(dict(zip(names, paths, strict=True)), args.task, args.split)
    if not (criteria := dict(args.criterion or study.CRITERIA.get(task, {}))):
        raise UserError(f"the task {task!r} has no questions of its own; give --criterion NAME=QUESTION")
    chance = random.Random(args.seed)
    drawn = study.draw(systems, args.items, not args.no_reference, chance)
    count = study.write(args.out.resolve(), drawn, criteria, args.judges, chance)
    print(
        f"{len(drawn):,} items, {len(drawn[0][1])} systems, {count:,} comparisons, in {args.out}:\n"
        f"  judge.html         send it to {args.judges} colleagues, or\n"
        f"  pairs.csv          upload it to Mechanical Turk, with {args.judges} assignments a task, under\n"
        "  mturk-layout.html  the project's layout\n"
        "  key.json           keep it from the judges; `qurious judge score` needs it"
    )


def _score(args: argparse.Namespace) -> None:
    from qurious.evaluation import best_worst, judgements

    found, notes = judgements.read(list(dict.fromkeys(args.files)), dict(args.column), args.key)
    if junk := notes["junk"]:
        say(f"{len(junk):,} junk answers are not A, B or tie; they count as appearances that favour neither:")
        for answer in junk[:SHOWN_JUNK]:
            say(f"  {answer['place']}: {answer['answer'][:80]!r}")
    for reason, count in notes["dropped"].items():
        say(f"Dropped {count:,} rows: {reason}.")
    for spelling, name in notes["respelt"].items():
        say(f"Read {spelling!r} as {name!r}.")
    if notes["repeats"]:
        say(f"{notes['repeats']:,} rows repeat a worker's comparison within one file; all are counted.")
    if notes["lacking"]:
        say(f"{notes['lacking']:,} comparisons have had fewer judges than planned.")
    results = best_worst.analyse(found)
    print(json.dumps(results | notes) if args.json else best_worst.summary(results))
