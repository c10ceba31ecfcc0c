"""Tells which reader a file needs, and turns the rows of a task's files into checked records."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from qurious.corpora import firs, nq, squad, xsum, yahoo, zhidao
from qurious.corpora.markup import is_html, plain_text, root_tag
from qurious.corpora.records import Row, Unusable, checked
from qurious.corpora.streams import PathLike, suffix
from qurious.corpora.tables import rows
from qurious.errors import UserError
from qurious.specs.base import Record, Schema

TABLE = "table"
_XML_ROOTS = {"posts": "stackexchange", "ystfeed": "webscope"}

# A row of a corpus's own format, known by a key that it alone has, unfolds into any number of records.
_NATIVE: dict[str, tuple[str, tuple[str, ...], Callable[[str, Record], Iterator[Row]]]] = {
    "paragraphs": ("SQuAD", ("squad", "nq"), squad.questions),
    "question_text": ("Natural Questions", ("squad", "nq"), nq.questions),
    "rfpairs": ("FIRS", ("firs",), firs.rewrites),
    "base_question": ("FIRS", ("firs",), firs.processed),
}


def community_format(path: Path) -> str | None:
    """The format of a community-QA file; None for other XML, such as a dump's Users.xml."""
    ending = suffix(path)
    if ending == ".7z":
        return "stackexchange"
    if ending == ".xml":
        return _XML_ROOTS.get(root_tag(path))
    try:
        _, first = next(rows(path, ["answer", "question_title", "best_answer", *zhidao.COLUMNS]), ("", {}))
    except UserError:
        # No header that we know. If it is not Yahoo's either, reading it will say what is wrong.
        return "yahoo_topics" if ending in (".csv", ".tsv") and yahoo.topics_layout(path) else TABLE
    if {"reply", "is_best"} <= first.keys():
        return "zhidao"
    if "nbestanswers" in first or {"question_title", "best_answer"} <= first.keys():
        return "yahoo_table"
    return TABLE


def records(
    task: str, schema: Schema, path: PathLike, columns: Mapping[str, str] | None, tally: Counter[str] | None
) -> Iterator[Record]:
    """With a `tally`, records need their target and unusable ones are counted; without, they are errors."""
    if suffix(path) == ".summary":
        entries: Iterator[Row] = iter([xsum.article(Path(path))])
    else:
        entries = rows(path, [*schema.fields, *(["answers"] if "context" in schema.fields else [])], columns)
    yield from from_rows(task, schema, entries, tally)


def from_rows(task: str, schema: Schema, entries: Iterator[Row], tally: Counter[str] | None) -> Iterator[Record]:
    def skip(error: Unusable) -> None:
        # The large corpora have blanks. FIRS-style data is small and made by hand, so a blank is a slip.
        if tally is None or task == "firs":
            raise error
        tally[error.reason] += 1

    for entry in entries:
        try:
            unfolded = _unfolded(task, schema, *entry)
        except Unusable as error:
            skip(error)
            continue
        for place, row in unfolded:
            try:
                yield checked(schema, row, place, need_target=tally is not None)
            except Unusable as error:
                skip(error)


def _unfolded(task: str, schema: Schema, place: str, row: Record) -> list[Row]:
    for key, (corpus, tasks, unfold) in _NATIVE.items():
        if key in row and (key == "rfpairs" or not all(field in row for field in schema.inputs)):
            if task not in tasks:
                raise UserError(f"{place}: this looks like {corpus}, which is not data for the task {task}")
            try:
                return list(unfold(place, row))
            except (LookupError, TypeError, AttributeError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise UserError(f"{place}: not a well-formed {corpus} entry ({cause}); mend it") from None
    if task == "community_qa" and is_html(row.get("answer")):
        return [(place, row | {"answer": plain_text(row["answer"])})]
    return [(place, row)]
