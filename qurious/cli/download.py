"""`qurious download`: fetches a public corpus, shows its terms, and prints the path of each file."""

import argparse
from pathlib import Path

from qurious.console import say
from qurious.corpora.catalogue import CORPORA, file_names
from qurious.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    editions = "; ".join(f"{name}: {', '.join(c.editions)}" for name, c in CORPORA.items() if len(c.editions) > 1)
    parser.add_argument("corpus", metavar="CORPUS", help=f"one of {', '.join(CORPORA)}")
    parser.add_argument(
        "choices",
        metavar="NAME",
        nargs="*",
        help=f"Stack Exchange sites, or an edition, by default the first ({editions})",
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="the folder for the files (default: data/CORPUS)")
    parser.add_argument("--mirror", metavar="URL", help="fetch URL/FILE in place of the publisher's copy")
    parser.add_argument("--list", action="store_true", help="print the terms and addresses, and fetch nothing")


def run(args: argparse.Namespace) -> None:
    from qurious.corpora.download import fetch

    names = file_names(args.corpus, args.choices)
    corpus = CORPORA[args.corpus]
    base = (args.mirror or corpus.base).rstrip("/")
    if not base.startswith(("http://", "https://")):
        raise UserError(f"--mirror {base}: the address must start with https:// or http://")
    folder = (args.out or Path("data", args.corpus)).expanduser()
    if args.corpus == "squad" and not args.list:
        # 2.0 repeats the questions of 1.1, and training reads every file of a folder.
        for other in sorted({name for files in corpus.editions.values() for name in files} - set(names)):
            if (folder / other).exists():
                raise UserError(f"{folder} holds {other}, of another edition; choose another folder with --out")

    say(f"{corpus.credit}\nTerms: {corpus.terms}")
    for name in names:
        if args.list:
            print(f"{base}/{name}")
            continue
        if (folder / name).exists():
            say(f"{name} is already there; delete it to fetch it again")
        else:
            fetch(f"{base}/{name}", folder / name)
        print(folder / name)
