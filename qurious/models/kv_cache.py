"""Attention for one decoding step, over a key-value cache that is never copied.

The cache is a ring: at each tick every beam of every slot writes the same row, whatever its position, so a
finished slot can take a new example at any time. Beams are never reordered either. Each keeps a list of
which beam wrote each row of its history, and masks the rest.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from qurious.models.attention.tiles import MASKED, product
from qurious.models.compute import stored

# Keys lie transposed, which halves the time that a CPU takes to read them.
KeysAndValues = tuple[Float[Array, "examples heads width keys"], Float[Array, "examples heads keys width"]]


def empty(layers: int, shape: tuple[int, int, int, int, int], dtype: jnp.dtype) -> PyTree:
    examples, heads, steps, beams, width = shape
    flat = (examples, heads, steps * beams, width)  # as attention reads it; a reshape would make XLA copy it
    return {
        "layers": [(jnp.zeros(flat, dtype).mT, jnp.zeros(flat, dtype)) for _ in range(layers)],
        "writers": jnp.zeros((examples, beams, steps), jnp.int32),
        "tick": jnp.zeros((), jnp.int32),
    }


def by_example(kv: Float[Array, "tokens heads 2 width"], rows: Int[Array, "examples keys"]) -> KeysAndValues:
    """Unpacks the encoder's keys and values. An example's beams all read this one copy."""
    keys, values = (stored(kv[:, :, part][rows].swapaxes(1, 2)) for part in range(2))
    return stored(keys.mT), values


class Step:
    """Serves the layers in order, and collects their new caches."""

    def __init__(self, scale: float, state: PyTree, parents: Array, positions: Array, bias: Array | None) -> None:
        self.scale = scale
        self.old, self.new = iter(state["layers"]), []  # type: ignore[var-annotated]
        self.examples, self.beams, steps = state["writers"].shape
        self.row, own = state["tick"], jnp.arange(self.beams)
        age = (self.row - jnp.arange(steps)) % steps
        inherited = jnp.take_along_axis(state["writers"], parents[..., None], axis=1)
        self.writers = jnp.where(age == 0, own[:, None], inherited)
        visible = (self.writers[..., None] == own) & (age <= positions[:, None])[:, None, :, None]
        self.mask = jnp.where(visible, 0.0, MASKED).reshape(self.examples, 1, self.beams, -1)
        if bias is not None:
            self.mask += jnp.repeat(bias[:, jnp.maximum(bias.shape[1] // 2 - age, 0)], self.beams, axis=1)[:, None]

    def within(self, qkv: Float[Array, "tokens heads 3 width"]) -> Array:
        (keys, values), at = next(self.old), self.row * self.beams
        keys = jax.lax.dynamic_update_slice_in_dim(keys, self._by_example(qkv[:, :, 1]).mT, at, 3)
        values = jax.lax.dynamic_update_slice_in_dim(values, self._by_example(qkv[:, :, 2]), at, 2)
        self.new.append((keys, values))
        return self._attend(qkv[:, :, 0], (keys, values), self.mask)

    def across(self, source: KeysAndValues, lengths: Int[Array, " examples"], q: Array) -> Array:
        real = jnp.arange(source[1].shape[2]) < lengths[:, None, None, None]
        return self._attend(q[:, :, 0], source, jnp.where(real, 0.0, MASKED))

    def state(self) -> PyTree:
        return {"layers": self.new, "writers": self.writers, "tick": (self.row + 1) % self.writers.shape[-1]}

    def _by_example(self, x: Float[Array, "tokens heads width"]) -> Float[Array, "examples heads beams width"]:
        return x.reshape(self.examples, self.beams, *x.shape[1:]).swapaxes(1, 2)

    def _attend(self, q: Array, source: KeysAndValues, mask: Array) -> Array:
        weights = jax.nn.softmax(product(self._by_example(q), source[0]) * self.scale + mask)
        return product(weights, source[1]).astype(q.dtype).swapaxes(1, 2).reshape(q.shape)
