"""Rewrite a question so that it includes a fact."""

import operator

from qurious.specs.base import Baseline, Schema, Spec, labelled

SPEC = Spec(
    Schema(("question", "fact"), ("answer", "entity"), "rewrite"),
    labelled("question", "answer", "fact"),
    Baseline("copy the question", operator.itemgetter("question")),
    inputs=160,
    targets=80,
    epochs=4,
    note="The answer, in the middle, may be left out.",
)
