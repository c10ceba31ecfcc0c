"""XSum as its authors release it: one .summary file for each article, and a list of each split's ids."""

import re
from collections.abc import Iterable
from pathlib import Path

from qurious.corpora.json_rows import json_document
from qurious.corpora.records import SPLITS, Row
from qurious.corpora.streams import lines
from qurious.errors import UserError

SPLIT_LIST = "XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json"
_SECTION = re.compile(r"\[(?:SN|XSUM)\]([A-Z-]+)\[(?:SN|XSUM)\]")


def is_split_list(path: Path) -> bool:
    return path.name.lower().startswith("xsum-training-dev-test-split")


def split_lists_near(articles: Iterable[Path]) -> list[Path]:
    """The split list in the articles' folder or the one above it, where the authors keep it."""
    folders = {folder for parent in {path.parent for path in articles} for folder in (parent, parent / "..")}
    found = {path.resolve() for folder in folders for path in folder.glob("[Xx][Ss]*.json")}
    return sorted(filter(is_split_list, found))


def official_splits(path: Path) -> dict[str, str]:
    """Maps each article's id to its split."""
    place, lists = next(json_document(path), (str(path), {}))
    if not all(isinstance(lists.get(split), list) for split in SPLITS):
        raise UserError(f"{place}: the split list needs lists of ids under {', '.join(SPLITS)}")
    return {str(identity): split for split in SPLITS for identity in lists[split]}


def article(path: Path) -> Row:
    sections: dict[str, list[str]] = {}
    section: list[str] = []
    for line in map(str.strip, lines(path)):
        if heading := _SECTION.fullmatch(line):
            section = sections.setdefault(heading[1], [])
        elif line:
            section.append(line)
    summary = sections.get("FIRST-SENTENCE", sections.get("INTRODUCTION"))
    if summary is None or "RESTBODY" not in sections:
        raise UserError(f"{path}: needs the sections [SN]FIRST-SENTENCE[SN] and [SN]RESTBODY[SN]")
    identity = path.name.partition(".")[0]
    return str(path), {"id": identity, "document": "\n".join(sections["RESTBODY"]), "summary": " ".join(summary)}
