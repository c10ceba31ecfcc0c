"""Flash attention as a plain JAX loop over the tiles that hold work. It runs on any device."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from qurious.models.attention import tiles
from qurious.models.attention.tiles import Options, Spans, Tile

BLOCK = 64  # queries in a tile
WIDE, NARROW = 128, 32  # keys in a tile: wide ones use a CPU well, and narrow ones finish a span with little waste


class Operands(NamedTuple):
    q: Float[Array, "blocks heads block width"]
    k: Float[Array, "heads keys width"]
    v: Float[Array, "heads keys width"]
    bias: Any  # a strip, or None
    spans: Spans
    seeds: Any


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    def blocks(x: Array) -> Array:
        return x.reshape(-1, BLOCK, *x.shape[1:]).swapaxes(1, 2)

    q, k, v = tiles.split(projections)
    strip, seeds = None if bias is None else _strip(bias), None if seeds is None else blocks(seeds)
    out = _flash(options, Operands(blocks(q), k.swapaxes(0, 1), v.swapaxes(0, 1), strip, spans, seeds))
    return out.swapaxes(1, 2).reshape(q.shape)


def _strip(bias: Float[Array, "heads offsets"]) -> Float[Array, "heads block keys"]:
    """The bias of any block of queries towards the keys around its first. Each end is one constant tile."""
    reach = bias.shape[1] // 2
    half = reach + BLOCK + WIDE
    return bias[:, np.clip(np.arange(-half, half) - np.arange(BLOCK)[:, None], -reach, reach) + reach]


def _column(strip: Array, i: Array, key: Array) -> Array:
    return jnp.maximum(strip.shape[2] // 2 + key - i * BLOCK, 0)  # a dynamic slice clamps the other end itself


def _walk(options: Options, of: Operands, i: Array, visit: Callable[[Tile, PyTree], PyTree], carry: PyTree) -> PyTree:
    """Folds `visit` over the tiles that block `i` of the queries sees."""
    spans, keys = Spans(*(edge.reshape(-1, BLOCK)[i] for edge in of.spans)), of.k.shape[1]
    q, seeds = of.q[i], None if of.seeds is None else of.seeds[i]

    def step(first: Array, size: int, number: Array, carry: PyTree) -> PyTree:
        key = first + number * size
        k, v = (jax.lax.dynamic_slice_in_dim(x, key, size, 1) for x in (of.k, of.v))
        bias = None if of.bias is None else jax.lax.dynamic_slice_in_dim(of.bias, _column(of.bias, i, key), size, 2)
        return visit(Tile(q, k, v, spans, key, seeds, bias), carry)

    # Targets are short, and so are the keys of a tiny model: one loop serves them, and compiles sooner.
    sizes = (BLOCK,) if options.causal or min(keys, options.longest) <= WIDE else (WIDE, NARROW)
    first, stop = (edge[0] * sizes[-1] for edge in tiles.key_blocks(spans, BLOCK, sizes[-1], keys))
    for size in sizes:
        count = jnp.maximum(stop - first, 0) // size
        carry = jax.lax.fori_loop(0, count, functools.partial(step, first, size), carry)
        first += count * size
    return carry


def _forward(options: Options, of: Operands) -> tuple[Array, tuple]:
    def row(i: Array) -> tuple[Array, Array]:
        running = _walk(options, of, i, lambda tile, old: tiles.advance(old, tile, options), tiles.begin(of.q[0]))
        return tiles.finish(running)

    out, log_divisor = jax.lax.map(row, jnp.arange(len(of.q)))
    return out.astype(of.q.dtype), (of, out.astype(of.q.dtype), log_divisor)


def _backward(options: Options, saved: tuple[Operands, Array, Array], grad: Array) -> tuple[Operands]:
    of, out, log_divisor = saved

    def add(total: Array, start: Array, part: Array, axis: int) -> Array:
        old = jax.lax.dynamic_slice_in_dim(total, start, part.shape[axis], axis)
        return jax.lax.dynamic_update_slice_in_dim(total, old + part, start, axis)

    def row(totals: tuple, each: tuple[Array, Array, Array, Array]) -> tuple[tuple, Array]:
        i, grad, log_divisor, delta = each

        def visit(tile: Tile, grads: tuple) -> tuple:
            dq, dk, dv, dbias = grads
            weights, dscores = tiles.backward(tile, grad, log_divisor, delta, options)
            return (
                dq + tiles.product(dscores, tile.k) * options.scale,
                add(dk, tile.first_key, tiles.product(dscores.mT, tile.q) * options.scale, 1),
                add(dv, tile.first_key, tiles.product(weights.mT, grad), 1),
                None if dbias is None else add(dbias, _column(dbias, i, tile.first_key), dscores, 2),
            )

        grads = _walk(options, of, i, visit, (jnp.zeros(grad.shape, jnp.float32), *totals))
        return grads[1:], grads[0]

    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, jnp.float32), of[1:4])
    delta = (grad.astype(jnp.float32) * out).sum(-1)
    totals, dq = jax.lax.scan(row, zeros, (jnp.arange(len(of.q)), grad, log_divisor, delta))
    return (Operands._make([*jax.tree.map(lambda g, x: g.astype(x.dtype), (dq, *totals), of[:4]), None, None]),)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _flash(options: Options, of: Operands) -> Array:
    return _forward(options, of)[0]


_flash.defvjp(_forward, _backward)
