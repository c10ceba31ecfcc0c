"""Ties a model to its settings, its vocabulary and the layout of its batches."""

import abc
import dataclasses
import itertools
import random
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from qurious.data.formatting import Formatter, SubwordFormatter
from qurious.data.layouts import Layout, Packed
from qurious.data.sampler import Arrangement
from qurious.data.subwords import Subwords
from qurious.errors import UserError, unknown
from qurious.models.compute import Compute
from qurious.models.model import Model
from qurious.settings import Given, Settings, checked
from qurious.specs import spec
from qurious.specs.base import Record

VOCABULARY_SAMPLE = 200_000  # records


class Family(abc.ABC):
    """What is not overridden suits a model that reads and writes packed subwords."""

    name: ClassVar[str]  # in gin and in `run.json`
    config_type: ClassVar[Any]  # a frozen dataclass of its gin bindings, with a `vocabulary_size`
    vocabulary_type: ClassVar[Any] = Subwords
    streams = Packed.streams
    default_task = "community_qa"  # for `plan`

    def __init__(self, settings: Settings) -> None:
        self.config = checked(settings.models[self.name], self.config_type, self.name)
        self.settings = dataclasses.replace(settings, models={self.name: dataclasses.asdict(self.config)})
        self.spec = spec(settings.data.task)
        defaults = self.default_lengths()
        for name in settings.data.lengths.keys() - defaults.keys():
            raise unknown("feature in TASK_FEATURE_LENGTHS", name, defaults)
        self.lengths = defaults | settings.data.lengths

    @abc.abstractmethod
    def model(self, compute: Compute) -> Model: ...

    @abc.abstractmethod
    def activations(self, remat: bool) -> int:
        """About how many numbers a row keeps for the backward pass."""

    @property
    def learning_rate(self) -> float:
        """The peak, unless it is set."""
        return 1e-3

    @property
    def epochs(self) -> float:
        return self.spec.epochs

    @property
    def arrangement(self) -> Arrangement:
        return "packed" if self.settings.training.pack else "single"

    @property
    def row_length(self) -> int:
        return self.lengths["inputs"]

    @property
    def formatting(self) -> str:
        """How a cache's tokens were made, beside its vocabulary and lengths."""
        return "separated"

    def recipe(self) -> list[Any]:
        """What a learnt vocabulary depends on, beside the corpus and GloVe."""
        return ["sentencepiece", self.settings.data.vocabulary_size]

    def default_lengths(self) -> dict[str, int]:
        return {"inputs": self.spec.inputs, "targets": self.spec.targets}

    def learn_vocabulary(self, records: Iterable[Record]) -> Any:
        """Trains on a uniform sample, since a corpus comes site by site."""
        fields, generator = (*self.spec.schema.inputs, self.spec.schema.target), random.Random(0)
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
        return {self.name: {"vocabulary_size": vocabulary.size}} if learnt else {}

    def given_weights(self, vocabulary: Any) -> dict[str, np.ndarray]:
        return {}

    def formatter(self, vocabulary: Any) -> Formatter:
        return SubwordFormatter(vocabulary, self.spec, self.lengths, self.formatting == "labelled")

    def layout(self, vocabulary: Any) -> Layout:
        return Packed(vocabulary.start)
