"""Streams the records of JSON Lines and of JSON documents, each with the line that it starts on."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from qurious.corpora.records import Row
from qurious.corpora.streams import MAX_RECORD_CHARACTERS, PathLike, label, lines, open_text, too_long
from qurious.errors import UserError

_CHUNK = 1 << 20
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()
# SQuAD's wrapper: {"data": [{...}, ...]}, perhaps with a version before the list.
_WRAPPER = re.compile(r'\s*\{(?:\s*"version"\s*:[^,]*,)?\s*"data"\s*:\s*(?=\[\s*[{\]])')


def json_lines(path: PathLike) -> Iterator[Row]:
    name = label(path)
    for number, line in enumerate(lines(path), 1):
        if line.strip():
            place = f"{name}:{number}"
            try:
                value = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _broken(place, error, "each line must hold one JSON object") from None
            yield _row(place, value)


def json_document(path: PathLike) -> Iterator[Row]:
    """Reads a list of objects, such a list under "data", or objects one after another."""
    with open_text(path) as file:
        cursor = _Cursor(file, str(path))
        if cursor.peek() and (wrapper := _WRAPPER.match(cursor.text, cursor.at)):
            cursor.move(wrapper.end())
            yield from cursor.items()
            while cursor.take(",}") == ",":
                cursor.value(), cursor.take(":"), cursor.value()
        while character := cursor.peek():
            if character == "[":
                yield from cursor.items()
            else:
                yield _row(cursor.place, cursor.value())


class _Cursor:
    """Walks a document one value at a time. Streaming JSON libraries cannot say which line they are on."""

    def __init__(self, file: IO[str], name: str) -> None:
        self.file, self.name = file, name
        self.text, self.at, self.line = "", 0, 1

    @property
    def place(self) -> str:
        return f"{self.name}:{self.line}"

    def move(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def read_more(self) -> bool:
        held = len(self.text) - self.at
        if held > MAX_RECORD_CHARACTERS:
            raise too_long(self.place)
        if more := self.file.read(max(_CHUNK, held)):  # Doubling keeps the retries linear in all.
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            self.move(len(self.text))
            if not self.read_more():
                return ""
        self.move(found.start())
        return found[0]

    def take(self, allowed: str) -> str:
        character = self.peek()
        if not character or character not in allowed:
            expected = " or ".join(map(repr, allowed))
            raise UserError(f"{self.place}: broken JSON (expected {expected}); mend the file or fetch it again")
        self.at += 1
        return character

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except (ValueError, RecursionError) as error:
                if isinstance(error, json.JSONDecodeError):
                    cut_short = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                    if cut_short and self.read_more():
                        continue
                    self.move(error.pos)
                raise _broken(self.place, error, "mend the file or fetch it again") from None
            self.move(end)
            return value

    def items(self) -> Iterator[Row]:
        self.take("[")
        if self.peek() == "]":
            self.take("]")
            return
        number, previous = 0, ""
        while True:
            self.peek()
            number, place = number + 1, self.place
            yield _row(f"{place}, item {number}" if place == previous else place, self.value())
            previous = place
            if self.take(",]") == "]":
                return


def _broken(place: str, error: Exception, fix: str) -> UserError:
    cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
    return UserError(f"{place}: broken JSON ({cause}); {fix}")


def _row(place: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise UserError(f"{place}: a record must be a JSON object, {{...}}, not a {type(value).__name__}")
    return place, value
