"""`qurious score`: any system's output against references, one text a line."""

import argparse
import json
from pathlib import Path

from qurious.cli import flags
from qurious.console import say
from qurious.errors import UserError, unknown

# Aligning two texts takes time in the product of their lengths.
MAX_CHARACTERS = 50_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("protocol", metavar="PROTOCOL", help="xsum, squad, nq, firs or community_qa")
    parser.add_argument("predictions", metavar="PREDICTIONS", help="raw or tokenised text; - is standard input")
    parser.add_argument("references", metavar="REFERENCES", help="one for each prediction, in the same order")
    parser.add_argument(
        "--sources", metavar="FILE", help="pool the references of equal lines of FILE, as Du et al. (2017) do"
    )
    flags.add_meteor(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from qurious.evaluation.comparison import compare, table
    from qurious.evaluation.protocols import PROTOCOLS

    if args.protocol not in PROTOCOLS:
        raise unknown("protocol", args.protocol, PROTOCOLS)
    references = _texts(args.references)
    predictions = _texts(args.predictions)
    sources = _texts(args.sources) if args.sources else references
    for path, texts in [(args.predictions, predictions), (args.sources, sources)]:
        if len(texts) != len(references):
            raise UserError(
                f"{path} has {len(texts):,} lines and {args.references} has {len(references):,}; "
                "they must match line for line, and an empty line counts"
            )
    kept = []
    for number, (prediction, reference) in enumerate(zip(predictions, references, strict=True)):
        if reference.strip():
            kept.append(number)
        elif prediction.strip():
            raise UserError(f"{args.references}:{number + 1}: the reference is empty; fill it in")
    if not kept:
        raise UserError(f"{args.references}: there are no references in it")
    if blank := len(references) - len(kept):
        say(f"Skipped {blank:,} lines that are empty in both files.")
    scores = PROTOCOLS[args.protocol].score(
        [predictions[number] for number in kept],
        [references[number] for number in kept],
        sources=[sources[number] for number in kept] if args.sources else None,
        meteor=args.meteor,
    )
    rows = compare({Path(args.predictions).name: scores})
    print(json.dumps(rows[0]) if args.json else table(rows))


def _texts(path: str) -> list[str]:
    from qurious.corpora import streams, tables

    if (ending := streams.suffix(path)) in tables.SUFFIXES:
        raise UserError(f"{path}: a {ending} file holds records; save the texts alone, one a line, as .txt")
    texts = list(tables.lines(path))
    for number, text in enumerate(texts, 1):
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{path}:{number}: over the limit of {MAX_CHARACTERS:,} characters; one text a line")
    return texts
