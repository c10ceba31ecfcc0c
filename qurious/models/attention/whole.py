"""The encoder's attention on a CPU: one square tile for each run of whole examples.

No sum then crosses tiles, and the products are large enough for XLA to share among cores.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from qurious.models.attention import blocked, slicing, tiles
from qurious.models.attention.slicing import Operands
from qurious.models.attention.tiles import Options, Spans, Tile

BLOCK = blocked.BLOCK
SIZES = (128, 192, 320, 512)  # each is compiled; more of them are no faster


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    if options.causal or len(projections) > 1 or options.longest > SIZES[-1]:
        return blocked.attend(options, projections, bias, spans, seeds)
    squares = {} if bias is None else _squares(bias, _sizes(options, spans))
    return _attend(options, projections[0], squares, spans, seeds)


def _sizes(options: Options, spans: Spans) -> list[int]:
    largest = min(next(size for size in SIZES if size >= options.longest), len(spans.start))
    return sorted({min(size, largest) for size in SIZES})


def _squares(bias: Float[Array, "heads offsets"], sizes: list[int]) -> dict[int, Float[Array, "heads size size"]]:
    """The bias of a tile of each size. A reshape shifts each row by one, where a gather's gradient would be slow."""
    reach, side = bias.shape[1] // 2, sizes[-1]
    line = bias[:, jnp.arange(-side, side + 1).clip(-reach, reach) + reach]
    square = jnp.tile(line, side)[:, : 2 * side * side].reshape(-1, side, 2 * side)[:, :, side:]
    return {size: square[:, :size, :size] for size in sizes}


def _walk(options: Options, of: Operands, visit: Callable[[Tile, Array, PyTree], PyTree], carry: PyTree) -> PyTree:
    """Folds `visit` over the examples, each time in the smallest tile that holds the next one.

    `visit` also learns which rows to keep: those of the examples that are new, and whole in the tile.
    """
    (qkv,), sizes, end = of.projections, _sizes(options, of.spans), of.spans.stop.max()

    def suits(index: int, state: tuple[Array, PyTree]) -> Array:
        at = state[0]
        return (at < end) & (sum(of.spans.stop[at] - at > size for size in sizes[:-1]) == index)

    def step(size: int, state: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        at, carry = state
        first = jnp.minimum(at, len(qkv) - size)
        spans = Spans(*(jax.lax.dynamic_slice_in_dim(edge, first, size) for edge in of.spans))
        q, k, v = (slicing.part(qkv, index, first, size) for index in range(3))
        seeds = None if of.seeds is None else slicing.rows(of.seeds, first, size)
        after = jnp.where(spans.stop > first + size, spans.start, first + size).min().clip(at + 1)
        rows = first + jnp.arange(size)
        return after, visit(Tile(q, k, v, spans, first, seeds, of.bias.get(size)), (rows >= at) & (rows < after), carry)

    def each_size(state: tuple[Array, PyTree]) -> tuple[Array, PyTree]:  # a `switch` would copy the carry
        for index, size in enumerate(sizes):
            state = jax.lax.while_loop(functools.partial(suits, index), functools.partial(step, size), state)
        return state

    return jax.lax.while_loop(lambda state: state[0] < end, each_size, (jnp.int32(0), carry))[1]


def _write(tile: Tile, keep: Bool[Array, " size"], totals: tuple, parts: tuple) -> tuple:
    def write(total: Array, part: Array) -> Array:
        old = jax.lax.dynamic_slice_in_dim(total, tile.first_key, len(keep))
        new = jnp.where(jnp.expand_dims(keep, range(1, old.ndim)), part.swapaxes(0, 1), old)
        return jax.lax.dynamic_update_slice_in_dim(total, new, tile.first_key, 0)

    return jax.tree.map(write, totals, parts)


def _forward(options: Options, qkv: Array, *rest: Any) -> tuple[Array, tuple]:
    of, (tokens, heads, _, width) = Operands((slicing.bits(qkv),), *rest), qkv.shape

    def visit(tile: Tile, keep: Array, totals: tuple) -> tuple:
        return _write(tile, keep, totals, tiles.finish(tiles.advance(tiles.begin(tile.q), tile, options)))

    out, log_divisor = _walk(options, of, visit, (jnp.zeros((tokens, heads, width)), jnp.zeros((tokens, heads))))
    return out.astype(qkv.dtype), (of, out, log_divisor)


def _backward(options: Options, saved: tuple[Operands, Array, Array], grads: Array) -> tuple:
    (of, out, log_divisor), wide = saved, grads.astype(jnp.float32)

    def visit(tile: Tile, keep: Array, totals: tuple) -> tuple:
        (dqkv, dbias), size = totals, len(keep)
        own = (slicing.rows(x, tile.first_key, size) for x in (wide, out, log_divisor))
        dq, dk, dv, dscores = slicing.gradients(options, tile.q, *own)(tile)
        dbias = dbias and dbias | {size: dbias[size] + jnp.where(keep[:, None], dscores, 0)}
        return _write(tile, keep, dqkv, (dq, dk.mT, dv.mT)), dbias

    dqkv, dbias = _walk(options, of, visit, jax.tree.map(jnp.zeros_like, ((out, out, out), of.bias)))
    return jnp.stack(dqkv, 2).astype(grads.dtype), dbias, None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(options: Options, qkv: Array, bias: dict[int, Array], spans: Spans, seeds: Any) -> Array:
    return _forward(options, qkv, bias, spans, seeds)[0]


_attend.defvjp(_forward, _backward)
