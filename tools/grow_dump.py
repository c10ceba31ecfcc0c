"""Grows real Stack Exchange dumps into one Posts.xml with any number of distinct pairs, for benchmarks.

    python tools/grow_dump.py dumps/ grown/ --pairs 2000000

The real threads are written over and over with fresh ids, so lengths, markup, scores, languages and
the order of rows stay as they were. Each copy's titles and answers end in its number, which makes
every pair distinct.
"""

import argparse
import itertools
from pathlib import Path
from xml.sax.saxutils import quoteattr

from qurious.corpora.files import find
from qurious.corpora.formats import community_format
from qurious.corpora.language import language_filter
from qurious.corpora.markup import plain_text, single_spaced
from qurious.corpora.stackexchange import ANSWER, QUESTION, posts
from qurious.corpora.streams import PathLike
from qurious.errors import UserError
from qurious.storage import atomic

Post = dict[str, str]


def grow(source_folder: PathLike, out_folder: PathLike, pairs: int) -> Path:
    """Writes out_folder/Posts.xml, of which the default filters keep exactly `pairs` pairs."""
    destination = Path(out_folder, "Posts.xml")
    dumps = [path for path in find("community_qa", source_folder) if community_format(path) == "stackexchange"]
    if destination.resolve() in map(Path.resolve, dumps):
        raise UserError(f"{destination} is one of the sources; choose a folder outside {source_folder}")
    sites = [[post for _, post in posts(path)] for path in dumps]
    templates = [_templates(site) for site in sites]
    if not any(kept for site in templates for *_, kept in site):
        raise UserError(f"{source_folder}: no Stack Exchange pairs to grow")

    with atomic(destination) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<posts>\n')
        written = offset = 0
        for copy, site in enumerate(itertools.cycle(templates), 1):
            for identity, parent, pieces, kept in site:
                if kept and written == pairs:
                    continue  # The site's other rows still follow: an answer may await its question.
                joined = f' ParentId="{offset + parent}"' if parent else ""
                file.write(f'  <row Id="{offset + identity}"{joined} {str(copy).join(pieces)} />\n')
                written += kept
            offset += max((max(identity, parent) for identity, parent, *_ in site), default=0)
            if written >= pairs:
                break
        file.write("</posts>\n")
    return destination


def _templates(site: list[Post]) -> list[tuple[int, int, list[str], bool]]:
    """Each row's id, parent, other attributes cut where the copy's number goes, and whether it is kept."""
    in_english = language_filter("en")
    titles = {post["Id"]: single_spaced(post.get("Title", "")) for post in site if post["PostTypeId"] == QUESTION}
    seen: set[tuple[str, str]] = set()
    templates = []
    for post in site:
        attributes = {name: value for name, value in post.items() if name not in ("Id", "ParentId")}
        kept = False
        if titles.get(post["Id"]):
            attributes["Title"] += " \0"
        elif post["PostTypeId"] == ANSWER and (answer := plain_text(post.get("Body", ""))):
            attributes["Body"] += " \0"
            question = titles.get(post["ParentId"], "")
            pair = question.lower(), answer.lower()
            if question and int(post["Score"]) >= 1 and pair not in seen:
                seen.add(pair)
                kept = in_english(f"{question} 1", f"{answer} 1")
        text = " ".join(f"{name}={quoteattr(value, {chr(34): '&quot;'})}" for name, value in attributes.items())
        templates.append((int(post["Id"]), int(post.get("ParentId", 0)), text.split("\0"), kept))
    return templates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source_folder", help="real dumps")
    parser.add_argument("out_folder", help="where to write Posts.xml")
    parser.add_argument("--pairs", type=int, default=2_000_000, help="default: 2000000")
    args = parser.parse_args()
    try:
        print(grow(args.source_folder, args.out_folder, args.pairs))
    except UserError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
