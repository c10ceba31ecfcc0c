"""Cuts each global batch into microbatches and shards, in a few compiled shapes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qurious.data.layouts import Arrays, Layout, Shape
from qurious.data.sampler import Sampler

SURVEYED_ROWS = 50_000
WORTH_COMPILING = 0.94  # of the next shape's work, at most


class LocalBatch(NamedTuple):
    shards: dict[int, Arrays]  # this host's; arrays start with the microbatch axis
    lengths: dict[str, np.ndarray]  # of every example in the global batch


def _work(shape: Shape) -> float:
    return sum(shape) + shape[-1] / 2  # a target also pays for its logits


class Stream:
    def __init__(self, sampler: Sampler, layout: Layout, *, shards: int, microbatches: int) -> None:
        self.sampler, self.layout, self.shards, self.microbatches = sampler, layout, shards, microbatches
        self.rows_per_part = -(-sampler.batch_size // (shards * microbatches))
        steps = max(min(sampler.steps(3), SURVEYED_ROWS // sampler.batch_size), 8)
        self.shapes = self._survey(np.array([self._need(self._parts(sampler.rows(step))) for step in range(steps)]))

    def batch(self, step: int, local_shards: Iterable[int]) -> LocalBatch:
        return self.lay_out(self.sampler.rows(step), local_shards)

    def lay_out(self, rows: Sequence[np.ndarray], local_shards: Iterable[int]) -> LocalBatch:
        """Reads the tokens of `local_shards` alone; the shape comes from lengths, so all hosts agree on it."""
        parts = self._parts(rows)
        shape, firsts = self._fit(self._need(parts)), [0, *itertools.accumulate(map(len, parts))]

        def part(index: int) -> Arrays:
            examples = [self.sampler.split[example] for example in parts[index]]
            return self.layout.for_training(examples, firsts[index], self.rows_per_part, shape)

        shards = {}
        for shard in local_shards:
            each = [part(shard * self.microbatches + micro) for micro in range(self.microbatches)]
            shards[shard] = {name: np.stack([arrays[name] for arrays in each]) for name in each[0]}
        return LocalBatch(shards, self._lengths(np.concatenate(parts)))

    def _parts(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        size, empty = self.rows_per_part, np.zeros(0, np.int64)
        count = self.shards * self.microbatches
        return [np.concatenate([empty, *rows[index * size : (index + 1) * size]]) for index in range(count)]

    def _lengths(self, examples: np.ndarray) -> dict[str, np.ndarray]:
        return {name: lengths[examples] for name, lengths in self.sampler.lengths.items()}

    def _need(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.max([self.layout.need(self._lengths(part)) for part in parts], axis=0)

    @staticmethod
    def _survey(needs: np.ndarray) -> list[Shape]:
        """Shapes for most, nearly all and all of the surveyed steps, smallest first."""
        needs = needs[np.argsort(needs.sum(1), kind="stable")]
        shapes: list[Shape] = []
        for share in (1.0, 0.9, 0.5):
            largest = needs[: max(int(share * len(needs)), 1)].max(0)
            grain = np.where(largest > 512, 64, np.where(largest > 32, 16, 8))
            shape = tuple(map(int, -(-largest // grain) * grain))
            if not shapes or _work(shape) <= WORTH_COMPILING * _work(shapes[0]):
                shapes.insert(0, shape)
        return shapes

    def _fit(self, need: np.ndarray) -> Shape:
        """The smallest surveyed shape that holds `need`. A rare larger batch doubles the largest."""
        for shape in self.shapes:
            if (need <= shape).all():
                return shape
        return tuple(
            size << ((int(wanted) - 1) // size).bit_length() for wanted, size in zip(need, self.shapes[-1], strict=True)
        )
