"""Flash attention as a plain JAX loop over the tiles that hold work. It runs on any device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from qurious.models.attention import slicing, tiles
from qurious.models.attention.slicing import Operands
from qurious.models.attention.tiles import Options, Spans, Tile

QUERIES, BLOCK = 64, 128  # in a tile: its queries, and at most its keys


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    return _flash(options, projections, None if bias is None else _strip(bias), spans, seeds)


def _keys(options: Options) -> int:
    """Wide tiles use a CPU well, but would be mostly empty over short spans, such as targets."""
    return QUERIES if options.causal or options.longest <= BLOCK else BLOCK


def _tokens(blocks: Float[Array, "blocks heads block width"]) -> Float[Array, "tokens heads width"]:
    return blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1], blocks.shape[3])


def _strip(bias: Float[Array, "heads offsets"]) -> Float[Array, "heads block keys"]:
    """The bias of any block of queries towards the keys around its first. Each end is one constant tile."""
    reach = bias.shape[1] // 2
    half = reach + QUERIES + BLOCK
    return bias[:, np.clip(np.arange(-half, half) - np.arange(QUERIES)[:, None], -reach, reach) + reach]


def _column(strip: Array, i: Array, key: Array) -> Array:
    return jnp.maximum(strip.shape[2] // 2 + key - i * QUERIES, 0)  # a dynamic slice clamps the other end itself


def _walk(
    options: Options, of: Operands, i: Array, q: Array, visit: Callable[[Tile, PyTree], PyTree], carry: PyTree
) -> PyTree:
    """Folds `visit` over the tiles that `q`, block `i` of the queries, sees."""
    spans, size = Spans(*(edge.reshape(-1, QUERIES)[i] for edge in of.spans)), _keys(options)
    seeds = None if of.seeds is None else slicing.rows(of.seeds, i * QUERIES, QUERIES)

    def step(number: Array, carry: PyTree) -> PyTree:
        key = number * size
        k, v = (slicing.part(of.projections[-1], index, key, size) for index in (-2, -1))
        bias = None if of.bias is None else jax.lax.dynamic_slice_in_dim(of.bias, _column(of.bias, i, key), size, 2)
        return visit(Tile(q, k, v, spans, key, seeds, bias), carry)

    first, stop = tiles.key_blocks(spans, QUERIES, size, len(of.projections[-1]))
    return jax.lax.fori_loop(first[0], stop[0], step, carry)


def _forward(options: Options, projections: tuple[Array, ...], *rest: Any) -> tuple[Array, tuple]:
    of = Operands(tuple(map(slicing.bits, projections)), *rest)

    def row(i: Array) -> tuple[Array, Array]:
        q = slicing.part(of.projections[0], 0, i * QUERIES, QUERIES)
        running = _walk(options, of, i, q, lambda tile, old: tiles.advance(old, tile, options), tiles.begin(q))
        return tiles.finish(running)

    blocks, log_divisor = jax.lax.map(row, jnp.arange(len(projections[0]) // QUERIES))
    return _tokens(blocks).astype(projections[0].dtype), (of, blocks, log_divisor)


def _backward(options: Options, saved: tuple[Operands, Array, Array], grads: Array) -> tuple:
    of, blocks, log_divisors = saved
    (keys, heads, _, width), size = of.projections[-1].shape, _keys(options)

    def add(total: Array, start: Array, part: Array, axis: int) -> Array:
        old = jax.lax.dynamic_slice_in_dim(total, start, part.shape[axis], axis)
        return jax.lax.dynamic_update_slice_in_dim(total, old + part, start, axis)

    def row(totals: tuple, each: tuple[Array, Array, Array]) -> tuple[tuple, Array]:
        i, out, log_divisor = each
        q = slicing.part(of.projections[0], 0, i * QUERIES, QUERIES)
        gradients = slicing.gradients(options, q, slicing.rows(wide, i * QUERIES, QUERIES), out, log_divisor)

        def visit(tile: Tile, sums: tuple) -> tuple:
            dq, dk, dv, dbias = sums
            more_q, more_k, more_v, dscores = gradients(tile)
            return (
                dq + more_q,
                add(dk, tile.first_key // size, more_k[None], 0),
                add(dv, tile.first_key // size, more_v[None], 0),
                None if dbias is None else add(dbias, _column(dbias, i, tile.first_key), dscores, 2),
            )

        sums = _walk(options, of, i, q, visit, (jnp.zeros_like(out), *totals))
        return sums[1:], sums[0]

    wide, zeros = grads.astype(jnp.float32), jnp.zeros((keys // size, heads, width, size), jnp.float32)
    totals = zeros, zeros, None if of.bias is None else jnp.zeros_like(of.bias)
    (dk, dv, dbias), dq = jax.lax.scan(row, totals, (jnp.arange(len(blocks)), blocks, log_divisors))
    parts = [_tokens(dq), _tokens(dk.mT), _tokens(dv.mT)]
    groups = [parts] if len(of.projections) == 1 else [parts[:1], parts[1:]]
    return tuple(jnp.stack(group, 2).astype(grads.dtype) for group in groups), dbias, None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _flash(options: Options, projections: tuple[Array, ...], bias: Any, spans: Spans, seeds: Any) -> Array:
    return _forward(options, projections, bias, spans, seeds)[0]


_flash.defvjp(_forward, _backward)
