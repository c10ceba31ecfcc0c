"""Question-answer pairs from a passage alone: its entities and noun phrases become the answers."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from qurious.data import english
from qurious.facts.batches import Generate, Hypotheses, batched, generate_for
from qurious.facts.words import contains, content_words, name_key, words
from qurious.specs.base import Record

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span

WINDOW_CHARACTERS = 1_500  # About 350 tokens, which leaves room for the answer in an input of 512.
BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?][\"'”’)]?\s+(?=[^a-z\s])", r"\s+")]
HYPOTHESES_PER_ANSWER = 4
ROUNDS = 4


@dataclasses.dataclass
class _Quiz:
    """One passage's pairs so far, and the answers not yet tried, each with its window's offset."""

    untried: list[tuple[int, Record]]
    pairs: dict[str, Record] = dataclasses.field(default_factory=dict)
    runners_up: list[Record] = dataclasses.field(default_factory=list)

    def take(self, count: int) -> list[tuple[int, Record]]:
        taken, self.untried = self.untried[:count], self.untried[count:]
        return taken

    def add(self, pair: Record) -> bool:
        return self.pairs.setdefault(name_key(pair["question"]), pair) is pair

    def hear(self, offset: int, request: Record, hypotheses: Hypotheses) -> None:
        """Takes the likeliest question that is new and does not hold its own answer."""
        answer = {"answer": request["answer"], "answer_start": offset + request["answer_start"]}
        pairs = (
            {"question": question, **answer, "score": score}
            for question, score in hypotheses
            if words(question) and not contains(question, name_key(request["answer"]))
        )
        if any(map(self.add, pairs)):
            self.runners_up.extend(pairs)


def questions(
    generate: Generate, records: Iterable[Record], *, count: int, tally: Counter[str] | None = None
) -> Iterator[list[Record]]:
    """For each record's `context`, in order, `count` pairs with distinct questions, best first.

    `tally` counts the passages that give fewer.
    """
    tally = Counter() if tally is None else tally
    for batch in batched(records):
        quizzes = [_Quiz(_answers(record["context"], count)) for record in batch]
        has_answers = [bool(quiz.untried) for quiz in quizzes]
        for _ in range(ROUNDS):
            asked = [quiz.take(count - len(quiz.pairs)) for quiz in quizzes]
            requests = [[request for _, request in group] for group in asked]
            replies = generate_for(generate, requests, HYPOTHESES_PER_ANSWER)
            for quiz, group, hypotheses in zip(quizzes, asked, replies, strict=True):
                for (offset, request), heard in zip(group, hypotheses, strict=True):
                    quiz.hear(offset, request, heard)
        for quiz, has_answer in zip(quizzes, has_answers, strict=True):
            # A second question about one answer is the last resort.
            for pair in _best_first(quiz.runners_up):
                if len(quiz.pairs) < count:
                    quiz.add(pair)
            if len(quiz.pairs) < count:
                tally["fewer questions than asked for" if has_answer else "no answer to ask about"] += 1
            yield _best_first(quiz.pairs.values())


def windows(text: str) -> Iterator[tuple[int, str]]:
    """The text in pieces, each with its offset, cut between paragraphs, or else sentences, or else words."""
    start = 0
    while start < len(text):
        end = start + WINDOW_CHARACTERS
        if end < len(text):
            middle = start + WINDOW_CHARACTERS // 2
            found = ([match.end() for match in kind.finditer(text, middle, end)] for kind in BREAKS)
            end = next((ends[-1] for ends in found if ends), end)
        yield start, text[start:end]
        start = end


def _answers(context: str, count: int) -> list[tuple[int, Record]]:
    """Distinct answers in the order to try them: one from each of `count` evenly spaced windows in turn."""
    pieces = list(windows(context))
    if len(pieces) > count:
        pieces = [pieces[(2 * index + 1) * len(pieces) // (2 * count)] for index in range(count)]
    docs = english.parse((text for _, text in pieces), needs=["entities", "dependencies"])
    untried = [(offset, text, iter(_spans(doc))) for (offset, text), doc in zip(pieces, docs, strict=True)]
    answers: dict[str, tuple[int, Record]] = {}
    for offset, text, spans in itertools.islice(itertools.cycle(untried), ROUNDS * count * len(untried)):
        if span := next((span for span in spans if name_key(span.text) not in answers), None):
            request = {"context": text, "answer": span.text, "answer_start": span.start_char}
            answers[name_key(span.text)] = offset, request
    return list(answers.values())[: ROUNDS * count]


def _spans(doc: "Doc") -> list["Span"]:
    """Entities before noun phrases, and every sentence's first before any sentence's second."""
    entities = [span for span in doc.ents if span.label_ != "ORDINAL" and words(span.text)]
    phrases = [span for span in doc.noun_chunks if not span.root.ent_type and content_words(span.text)]
    ordered = []
    for spans in (entities, phrases):
        sentences = [list(group) for _, group in itertools.groupby(spans, lambda span: span.sent.start)]
        ordered += [span for turn in itertools.zip_longest(*sentences) for span in turn if span]
    return ordered


def _best_first(pairs: Iterable[Record]) -> list[Record]:
    return sorted(pairs, key=lambda pair: -pair["score"])
