"""FIQG, which reads tagged words, one example a row."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qurious.data import copying
from qurious.data.formatting import Formatter
from qurious.data.layouts import Layout, Padded
from qurious.data.sampler import Arrangement
from qurious.data.words import Words
from qurious.errors import UserError
from qurious.families.base import Family
from qurious.models.compute import Compute
from qurious.models.config import FIQGConfig
from qurious.models.fiqg import FIQG
from qurious.settings import Given, Settings
from qurious.specs.base import Record


class FIQGFamily(Family):
    name, config_type, vocabulary_type = "FIQG", FIQGConfig, Words
    config: FIQGConfig
    streams, default_task, formatting = Padded.streams, "firs", "copying"
    arrangement: Arrangement = "bucketed"
    row_length = 32  # tokens in a typical example

    def __init__(self, settings: Settings) -> None:
        if settings.data.task != "firs":
            raise UserError(f"FIQG reads a question and a fact, so its task must be firs, not {settings.data.task}")
        super().__init__(settings)

    def model(self, compute: Compute) -> FIQG:
        return FIQG(self.config, compute)

    def activations(self, remat: bool) -> int:
        states = sum(self.lengths.values()) * 30 * self.config.width
        return states + self.lengths["targets"] * 3 * self.config.generated_words

    def recipe(self) -> list[Any]:
        return ["words", self.settings.data.vocabulary_size, self.config.min_count]

    def default_lengths(self) -> dict[str, int]:
        return {"question": 64, "fact": 64, "targets": 64}

    def learn_vocabulary(self, records: Iterable[Record]) -> Words:
        size, glove = self.settings.data.vocabulary_size, self.settings.start.glove
        return Words.train(records, size, self.config.min_count, glove)

    def fitted(self, vocabulary: Any, *, learnt: bool) -> Given:
        sizes = {"vocabulary_size": vocabulary.size, "generated_words": vocabulary.generated}
        if vocabulary.vectors is None:
            return {self.name: sizes | {"frozen_words": False}}
        return {self.name: sizes | {"word_width": vocabulary.vectors.shape[1]}}

    def given_weights(self, vocabulary: Any) -> dict[str, np.ndarray]:
        return {} if vocabulary.vectors is None else {"words": vocabulary.vectors}

    def formatter(self, vocabulary: Any) -> Formatter:
        return copying.CopyFormatter(vocabulary, self.lengths)

    def layout(self, vocabulary: Any) -> Layout:
        return Padded(copying.FEATURES)


FAMILY = FIQGFamily
