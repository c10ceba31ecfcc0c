"""Texts as bags of words: lower case, without punctuation."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Set

from qurious.data import english

WORD = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+")
# "IBM's" adds nothing to "IBM", and "U.S." is "US".
CLITIC_OR_INITIAL_DOT = re.compile(r"(?<=\w)['’]s\b|(?<=\b[^\W\d])\.")


def words(text: str) -> list[str]:
    return WORD.findall(CLITIC_OR_INITIAL_DOT.sub("", unicodedata.normalize("NFKC", text).casefold()))


@functools.cache
def stop_words() -> frozenset[str]:
    return frozenset(english.pipeline().Defaults.stop_words)


def content_words(text: str) -> set[str]:
    return set(words(text)) - stop_words()


def contains(text: str, phrase: str) -> bool:
    """Whether the words of `phrase` stand in `text`, whole and in a row."""
    wanted = words(phrase)
    return bool(wanted) and f" {' '.join(wanted)} " in f" {' '.join(words(text))} "


def jaccard(first: Set[str], second: Set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)


def cosine(first: str, second: str) -> float:
    """The cosine between the counts of two texts' content words."""
    a, b = (Counter(word for word in words(text) if word not in stop_words()) for text in (first, second))
    lengths = math.hypot(*a.values()) * math.hypot(*b.values())
    return sum(count * b[word] for word, count in a.items()) / (lengths or 1)


def name_key(name: str) -> str:
    """Equal for two spellings of a name, such as "the U.S." and "US"."""
    return " ".join(words(name)).removeprefix("the ")
