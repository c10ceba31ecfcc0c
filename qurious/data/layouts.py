"""Lays examples out as one device's arrays: end to end for the Transformer, padded for FIQG."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar, Protocol

import numpy as np

from qurious.data.formatting import Example

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]


class Layout(Protocol):
    streams: ClassVar[tuple[str, ...]]  # the features whose lengths set a batch's shape; `targets` is last

    def need(self, lengths: Mapping[str, np.ndarray]) -> Shape:
        """The room that examples of these lengths take in each stream."""

    def for_training(self, examples: Sequence[Example], first: int, rows: int, shape: Shape) -> Arrays:
        """`first` is the first example's place in the global batch, on which its dropout depends."""

    def for_decoding(self, examples: Sequence[Example], count: int, length: int, tokens: int) -> Arrays:
        """Room for `count` inputs, each of at most `length` tokens, and at most `tokens` together."""


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    result = np.zeros(size, np.int32)
    result[: len(values)] = values
    return result


class _Flat:
    """Arrays end to end."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.lengths = np.array([len(array) for array in arrays], np.int32)
        self.starts = self.lengths.cumsum() - self.lengths
        self.tokens = np.concatenate([np.zeros(0, np.int32), *arrays])
        self.owner = np.repeat(np.arange(len(arrays)), self.lengths)
        self.positions = np.arange(len(self.tokens)) - self.starts[self.owner]

    def span(self, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.starts[owner], (self.starts + self.lengths)[owner]


@dataclasses.dataclass(frozen=True)
class Packed:
    """Padding is told by its empty span of keys, never by a token id: 0 is RoBERTa's `<s>`."""

    start_token: int
    streams: ClassVar[tuple[str, ...]] = ("inputs", "targets")

    def need(self, lengths: Mapping[str, np.ndarray]) -> Shape:
        return tuple(int(lengths[name].sum()) for name in self.streams)

    def for_training(self, examples: Sequence[Example], first: int, rows: int, shape: Shape) -> Arrays:
        inputs, targets = (_Flat([example[name] for example in examples]) for name in self.streams)
        source_start, source_stop = inputs.span(targets.owner)
        decoder = {
            "targets": targets.tokens,
            "previous": np.where(targets.positions == 0, self.start_token, np.roll(targets.tokens, 1)),
            "target_positions": targets.positions,
            "target_examples": first + targets.owner,
            "target_start": targets.starts[targets.owner],
            "target_stop": np.arange(len(targets.tokens)) + 1,
            "source_start": source_start,
            "source_stop": source_stop,
        }
        return self._encoder(inputs, first, shape[0]) | {name: _padded(x, shape[1]) for name, x in decoder.items()}

    def for_decoding(self, examples: Sequence[Example], count: int, length: int, tokens: int) -> Arrays:
        inputs = _Flat([example["inputs"] for example in examples])
        places = {"example_start": _padded(inputs.starts, count), "example_length": _padded(inputs.lengths, count)}
        return self._encoder(inputs, 0, tokens) | places

    def _encoder(self, inputs: _Flat, first: int, size: int) -> Arrays:
        start, stop = inputs.span(inputs.owner)
        arrays = {
            "inputs": inputs.tokens,
            "input_positions": inputs.positions,
            "input_examples": first + inputs.owner,
            "input_start": start,
            "input_stop": stop,
        }
        return {name: _padded(values, size) for name, values in arrays.items()}


@dataclasses.dataclass(frozen=True)
class Padded:
    """One example a row. A feature such as `fact_pos` runs beside the stream that it is named after."""

    features: tuple[str, ...]
    streams: ClassVar[tuple[str, ...]] = ("question", "fact", "targets")

    def need(self, lengths: Mapping[str, np.ndarray]) -> Shape:
        return tuple(int(lengths[name].max(initial=1)) for name in self.streams)

    def for_training(self, examples: Sequence[Example], first: int, rows: int, shape: Shape) -> Arrays:
        arrays = self._stack(examples, rows, dict(zip(self.streams, shape, strict=True)))
        return arrays | {"examples": np.arange(first, first + rows, dtype=np.int32)}

    def for_decoding(self, examples: Sequence[Example], count: int, length: int, tokens: int) -> Arrays:
        return self._stack(examples, count, dict.fromkeys(self.streams[:-1], length))

    def _stack(self, examples: Sequence[Example], rows: int, widths: Mapping[str, int]) -> Arrays:
        arrays = {}
        for stream, width in widths.items():
            arrays[f"{stream}_length"] = _padded(np.array([len(example[stream]) for example in examples]), rows)
            for name in (name for name in self.features if name.partition("_")[0] == stream):
                arrays[name] = np.zeros((rows, width), np.int32)
                for row, example in zip(arrays[name], examples, strict=False):
                    row[: len(example[name])] = example[name]
        return arrays
