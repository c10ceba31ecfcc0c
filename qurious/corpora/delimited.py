"""CSV and TSV as spreadsheets save them: any of three separators, and a header below title rows."""

import csv
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from qurious.corpora.records import Row, canonical
from qurious.corpora.streams import MAX_RECORD_CHARACTERS, PathLike, lines, suffix
from qurious.errors import UserError

HEADER_LINES = 50


def cells(text: Iterable[str], separator: str, name: str, start: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, after the number of its first line."""
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    number, latest = start, ""

    def remembered() -> Iterator[str]:
        nonlocal latest
        for latest in text:
            yield latest + "\n"

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # Scripts write TSV with no quoting, so a cell may open with a quotation and then go on.
            if separator != "\t" or "expected after" not in str(error) or start + reader.line_num > number + 1:
                raise UserError(
                    f'{name}:{number}: broken quoting ({error}); a cell that starts with " must end with '
                    'one, and each " inside it is doubled'
                ) from None
            row = latest.split("\t")
        if any(map(str.strip, row)):
            yield number, row
        number = start + reader.line_num


def delimited_rows(path: PathLike, wanted: Collection[str]) -> Iterator[Row]:
    text = lines(path)
    head = list(itertools.islice(text, HEADER_LINES))
    if not any(map(str.strip, head)) and len(head) < HEADER_LINES:
        return
    index, separator, header = _header(head, {canonical(name) for name in wanted}, path)
    names = [canonical(name) for name in header if name]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{path}:{index + 1}: two columns are named {twice[0]!r}; rename one")
    width = max(column for column, name in enumerate(header, 1) if name)
    for number, row in cells(itertools.chain(head[index + 1 :], text), separator, str(path), index + 2):
        if any(map(str.strip, row[len(header) :])):
            raise UserError(
                f"{path}:{number}: {len(row)} cells under a header of {len(header)}; "
                f'put "quotes" around cells that hold {separator!r}'
            )
        if [cell.strip() for cell in row] != header:  # Files joined by `cat` repeat their header.
            row += [""] * (width - len(row))
            yield f"{path}:{number}", {name: cell for name, cell in zip(header, row, strict=False) if name}


def _header(head: list[str], wanted: set[str], path: PathLike) -> tuple[int, str, list[str]]:
    """The line index, separator and cells of the first row that names the most wanted columns."""
    separators = "\t,;" if suffix(path) == ".tsv" else ",;\t"
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    candidates = [
        (index, separator, [cell.strip() for cell in row])
        for index, line in enumerate(head)
        for separator in separators
        for row in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]

    def matches(candidate: tuple[int, str, list[str]]) -> int:
        return len(wanted.intersection(map(canonical, candidate[2])))

    best = max(candidates, key=matches)
    if not matches(best):
        widest = max(candidates, key=lambda each: sum(cell.isidentifier() for cell in map(canonical, each[2])))[2]
        raise UserError(
            f"{path}: no header row with any of the columns {', '.join(sorted(wanted))}. If it is "
            f"{', '.join(widest)[:200]!r}, rename its columns, or map them with --column FIELD=NAME (in gin, COLUMNS)"
        )
    return best
