"""The built-in tasks. Each module with a `SPEC` is a task of that name."""

import operator

from qurious.discovery import declared
from qurious.specs.base import Baseline, Schema, Spec, whole

SPECS: dict[str, Spec] = declared(__name__, "SPEC")
SCHEMAS = {task: each.schema for task, each in SPECS.items()}
# A user's own seqio task, whose preprocessors make one text of each side.
TEXT_TO_TEXT = Spec(
    Schema(("inputs",), (), "targets"), whole("inputs"), Baseline("copy the input", operator.itemgetter("inputs"))
)


def spec(task: str) -> Spec:
    return SPECS.get(task, TEXT_TO_TEXT)
