"""Streams XML without expanding entities, and turns a post's HTML into plain text."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn
from xml.parsers import expat

from qurious.corpora.streams import PathLike, open_bytes
from qurious.errors import UserError

CHUNK_BYTES = 1 << 18
MAX_ELEMENT_BYTES = 4_000_000

_BLOCKS = "p|br|li|ul|ol|dl|dt|dd|pre|blockquote|div|hr|h[1-6]|table|tr|td|th|img"
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCKS})\b[^<>]*>", re.IGNORECASE | re.ASCII)
_TAG = re.compile(r"<(?:/?[a-zA-Z]|!--)[^<>]*>")
_WHOLLY_HTML = re.compile(rf"\s*<(?:{_BLOCKS}|aside)\b[^<>]*>.*>\s*", re.IGNORECASE | re.ASCII | re.DOTALL)
_CONTROL = re.compile(rb"&#x(?:0?[0-8BCEFbcef]|1[0-9A-Fa-f]);")


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def plain_text(markup: str) -> str:
    """The words of sanitised HTML, in which each "<" of the text is escaped. Code is kept."""
    return single_spaced(html.unescape(_TAG.sub("", _BLOCK_TAG.sub(" ", markup))))


def is_html(text: object) -> bool:
    """Whether a text opens with a block's tag and ends with a tag, as a rendered post does."""
    return isinstance(text, str) and _WHOLLY_HTML.fullmatch(text) is not None


def file_chunks(path: PathLike) -> Iterator[bytes]:
    with open_bytes(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


class XmlStream:
    """An expat parser that yields whatever its handlers append to `found`, a chunk at a time."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.found: list[Any] = []
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.specified_attributes = True  # A DTD's default values would multiply as entities do.
        self.parser.EntityDeclHandler = self.parser.SkippedEntityHandler = self._refuse_entity

    @property
    def place(self) -> str:
        return f"{self.name}:{self.parser.CurrentLineNumber}"

    def parse(self, chunks: Iterable[bytes]) -> Iterator[Any]:
        pending = 0
        try:
            for chunk in _without_controls(chunks):
                self.parser.Parse(chunk, False)
                pending = 0 if self.found else pending + len(chunk)
                if pending > MAX_ELEMENT_BYTES:
                    raise UserError(f"{self.place}: a post is over the limit of {MAX_ELEMENT_BYTES:,} bytes")
                yield from self.found
                self.found.clear()
            self.parser.Parse(b"", True)
            yield from self.found
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise UserError(
                f"{self.name}:{error.lineno}: broken XML ({cause}); mend the file or fetch it again"
            ) from None

    def _refuse_entity(self, entity: str, *_: Any) -> NoReturn:
        raise UserError(f"{self.place}: the XML entity {entity!r} is refused: none is expanded; remove it")


def _without_controls(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A control character in a post is dumped as a reference such as &#x1B;, which XML 1.0 forbids."""
    held = b""
    for chunk in chunks:
        text = _CONTROL.sub(b" ", held + chunk)
        cut = text.rfind(b"&", -5)  # A reference may straddle two chunks.
        held = text[cut:] if cut >= 0 else b""
        yield text[: len(text) - len(held)]
    yield held


def root_tag(path: PathLike) -> str:
    stream = XmlStream(str(path))
    stream.parser.StartElementHandler = lambda tag, _: stream.found.append(tag)
    return next(stream.parse(file_chunks(path)))
