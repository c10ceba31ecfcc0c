"""Rewrites that people wrote: the paper's quality filters, and the fact that each one uses."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from qurious.facts.batches import batched
from qurious.facts.extraction import Fact, extract
from qurious.facts.words import content_words, jaccard, words
from qurious.specs.base import Record

# The paper names its filters but not their limits. Each of these drops under 1% of FIRS's train file.
MIN_KEPT_OF_QUESTION = 0.4
MAX_LIKENESS_TO_ANOTHER = 0.95
MIN_LENGTH_RATIO = 0.5
MAX_ADDED_WORDS = 40
# Lacking a word that the rewrite added is worse than holding one that it did not. Chosen on train and dev.
RECALL_WEIGHT = 2


def added_words(rewrite: str, question: str, description: str) -> frozenset[str]:
    """The content words that a rewrite takes from the description."""
    return frozenset(content_words(rewrite) & content_words(description) - content_words(question))


def gives_away(answer: str, question: str, rewrite: str, *, share: float = 1) -> bool:
    """Whether the rewrite holds this share of the answer's words that the question withheld."""
    withheld = (content_words(answer) or set(words(answer))) - set(words(question))
    return bool(withheld) and len(withheld.intersection(words(rewrite))) >= share * len(withheld)


def fault(rewrite: str, record: Record) -> str | None:
    """Why a rewrite of the record's question will not do, judged apart from the other rewrites."""
    question = record["question"]
    old, new = words(question), words(rewrite)
    if not added_words(rewrite, question, record["description"]):
        return "adds nothing from the description"
    if gives_away(record.get("answer") or "", question, rewrite):
        return "gives away the answer"
    if not MIN_LENGTH_RATIO * len(old) <= len(new) <= len(old) + MAX_ADDED_WORDS:
        return "too short or too long"
    if len(set(old) & set(new)) < MIN_KEPT_OF_QUESTION * len(set(old)):
        return "too far from the question"
    return None


def filtered(records: Iterable[Record], tally: Counter[str]) -> Iterator[Record]:
    """The rewrites that pass. One question's rewrites need not be neighbours."""
    kept: dict[tuple[str, str], list[frozenset[str]]] = defaultdict(list)
    for record in records:
        others = kept[record["question"], record.get("answer") or ""]
        own = frozenset(words(record["rewrite"]))
        if reason := fault(record["rewrite"], record):
            tally[reason] += 1
        elif any(jaccard(own, other) > MAX_LIKENESS_TO_ANOTHER for other in others):
            tally["repeats another rewrite"] += 1
        else:
            others.append(own)
            yield record


def mapped(records: Iterable[Record], tally: Counter[str]) -> Iterator[Record]:
    """Each record with the `fact` of its description that best matches what its rewrite added."""
    for batch in batched(records):
        for record, facts in zip(batch, extract(batch), strict=True):
            if not facts:
                tally["no usable fact"] += 1
                continue
            rewrite = record["rewrite"]
            rest = {field: value for field, value in record.items() if field != "rewrite"}
            yield rest | {"fact": best_fact(facts, record["question"], rewrite).text, "rewrite": rewrite}


def best_fact(facts: list[Fact], question: str, rewrite: str) -> Fact:
    """By F-measure over the words and word pairs that the question lacks."""
    known = _ngrams(question)
    added, added_content = _ngrams(rewrite) - known, content_words(rewrite) - known

    def match(fact: Fact) -> tuple[bool, float]:
        offered = _ngrams(fact.detail) - known
        overlap = len(added & offered) / (RECALL_WEIGHT * len(added) + len(offered) or 1)
        return bool(added_content & offered), overlap

    return max(facts, key=match)


def _ngrams(text: str) -> set[str]:
    unigrams = words(text)
    return {*unigrams, *map(" ".join, itertools.pairwise(unigrams))}
