"""Yahoo! Answers. It has no scores, so a question's best answer stands for a positive rating."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from qurious.corpora.delimited import HEADER_LINES, cells
from qurious.corpora.markup import XmlStream, file_chunks, single_spaced
from qurious.corpora.records import Unusable, checked
from qurious.corpora.streams import lines
from qurious.corpora.tables import rows
from qurious.errors import UserError
from qurious.specs import SCHEMAS

_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,8};")
_TOPIC_ROW = re.compile(r'"?(?:[1-9]|10)"?([,;\t])')


def clean(text: str) -> str:
    """Posts are plain text but for line breaks and entities: any other tag is something the author typed."""
    return single_spaced(_ENTITY.sub(lambda entity: html.unescape(entity[0]), _BREAK.sub(" ", text)))


def webscope_pairs(path: Path, tally: Counter[str]) -> Iterator[tuple[str, str]]:
    stream = XmlStream(str(path))
    document: dict[str, str] = {}
    text: list[str] = []

    def start(tag: str, _: dict[str, str]) -> None:
        if tag in ("subject", "bestanswer"):
            text.clear()
        text.append(" ")

    def end(tag: str) -> None:
        if tag in ("subject", "bestanswer"):
            document[tag] = clean("".join(text))
        elif tag == "document":
            stream.found.append((document.pop("subject", ""), document.pop("bestanswer", "")))
            text.clear()

    stream.parser.StartElementHandler, stream.parser.EndElementHandler = start, end
    stream.parser.CharacterDataHandler = text.append
    return stream.parse(file_chunks(path))


def topics_layout(path: Path) -> tuple[int, str] | None:
    """The first row's index and the separator, if this is the topics CSV: class, title, content, answer."""
    for index, line in enumerate(itertools.islice(lines(path), HEADER_LINES)):
        if start := _TOPIC_ROW.match(line):
            _, row = next(cells(itertools.islice(lines(path), index, None), start[1], str(path), index + 1))
            return (index, start[1]) if len(row) >= 4 and not any(row[4:]) else None
        if len(re.findall(r"[^,;\t]+", line.replace('"', ""))) >= 4:
            return None  # That is no title but a header, or a row of something else.
    return None


def topics_pairs(path: Path, tally: Counter[str]) -> Iterator[tuple[str, str]]:
    index, separator = topics_layout(path) or (0, ",")
    for number, row in cells(itertools.islice(lines(path), index, None), separator, str(path), index + 1):
        if len(row) < 4 or any(row[4:]):
            raise UserError(f"{path}:{number}: {len(row)} cells, not 4 (class, title, content, best answer)")
        yield _unescaped(row[1]), _unescaped(row[3])


def table_pairs(path: Path, tally: Counter[str]) -> Iterator[tuple[str, str]]:
    """nfL6, and the topics corpus under Hugging Face's column names."""
    names = {"question": "question_title", "answer": "best_answer"}
    for place, row in rows(path, [*names, *names.values()]):
        topics = {field: row[column] for field, column in names.items() if column in row}
        try:
            record = checked(SCHEMAS["community_qa"], row | topics, place, need_target=True)
        except Unusable as empty:
            tally[empty.reason] += 1
            continue
        tidy = _unescaped if topics else clean
        yield tidy(record["question"]), tidy(record["answer"])


def _unescaped(cell: str) -> str:
    return clean(cell.replace("\\n", " "))
