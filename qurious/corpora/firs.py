"""FIRS, as its authors release it: raw entries with their rewrites, or tokenised and tagged rows."""

from collections.abc import Iterator

from qurious.corpora.records import Row
from qurious.errors import UserError
from qurious.specs.base import Record

_TAGS = ("pos_tags", "entity_tags", "letter_cases", "ner")
_ARTICLES = ("the", "a", "an")


def rewrites(place: str, entry: Record) -> Iterator[Row]:
    """One record for each rewrite. The entry's `fact` is the description that the facts were cut from."""
    shared = {name: value for name, value in entry.items() if name not in ("fact", "fact_sents", "rfpairs")}
    if "fact" in entry:
        shared["description"] = entry["fact"]
    for number, pair in enumerate(entry["rfpairs"], 1):
        rest = {name: value for name, value in pair.items() if name != "triple"}
        yield f"{place}, rewrite {number}", {**shared, "fact": pair["triple"], **rest}


def processed(place: str, row: Record) -> Iterator[Row]:
    """The text of a tagged row, with its capitals back. Training tags it afresh, as inference does."""
    question = _cased(row["base_question"], {tag: row.get(f"base_question_{tag}") for tag in _TAGS}, place)
    facts = [
        _cased(fact, {tag: row[f"facts_{tag}"][index] for tag in _TAGS if f"facts_{tag}" in row}, place)
        for index, fact in enumerate(row["facts"])
    ]
    record = {"question": " ".join(question), "fact": " ".join(word for fact in facts for word in fact)}
    if "target" in row:
        # The rewrite has no case tags: a word takes its case from the inputs, where it opens no sentence.
        spelling = {words[0].lower(): words[0] for words in facts if words and words[0].lower() not in _ARTICLES}
        for words in (*facts, question):
            spelling |= {word.lower(): word for word in reversed(words[1:])}
        record["rewrite"] = _capital(" ".join(spelling.get(word, word) for word in row["target"].split()))
    yield place, record


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _cased(text: str, tags: dict[str, str | None], place: str) -> list[str]:
    tokens = text.split()
    for name, line in tags.items():
        if line is not None and len(line.split()) != len(tokens):
            raise UserError(
                f"{place}: {name} has {len(line.split())} tags for the {len(tokens)} tokens of "
                f"{text[:60]!r}; give one tag for each token"
            )
    cases = (tags.get("letter_cases") or "LOW " * len(tokens)).split()
    return [_capital(token) if case == "UP" else token for token, case in zip(tokens, cases, strict=True)]
