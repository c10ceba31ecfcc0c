"""Flash attention as a plain JAX loop over the tiles that hold work. It runs on any device."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from qurious.models.attention import tiles
from qurious.models.attention.tiles import Options, Spans, Tile

BLOCK = 64


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    def blocks(x: Array) -> Array:
        return x.reshape(-1, BLOCK, *x.shape[1:]).swapaxes(1, 2)

    q, k, v = map(blocks, tiles.split(projections))
    bias = None if bias is None else tiles.bias_tiles(bias, BLOCK)
    out = _flash(options, q, k, v, bias, spans, None if seeds is None else blocks(seeds))
    return out.swapaxes(1, 2).reshape(-1, q.shape[1], q.shape[3])


def _tile(operands: tuple, i: Array, j: Array) -> Tile:
    q, k, v, bias, spans, seeds = operands
    spans = Spans(*(edge.reshape(-1, BLOCK)[i] for edge in spans))
    bias = None if bias is None else bias[tiles.diagonal(len(bias), i, j)]
    return Tile(q[i], k[j], v[j], spans, j * BLOCK, None if seeds is None else seeds[i], bias)


def _forward(options: Options, *operands: Array) -> tuple[Array, tuple]:
    q, k, _, _, spans, _ = operands
    first, last = tiles.key_blocks(Spans(*spans), BLOCK, len(k) * BLOCK)

    def row(i: Array) -> tuple[Array, Array]:
        def advance(j: Array, running: tiles.Running) -> tiles.Running:
            return tiles.advance(running, _tile(operands, i, j), options)

        return tiles.finish(jax.lax.fori_loop(first[i], last[i], advance, tiles.begin(q[0])))

    out, log_divisor = jax.lax.map(row, jnp.arange(len(q)))
    return out.astype(q.dtype), (operands, out.astype(q.dtype), log_divisor)


def _backward(options: Options, saved: tuple, grad: Array) -> tuple:
    operands, out, log_divisor = saved
    q, k, _, bias, spans, _ = operands
    first, last = tiles.key_blocks(spans, BLOCK, len(k) * BLOCK)
    delta = (grad.astype(jnp.float32) * out).sum(-1)

    def add(total: Array, index: Array, part: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(total, total[index] + part, index, 0)

    def visit(i: Array, j: Array, grads: tuple) -> tuple:
        dq, dk, dv, dbias = grads
        tile = _tile(operands, i, j)
        weights, dscores = tiles.backward(tile, grad[i], log_divisor[i], delta[i], options)
        return (
            add(dq, i, tiles.product(dscores, tile.k) * options.scale),
            add(dk, j, tiles.product(dscores.mT, tile.q) * options.scale),
            add(dv, j, tiles.product(weights.mT, grad[i])),
            None if bias is None else add(dbias, tiles.diagonal(len(bias), i, j), dscores),
        )

    def row(i: Array, grads: tuple) -> tuple:
        return jax.lax.fori_loop(first[i], last[i], functools.partial(visit, i), grads)

    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, jnp.float32), operands[:4])
    grads = jax.lax.fori_loop(0, len(q), row, zeros)
    return *jax.tree.map(lambda g, x: g.astype(x.dtype), grads, operands[:4]), None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _flash(options: Options, *operands: Array) -> Array:
    return _forward(options, *operands)[0]


_flash.defvjp(_forward, _backward)
