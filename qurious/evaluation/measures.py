"""BLEU and ROUGE, as statistics of each example that add up to the score of any sample of examples."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from qurious.evaluation.tokens import Tokens

# A prediction and its references.
Example = tuple[Tokens, Sequence[Tokens]]
ORDERS = (1, 2, 3, 4)
COCO_BETA = 1.2


@dataclasses.dataclass(frozen=True, eq=False)
class Measure:
    """`statistics` has one row per example; `finish` turns sums of rows into scores from 0 to 1."""

    statistics: np.ndarray
    finish: Callable[[np.ndarray], dict[str, np.ndarray]]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A quotient in which 0 / 0 is 0, as it is for an empty prediction."""
    return above / np.where(below == 0, 1, below)


def bleu(examples: Sequence[Example]) -> Measure:
    """Corpus BLEU-1 to 4 as the COCO caption scorer has them: closest reference length, no smoothing."""
    rows = []
    for prediction, references in examples:
        length = len(prediction)
        closest = min(map(len, references), key=lambda other: (abs(other - length), other))
        matched = [0] * len(ORDERS)
        for n in ORDERS:
            allowed = functools.reduce(Counter.__or__, (_ngrams(reference, n) for reference in references))
            matched[n - 1] = _overlap(_ngrams(prediction, n), allowed)
            if not matched[n - 1]:
                break
        rows.append([closest, *matched, *(max(length - n + 1, 0) for n in ORDERS)])
    return Measure(np.array(rows, float), _bleu_scores)


def _bleu_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    reference_length, matched, guessed = sums[..., 0], sums[..., 1:5], sums[..., 5:]
    brevity = np.exp(np.minimum(0, 1 - ratio(reference_length, guessed[..., 0])))
    precisions = np.cumprod(ratio(matched, guessed), axis=-1)
    return {f"bleu{n}": brevity * precisions[..., n - 1] ** (1 / n) for n in ORDERS}


def rouge_n(examples: Sequence[Example], n: int) -> Measure:
    """The mean F1 of shared n-grams, each example against its best reference."""

    def f1(prediction: Tokens, reference: Tokens) -> float:
        shared = _overlap(_ngrams(prediction, n), _ngrams(reference, n))
        return shared and 2 * shared / (len(prediction) + len(reference) - 2 * (n - 1))

    return _mean(f"rouge{n}", [max(f1(ours, one) for one in theirs) for ours, theirs in examples])


def rouge_l_f1(examples: Sequence[Example], key: str) -> Measure:
    """The mean F1 of the longest common subsequence, each example against its best reference."""

    def f1(prediction: Tokens, reference: Tokens) -> float:
        shared = _lcs(prediction, reference)
        return shared and 2 * shared / (len(prediction) + len(reference))

    return _mean(key, [max(f1(ours, one) for one in theirs) for ours, theirs in examples])


def rouge_l_coco(examples: Sequence[Example], key: str) -> Measure:
    """COCO's ROUGE-L: the best precision and the best recall over the references, recall weighing more."""

    def f_beta(prediction: Tokens, references: Sequence[Tokens]) -> float:
        shared = [_lcs(prediction, reference) for reference in references]
        if not any(shared):
            return 0
        precision = max(shared) / len(prediction)
        recall = max(n / len(reference) for n, reference in zip(shared, references, strict=True) if n)
        return (1 + COCO_BETA**2) * precision * recall / (recall + COCO_BETA**2 * precision)

    return _mean(key, [f_beta(*example) for example in examples])


def _mean(key: str, values: Sequence[float]) -> Measure:
    statistics = np.column_stack([values, np.ones(len(values))])
    return Measure(statistics, lambda sums: {key: sums[..., 0] / sums[..., 1]})


def _ngrams(tokens: Tokens, n: int) -> Counter:
    return Counter(tokens if n == 1 else zip(*[tokens[start:] for start in range(n)], strict=False))


def _overlap(ours: Counter, theirs: Counter) -> int:
    return sum([min(ours[ngram], theirs[ngram]) for ngram in ours.keys() & theirs.keys()])


def _lcs(ours: Tokens, theirs: Tokens) -> int:
    """The length of the longest common subsequence, with a row of the table in one integer (Hyyrö, 2004)."""
    places: dict[str, int] = {}
    for place, token in enumerate(theirs):
        places[token] = places.get(token, 0) | 1 << place
    row = full = (1 << len(theirs)) - 1
    for token in ours:
        if matches := row & places.get(token, 0):
            row = ((row + matches) | (row - matches)) & full
    return len(theirs) - row.bit_count()
