"""Summarise a news article in one sentence."""

from qurious.specs.base import Schema, Spec, whole
from qurious.specs.sentences import lead_sentence

SPEC = Spec(
    Schema(("document",), (), "summary"), whole("document"), lead_sentence("document"), metric="rouge2", summaries=True
)
