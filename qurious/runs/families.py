"""What differs between the Transformer and FIQG, gathered so that no other code has to ask."""

import dataclasses
import itertools
import random
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from qurious.corpora.records import SCHEMAS, Record, Schema
from qurious.data import copying, specs
from qurious.data.formatting import Formatter, SubwordFormatter
from qurious.data.layouts import Layout, Packed, Padded
from qurious.data.sampler import Arrangement
from qurious.data.subwords import Subwords
from qurious.data.words import Words
from qurious.errors import UserError, unknown
from qurious.models.compute import Compute
from qurious.models.model import Model
from qurious.runs.settings import Given, Settings

VOCABULARY_SAMPLE = 200_000  # records
TEXT_TO_TEXT = Schema(("inputs",), (), "targets")


def schema(task: str) -> Schema:
    return SCHEMAS.get(task, TEXT_TO_TEXT)


def spec(task: str) -> specs.Spec:
    return specs.SPECS.get(task, specs.TEXT_TO_TEXT)


def _with_defaults(given: dict[str, int], defaults: dict[str, int]) -> dict[str, int]:
    for name in given.keys() - defaults.keys():
        raise unknown("feature in TASK_FEATURE_LENGTHS", name, defaults)
    return defaults | given


class TransformerFamily:
    vocabulary_type: ClassVar[Any] = Subwords
    streams = Packed.streams

    def __init__(self, settings: Settings) -> None:
        assert settings.transformer is not None
        self.settings, self.config, self.task = settings, settings.transformer, settings.data.task
        self.arrangement: Arrangement = "packed" if settings.training.pack else "single"
        limit = 1 << 30 if self.config.t5 else self.config.max_positions
        defaults = {
            "inputs": min(spec(self.task).inputs, limit),
            "targets": min(spec(self.task).targets, limit),
        }
        self.lengths = _with_defaults(settings.data.lengths, defaults)
        self.row_length = self.lengths["inputs"]
        self.epochs = (self.config.t5 and settings.start.warm and spec(self.task).t5_epochs) or spec(self.task).epochs
        for name, length in (self.lengths | {"max_length": settings.search.max_length or 0}).items():
            if length > limit:
                raise UserError(f"a length of {length} for {name} is past the model's {limit} positions; lower it")
        if self.config.shared and self.config.decoder_layers not in (None, self.config.layers):
            raise UserError("a shared decoder is as deep as its encoder; set Transformer.shared = False")
        # How a cache's tokens were made, beside its vocabulary and lengths.
        self.formatting = "labelled" if self.config.t5 else "separated"
        self.recipe: list[Any] = ["sentencepiece", settings.data.vocabulary_size]

    def learn_vocabulary(self, records: Iterable[Record]) -> Subwords:
        """Trains on a uniform sample, since a corpus comes site by site."""
        fields, generator = (*schema(self.task).inputs, schema(self.task).target), random.Random(0)
        texts = ([" ".join(record[field][:2000].split()) for field in fields] for record in records)
        sample = list(itertools.islice(texts, VOCABULARY_SAMPLE))
        for seen, each in enumerate(texts, len(sample) + 1):
            if (place := generator.randrange(seen)) < len(sample):
                sample[place] = each
        return Subwords.train(dict.fromkeys(itertools.chain(*sample)), self.settings.data.vocabulary_size)

    def fitted(self, vocabulary: Any, *, learnt: bool) -> Given:
        """The settings that follow from the vocabulary."""
        if not learnt and vocabulary.size > self.config.vocabulary_size:
            raise UserError(f"the tokenizer has {vocabulary.size} tokens, but the model {self.config.vocabulary_size}")
        return {"transformer": {"vocabulary_size": vocabulary.size}} if learnt else {}

    def given_weights(self, vocabulary: Any) -> dict[str, np.ndarray]:
        return {}

    def formatter(self, vocabulary: Any) -> Formatter:
        return SubwordFormatter(vocabulary, spec(self.task), schema(self.task).target, self.lengths, self.config.t5)

    def layout(self, vocabulary: Any) -> Layout:
        return Packed(vocabulary.start)

    def model(self, compute: Compute) -> Model:
        from qurious.models.attention.selection import choose
        from qurious.models.transformer import Transformer

        config = self.config
        attention = self.settings.hardware.attention or choose(
            compute.platform, compute.precision, config.head_width, config.t5, compute.attention_dropout
        )
        return Transformer(config, dataclasses.replace(compute, attention=attention), max(self.lengths.values()))

    def activations(self, remat: bool) -> int:
        """About how many numbers a row keeps for the backward pass."""
        config = self.config
        per_layer = 12 * config.width + (3 if config.gated else 2) * config.mlp_width
        per_token = per_layer * 2 + config.layers * config.width if remat else config.layers * per_layer
        return self.row_length * per_token + self.lengths["targets"] * (per_token + 4 * config.vocabulary_size)


class FIQGFamily:
    vocabulary_type: ClassVar[Any] = Words
    streams = Padded.streams
    arrangement: Arrangement = "bucketed"
    formatting = "copying"
    row_length = 32  # tokens in a typical example
    epochs = spec("firs").epochs

    def __init__(self, settings: Settings) -> None:
        assert settings.fiqg is not None
        if settings.data.task != "firs":
            raise UserError(f"FIQG reads a question and a fact, so its task must be firs, not {settings.data.task}")
        self.settings, self.config = settings, settings.fiqg
        self.lengths = _with_defaults(settings.data.lengths, {"question": 64, "fact": 64, "targets": 64})
        self.recipe: list[Any] = ["words", settings.data.vocabulary_size, self.config.min_count]

    def learn_vocabulary(self, records: Iterable[Record]) -> Words:
        return Words.train(
            records, self.settings.data.vocabulary_size, self.config.min_count, self.settings.start.glove
        )

    def fitted(self, vocabulary: Any, *, learnt: bool) -> Given:
        sizes = {"vocabulary_size": vocabulary.size, "generated_words": vocabulary.generated}
        if vocabulary.vectors is None:
            return {"fiqg": sizes | {"frozen_words": False}}
        return {"fiqg": sizes | {"word_width": vocabulary.vectors.shape[1]}}

    def given_weights(self, vocabulary: Any) -> dict[str, np.ndarray]:
        return {} if vocabulary.vectors is None else {"words": vocabulary.vectors}

    def formatter(self, vocabulary: Any) -> Formatter:
        return copying.CopyFormatter(vocabulary, self.lengths)

    def layout(self, vocabulary: Any) -> Layout:
        return Padded(copying.FEATURES)

    def model(self, compute: Compute) -> Model:
        from qurious.models.fiqg import FIQG

        return FIQG(self.config, compute)

    def activations(self, remat: bool) -> int:
        return (
            sum(self.lengths.values()) * 30 * self.config.width
            + self.lengths["targets"] * 3 * self.config.generated_words
        )


Family = TransformerFamily | FIQGFamily


def family(settings: Settings) -> Family:
    if (settings.transformer is None) == (settings.fiqg is None):
        problem = "no model is set" if settings.fiqg is None else "both a Transformer and FIQG are set"
        raise UserError(f"{problem}; give one --gin_file=models/....gin, or --gin.INITIAL_CHECKPOINT_PATH")
    return TransformerFamily(settings) if settings.fiqg is None else FIQGFamily(settings)
