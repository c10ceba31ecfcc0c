"""What the trainer and the decoder ask of a model, and how its weights travel as one flat dictionary."""

import abc
import zlib
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PyTree

from qurious.models.compute import Axes, Compute
from qurious.models.dropout import Seeds

Batch = Mapping[str, Array]
Weights = dict[str, Array]


def weight(shape: tuple[int, ...], axes: Axes, *, std: float = 0.0, mean: float = 0.0) -> nnx.Param:
    """Declares a weight, its logical axes and its starting distribution. It takes no memory."""
    return nnx.Param(jax.ShapeDtypeStruct(shape, np.float32), axes=axes, std_dev=std, centre=mean)


class Model(nnx.Module, abc.ABC):
    """A model is built without weights; `bind` gives a copy that holds them."""

    compute: Compute
    frozen: tuple[str, ...] = ()

    @abc.abstractmethod
    def loss(self, batch: Batch, seed: Seeds, smoothing: float) -> Float[Array, ""]:
        """Cross-entropy summed over the real target tokens."""

    @abc.abstractmethod
    def encode(self, batch: Batch, length: int) -> PyTree:
        """What decoding reads of each input, padded to `length`. Leaves start with the example axis."""

    @abc.abstractmethod
    def empty_state(self, memory: PyTree, beams: int, steps: int) -> PyTree:
        """The decoder's state. A step at position 0 must not depend on it, so that slots can be reused."""

    @abc.abstractmethod
    def step(
        self,
        memory: PyTree,
        state: PyTree,
        tokens: Int[Array, "examples beams"],
        parents: Int[Array, "examples beams"],
        positions: Int[Array, " examples"],
    ) -> tuple[Float[Array, "examples beams vocabulary"], PyTree]:
        """Log-probabilities of the next token, where each beam extends beam `parents` by `tokens`."""

    @abc.abstractmethod
    def flops(self, lengths: dict[str, np.ndarray]) -> float:
        """The useful operations of one training pass over examples of these lengths."""

    def declared(self) -> dict[str, Any]:
        """Every weight's declaration, by dotted name."""
        return {".".join(map(str, path)): value for path, value in nnx.to_flat_state(nnx.state(self))}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: declared.get_value().shape for name, declared in self.declared().items()}

    def bind(self, weights: Weights) -> Self:
        graph, state = nnx.split(self)
        flat = [(path, old.replace(weights[".".join(map(str, path))])) for path, old in nnx.to_flat_state(state)]
        return nnx.merge(graph, nnx.from_flat_state(flat))


def draw(name: str, declared: Any, seed: int) -> np.ndarray:
    """A weight's starting value. It is drawn on the host, so it is the same on any mesh."""
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    noise = random.standard_normal(declared.get_value().shape, np.float32)
    return noise * np.float32(declared.std_dev) + np.float32(declared.centre)
