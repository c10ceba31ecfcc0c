"""Question-answer pairs from every community source, in the chosen language and without duplicates."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from qurious.corpora import stackexchange, yahoo, zhidao
from qurious.corpora.formats import community_format, records
from qurious.corpora.language import language_filter
from qurious.corpora.records import digest
from qurious.corpora.scratch import scratch_database
from qurious.corpora.worker import in_worker
from qurious.specs import SCHEMAS
from qurious.specs.base import Record

WORKER_BYTES = 16_000_000  # Below this, reading takes about a second, and a second process gains little.

_READERS = {
    "stackexchange": ("stackexchange", stackexchange.pairs),
    "webscope": ("yahoo", yahoo.webscope_pairs),
    "yahoo_topics": ("yahoo", yahoo.topics_pairs),
    "yahoo_table": ("yahoo", yahoo.table_pairs),
    "zhidao": ("zhidao", zhidao.pairs),
}


def distinct_pairs(
    files: Sequence[Path], language: str | None, columns: Mapping[str, str] | None, tally: Counter[str]
) -> Iterator[tuple[Path, str, Record]]:
    """Yields (file, source, record). Of pairs that differ only in case or spacing, the first is kept."""
    arguments = [str(path) for path in files], language, dict(columns or {})
    if sum(path.stat().st_size for path in files) >= WORKER_BYTES:
        pairs = in_worker(filtered_pairs, *arguments, tally=tally)
    else:
        pairs = filtered_pairs(*arguments, tally)
    with scratch_database("seen (digest INTEGER PRIMARY KEY)") as sql:
        for index, source, question, answer in pairs:
            key = digest(" ".join(f"{question} \0 {answer}".lower().split())) - 2**63
            if sql.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount:
                yield files[index], source, {"answer": answer, "question": question}
            else:
                tally["duplicate"] += 1


def filtered_pairs(
    files: list[str], language: str | None, columns: dict[str, str], tally: Counter[str]
) -> Iterator[tuple[int, str, str, str]]:
    """Yields (index of the file, source, question, answer)."""
    in_language = language_filter(language) if language else None
    for index, path in enumerate(map(Path, files)):
        source, pairs = _pairs(path, columns, tally)
        for question, answer in pairs:
            if not question or not answer:
                tally["empty answer" if question else "empty question"] += 1
            elif in_language and not in_language(question, answer):
                tally["not in the chosen language"] += 1
            else:
                yield index, source, question, answer


def _pairs(path: Path, columns: dict[str, str], tally: Counter[str]) -> tuple[str, Iterator[tuple[str, str]]]:
    if (kind := community_format(path)) in _READERS:
        source, reader = _READERS[kind]
        return source, reader(path, tally)
    table = records("community_qa", SCHEMAS["community_qa"], path, columns, tally)
    return "records", ((record["question"], record["answer"]) for record in table)
