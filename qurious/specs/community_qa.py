"""Pretraining: ask the question that a forum answer answers."""

from qurious.specs.base import Schema, Spec, whole
from qurious.specs.sentences import lead_sentence

# Overlap with one reference says too little to pick a checkpoint by.
SPEC = Spec(
    Schema(("answer",), (), "question"), whole("answer"), lead_sentence("answer"), group="question", metric="loss"
)
