"""Baidu Zhidao's CSV export: title, question (the longer description), reply, is_best."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from qurious.corpora.markup import single_spaced
from qurious.corpora.tables import rows
from qurious.errors import UserError

COLUMNS = ("title", "question", "reply", "is_best")
_IS_BEST = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


def pairs(path: Path, tally: Counter[str]) -> Iterator[tuple[str, str]]:
    for place, row in rows(path, COLUMNS):
        title, question, reply, is_best = (single_spaced(str(row.get(name) or "")) for name in COLUMNS)
        if is_best.lower() not in _IS_BEST:
            raise UserError(f"{place}: 'is_best' must be 0 or 1, not {is_best!r}")
        if _IS_BEST[is_best.lower()]:
            yield title or question, reply
        else:
            tally["not the best answer"] += 1
