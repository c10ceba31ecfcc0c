"""The arithmetic of flash attention on one tile of queries and keys.

The CPU loop calls these with a leading axis of heads, and the GPU kernel with one head at a time.
Scores are kept in base 2.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from qurious.models.dropout import kept

LOG2_E = math.log2(math.e)
MASKED = -1e30


@dataclasses.dataclass(frozen=True)
class Options:
    scale: float
    dropout: float = 0.0
    causal: bool = False
    longest: int = 512  # no example has more keys


class Spans(NamedTuple):
    """Query `i` sees keys `start[i]` to `stop[i] - 1` of its own shard. Padding sees none, and gives 0."""

    start: Int[Array, " queries"]
    stop: Int[Array, " queries"]


class Tile(NamedTuple):
    q: Float[Array, "*heads block width"]
    k: Float[Array, "*heads keys width"]
    v: Float[Array, "*heads keys width"]
    spans: Spans
    first_key: Int[Array, ""]
    seeds: UInt32[Array, "*heads block"] | None
    bias: Float[Array, "*heads block keys"] | None


Running = tuple[Array, Array, Array]  # the weighted sum of values, the largest score, the softmax's divisor


def product(a: Array, b: Array, turned: bool = False) -> Array:
    """`a @ b`, or with `turned` `a @ b.mT`, at the precision of `b`."""
    batch = tuple(range(a.ndim - 2))
    exact = "highest" if b.dtype == jnp.float32 else None
    axes = (((a.ndim - 1,), (a.ndim - 2 + turned,)), (batch, batch))
    return jax.lax.dot_general(a.astype(b.dtype), b, axes, exact, preferred_element_type=jnp.float32)


def _scores(tile: Tile, options: Options) -> tuple[Array, Array | float]:
    """Masked scores, and the factor by which dropout multiplies each weight."""
    scores = product(tile.q, tile.k, turned=True) * (options.scale * LOG2_E)
    if tile.bias is not None:
        scores += tile.bias * LOG2_E
    keys = (tile.first_key + jnp.arange(tile.k.shape[-2]))[None, :]
    start, stop = tile.spans.start[:, None], tile.spans.stop[:, None]
    scores = jnp.where((keys >= start) & (keys < stop), scores, -jnp.inf)
    if tile.seeds is None:
        return scores, 1.0
    keep = kept(tile.seeds[..., None], keys - start, options.dropout)
    return scores, jnp.where(keep, np.float32(1 / (1 - options.dropout)), np.float32(0))


def begin(q: Array) -> Running:
    rows = q.shape[:-1]
    return jnp.zeros(q.shape, jnp.float32), jnp.full(rows, MASKED, jnp.float32), jnp.zeros(rows, jnp.float32)


def advance(running: Running, tile: Tile, options: Options) -> Running:
    total, old_peak, divisor = running
    scores, factor = _scores(tile, options)
    peak = jnp.maximum(old_peak, scores.max(-1))
    weights, decay = jnp.exp2(scores - peak[..., None]), jnp.exp2(old_peak - peak)
    total = total * decay[..., None] + product(weights * factor, tile.v)
    return total, peak, divisor * decay + weights.sum(-1)


def finish(running: Running) -> tuple[Array, Array]:
    """The output, and the log of each softmax's divisor for the backward pass."""
    total, peak, divisor = running
    divisor = jnp.maximum(divisor, 1.0)  # it is 0 for padding, and at least 1 otherwise
    return total * (1 / divisor)[..., None], peak + jnp.log2(divisor)


def backward(tile: Tile, grad: Array, log_divisor: Array, delta: Array, options: Options) -> tuple[Array, Array]:
    """The weights after dropout, and the gradient of the scores. `delta` is `sum(grad * output)`."""
    scores, factor = _scores(tile, options)
    weights = jnp.exp2(scores - log_divisor[..., None])
    return weights * factor, weights * (product(grad, tile.v, turned=True) * factor - delta[..., None])


def key_blocks(spans: Spans, queries: int, block: int, keys: int) -> tuple[Array, Array]:
    """For each run of `queries`, the first block of keys that it sees, and the one after the last."""
    real = spans.stop > spans.start
    first = jnp.where(real, spans.start, keys).reshape(-1, queries).min(1) // block
    return first, (jnp.where(real, spans.stop, 0).reshape(-1, queries).max(1) + block - 1) // block


def split(projections: tuple[Array, ...]) -> tuple[Array, Array, Array]:
    """Q, K and V, from `(qkv,)` or `(q, kv)`, each of shape [tokens, heads, parts, width]."""
    return projections[0][:, :, 0], projections[-1][:, :, -2], projections[-1][:, :, -1]
