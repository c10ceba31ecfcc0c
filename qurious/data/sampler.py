"""Which examples each step trains on: a pure function of the cache, the seed and the step."""

import functools
import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from qurious.data import packing
from qurious.data.cache import Split

Arrangement = Literal["packed", "single", "bucketed"]
MIXTURE_PERIOD = 1 << 16  # rows, after which the order of sources repeats


class _Source:
    """An endless run of rows over some examples, each of which comes once an epoch."""

    def __init__(self, sampler: "Sampler", indices: np.ndarray, number: int) -> None:
        self.sampler, self.indices, self.number = sampler, indices, number
        self.lengths = {name: lengths[indices] for name, lengths in sampler.lengths.items()}
        if sampler.arrangement == "packed":
            self.designed = packing.design(self.lengths["inputs"], sampler.row_length)
        self.epoch = functools.lru_cache(2)(self._epoch)
        self.rows = len(self.epoch(0).starts)

    def _epoch(self, epoch: int) -> packing.Rows:
        random = np.random.default_rng([self.sampler.seed, self.number, epoch])
        if self.sampler.arrangement == "packed":
            return packing.balance(
                packing.deal(self.designed, self.lengths["inputs"], random), self.lengths["targets"], random
            )
        lengths = np.array(list(self.lengths.values()))
        if self.sampler.arrangement == "single":
            return packing.balance(packing.singles(len(self.indices)), lengths.sum(0), random)
        return packing.bucket(lengths.max(0), self.sampler.batch_size, random)

    def row(self, position: int) -> np.ndarray:
        epoch, index = divmod(position, self.rows)
        rows = self.epoch(epoch)
        return self.indices[rows.members[rows.starts[index] : rows.stops[index]]]


class Sampler:
    """`rates` weighs sources by examples; without it they mix by size. `indices` picks part of the split."""

    def __init__(
        self,
        split: Split,
        features: tuple[str, ...],
        arrangement: Arrangement,
        *,
        row_length: int,
        batch_size: int,
        seed: int,
        indices: np.ndarray | None = None,
        rates: Mapping[int, float] | None = None,
    ) -> None:
        self.split, self.arrangement = split, arrangement
        self.row_length, self.batch_size, self.seed = row_length, batch_size, seed
        self.lengths = {name: split.lengths[name] for name in features}
        indices = np.arange(len(split)) if indices is None else indices
        groups = [(indices[split.sources[indices] == source], rate) for source, rate in (rates or {}).items()]
        groups = [(members, rate) for members, rate in groups if len(members) and rate] or [(indices, 1.0)]
        self._sources = [_Source(self, members, number) for number, (members, _) in enumerate(groups)]
        shares = np.array(
            [rate * each.rows / len(each.indices) for each, (_, rate) in zip(self._sources, groups, strict=True)]
        )
        self._quota = np.maximum(np.round(shares / shares.sum() * MIXTURE_PERIOD), 1).astype(int)
        # Each source's turns are spread evenly through the period.
        order = np.argsort(np.concatenate([(np.arange(quota) + 0.5) / quota for quota in self._quota]), kind="stable")
        self._whose = np.repeat(np.arange(len(groups)), self._quota)[order]
        self._turn = np.concatenate([np.arange(quota) for quota in self._quota])[order]

    @property
    def rows_per_epoch(self) -> int:
        return sum(source.rows for source in self._sources)

    @property
    def examples_per_step(self) -> float:
        return self.batch_size * sum(len(source.indices) for source in self._sources) / self.rows_per_epoch

    def steps(self, epochs: float) -> int:
        return math.ceil(epochs * self.rows_per_epoch / self.batch_size)

    def rows(self, step: int) -> list[np.ndarray]:
        """The examples in each row of a step's global batch. Steps count from 0."""
        rows = []
        for position in range(step * self.batch_size, (step + 1) * self.batch_size):
            period, index = divmod(position, len(self._whose))
            source = self._whose[index]
            rows.append(self._sources[source].row(int(period * self._quota[source] + self._turn[index])))
        return rows


def subset(size: int, count: int, seed: int) -> np.ndarray:
    """`count` indices drawn from `size`. With one seed, each subset holds all the smaller ones."""
    return np.arange(size) if count >= size else np.sort(np.random.default_rng(seed).permutation(size)[:count])
