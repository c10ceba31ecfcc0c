"""Named ways to score a task. Every result carries a signature that says how it was computed."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Sequence

import numpy as np

from qurious.console import say
from qurious.errors import UserError
from qurious.evaluation import measures
from qurious.evaluation import meteor as meteor_program
from qurious.evaluation.measures import Example, Measure
from qurious.evaluation.tokens import tokenize, word_splitter
from qurious.specs import SPECS
from qurious.specs.base import Baseline

# Part of every signature. It goes up with any change that can move a score.
VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """One system's scores. `pairing` is a digest of the references in order: equal digests can be paired."""

    measures: Sequence[Measure]
    signature: str
    pairing: str

    @property
    def count(self) -> int:
        return len(self.measures[0].statistics)

    @functools.cached_property
    def statistics(self) -> np.ndarray:
        """One row per example, with the columns of all measures side by side."""
        return np.hstack([measure.statistics for measure in self.measures])

    @functools.cached_property
    def values(self) -> dict[str, float]:
        # An exact sum does not depend on the order of the examples.
        sums = np.array([math.fsum(column) for column in self.statistics.T.tolist()])
        return {key: float(value) for key, value in self.finish(sums).items()}

    def finish(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        """The 0-100 scores of samples of examples, given each sample's sum of `statistics` rows."""
        ends = np.cumsum([measure.statistics.shape[1] for measure in self.measures])
        parts = zip(self.measures, np.split(sums, ends[:-1], axis=-1), strict=True)
        return {key: 100 * value for measure, part in parts for key, value in measure.finish(part).items()}


@dataclasses.dataclass(frozen=True)
class Protocol:
    """`summaries` stems ROUGE and makes `rougeL` the F1."""

    name: str
    baseline: Baseline
    summaries: bool = False

    def score(
        self,
        predictions: Sequence[str],
        references: Sequence[str],
        *,
        sources: Sequence[str] | None = None,
        meteor: bool | None = None,
    ) -> Scores:
        """Scores raw or tokenised texts. `sources` pools references; `meteor=None` means "if installed"."""
        examples = _examples(predictions, references, sources)
        with_meteor = _wants_meteor(meteor)
        split = word_splitter(stemmed=self.summaries)
        words = [(split(ours), [split(one) for one in theirs]) for ours, theirs in examples]
        f1_key, coco_key = ("rougeL", "rougeL_coco") if self.summaries else ("rougeL_f1", "rougeL")
        parts = [
            measures.bleu(examples),
            *([meteor_program.meteor(examples)] if with_meteor else []),
            measures.rouge_n(words, 1),
            measures.rouge_n(words, 2),
            measures.rouge_l_f1(words, f1_key),
            measures.rouge_l_coco(examples, coco_key),
        ]
        signature = [
            f"{self.name}|v:{VERSION}|case:lower|tok:treebank",
            "refs:single" if sources is None else "refs:pooled",
            "bleu:coco",
            "stem:porter|rougeL:f1" if self.summaries else "stem:no|rougeL:coco",
            "meteor:1.5" if with_meteor else "meteor:no",
        ]
        pairing = hashlib.sha256(ascii([theirs for _, theirs in examples]).encode()).hexdigest()
        return Scores(parts, "|".join(signature), pairing)


def _examples(predictions: Sequence[str], references: Sequence[str], sources: Sequence[str] | None) -> list[Example]:
    for name, texts in [("predictions", predictions), ("sources", sources)]:
        if texts is not None and len(texts) != len(references):
            raise UserError(f"{len(texts):,} {name} for {len(references):,} references; each needs one")
    if not references:
        raise UserError("there is nothing to score: no references were given")
    # Du et al. (2017) score the first prediction for a source against all the references of that source.
    keys = range(len(references)) if sources is None else [tuple(tokenize(source)) for source in sources]
    groups: dict[object, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return [
        (tokenize(predictions[group[0]]), [tokenize(references[index]) for index in group]) for group in groups.values()
    ]


_say_once = functools.cache(say)


def _wants_meteor(asked: bool | None) -> bool:
    if asked is False:
        return False
    if missing := meteor_program.missing():
        if asked:
            raise UserError(f"METEOR needs {missing}")
        _say_once(f"METEOR is left out: it needs {missing}")
    return not missing


PROTOCOLS = {task: Protocol(task, each.baseline, each.summaries) for task, each in SPECS.items()}
