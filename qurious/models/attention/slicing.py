"""Cuts tiles out of packed arrays for the loops in plain JAX, in the layouts that keep a CPU's products in bf16."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qurious.models.attention import tiles
from qurious.models.attention.tiles import Options, Spans, Tile
from qurious.models.compute import stored


class Operands(NamedTuple):
    projections: tuple[Array, ...]  # as `bits`
    bias: Any  # in the loop's own form, or None
    spans: Spans
    seeds: Any


def bits(x: Array) -> Array:
    """A CPU would widen all of a bf16 array to slice it."""
    return x.view(f"uint{8 * x.itemsize}")


def rows(x: Array, first: Array, size: int) -> Array:
    """A run of tokens, with the heads in front."""
    return jax.lax.dynamic_slice_in_dim(x, first, size).swapaxes(0, 1)


def part(projection: Array, index: int, first: Array, size: int) -> Float[Array, "heads size width"]:
    """A run of queries, keys or values, from a projection's `bits`."""
    _, heads, parts, width = projection.shape
    run = jax.lax.dynamic_slice(projection, (first, 0, index % parts, 0), (size, heads, 1, width))
    return stored(run[:, :, 0].swapaxes(0, 1).view(jnp.bfloat16 if projection.itemsize == 2 else jnp.float32))


def gradients(options: Options, q: Array, grad: Array, out: Array, log_divisor: Array) -> Callable[[Tile], tuple]:
    """For any tile of these queries, the gradients of its queries, keys, values and scores.

    Those of keys and values come transposed, so that no tile of scores has to be.
    """
    grad = stored(grad)
    delta = (grad * out).sum(-1)
    turned_q, turned_grad = (stored(x.astype(jnp.float32).mT).astype(q.dtype) for x in (q, grad))

    def of(tile: Tile) -> tuple:
        weights, dscores = tiles.backward(tile, grad, log_divisor, delta, options)
        dq, dk = tiles.product(dscores, tile.k), stored(tiles.product(turned_q, dscores.astype(q.dtype)))
        dv = stored(tiles.product(turned_grad, weights.astype(q.dtype)))
        return dq * options.scale, dk * options.scale, dv, dscores

    return of
