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
from qurious.models.compute import stored

BLOCK = 64  # queries in a tile
WIDE, NARROW = 128, 32  # keys in a tile: wide ones use a CPU well, and narrow ones finish a span with little waste


class Operands(NamedTuple):
    projections: tuple[Array, ...]  # as unsigned bits, since a CPU would widen all of a bf16 array to slice it
    bias: Any  # a strip, or None
    spans: Spans
    seeds: Any


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    return _flash(options, projections, None if bias is None else _strip(bias), spans, seeds)


def _rows(x: Array, first: Array, size: int) -> Array:
    """A run of tokens, with the heads in front."""
    return jax.lax.dynamic_slice_in_dim(x, first, size).swapaxes(0, 1)


def _part(bits: Array, part: int, first: Array, size: int) -> Float[Array, "heads size width"]:
    _, heads, parts, width = bits.shape
    rows = jax.lax.dynamic_slice(bits, (first, 0, part % parts, 0), (size, heads, 1, width))
    return stored(rows[:, :, 0].swapaxes(0, 1).view(jnp.bfloat16 if bits.itemsize == 2 else jnp.float32))


def _tokens(blocks: Float[Array, "blocks heads block width"]) -> Float[Array, "tokens heads width"]:
    return blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1], blocks.shape[3])


def _strip(bias: Float[Array, "heads offsets"]) -> Float[Array, "heads block keys"]:
    """The bias of any block of queries towards the keys around its first. Each end is one constant tile."""
    reach = bias.shape[1] // 2
    half = reach + BLOCK + WIDE
    return bias[:, np.clip(np.arange(-half, half) - np.arange(BLOCK)[:, None], -reach, reach) + reach]


def _column(strip: Array, i: Array, key: Array) -> Array:
    return jnp.maximum(strip.shape[2] // 2 + key - i * BLOCK, 0)  # a dynamic slice clamps the other end itself


def _walk(
    options: Options, of: Operands, i: Array, q: Array, visit: Callable[[Tile, PyTree], PyTree], carry: PyTree
) -> PyTree:
    """Folds `visit` over the tiles that `q`, block `i` of the queries, sees."""
    spans, keys = Spans(*(edge.reshape(-1, BLOCK)[i] for edge in of.spans)), len(of.projections[-1])
    seeds = None if of.seeds is None else _rows(of.seeds, i * BLOCK, BLOCK)

    def step(first: Array, size: int, number: Array, carry: PyTree) -> PyTree:
        key = first + number * size
        k, v = (_part(of.projections[-1], part, key, size) for part in (-2, -1))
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


def _forward(options: Options, projections: tuple[Array, ...], *rest: Any) -> tuple[Array, tuple]:
    of = Operands(tuple(x.view(f"uint{8 * x.itemsize}") for x in projections), *rest)

    def row(i: Array) -> tuple[Array, Array]:
        q = _part(of.projections[0], 0, i * BLOCK, BLOCK)
        running = _walk(options, of, i, q, lambda tile, old: tiles.advance(old, tile, options), tiles.begin(q))
        return tiles.finish(running)

    blocks, log_divisor = jax.lax.map(row, jnp.arange(len(projections[0]) // BLOCK))
    return _tokens(blocks).astype(projections[0].dtype), (of, blocks, log_divisor)


def _backward(options: Options, saved: tuple[Operands, Array, Array], grads: Array) -> tuple:
    """The gradients of keys and values are summed transposed, so that no tile of scores has to be."""
    of, blocks, log_divisors = saved
    keys, heads, _, width = of.projections[-1].shape

    def add(total: Array, start: Array, part: Array, axis: int) -> Array:
        old = jax.lax.dynamic_slice_in_dim(total, start, part.shape[axis], axis)
        return jax.lax.dynamic_update_slice_in_dim(total, old + part, start, axis)

    def add_product(total: Array, tile: Tile, turned: Array, scores: Array) -> Array:
        part = tiles.product(turned, scores.astype(turned.dtype)).reshape(heads, width, -1, NARROW)
        return add(total, tile.first_key // NARROW, part.transpose(2, 0, 1, 3), 0)

    def row(totals: tuple, each: tuple[Array, Array, Array]) -> tuple[tuple, Array]:
        i, out, log_divisor = each
        q, grad = _part(of.projections[0], 0, i * BLOCK, BLOCK), stored(_rows(wide, i * BLOCK, BLOCK))
        delta = (grad * out).sum(-1)
        turned_q, turned_grad = (stored(x.astype(jnp.float32).mT).astype(q.dtype) for x in (q, grad))

        def visit(tile: Tile, sums: tuple) -> tuple:
            dq, dk, dv, dbias = sums
            weights, dscores = tiles.backward(tile, grad, log_divisor, delta, options)
            return (
                dq + tiles.product(dscores, tile.k),
                add_product(dk, tile, turned_q, dscores),
                add_product(dv, tile, turned_grad, weights),
                None if dbias is None else add(dbias, _column(dbias, i, tile.first_key), dscores, 2),
            )

        sums = _walk(options, of, i, q, visit, (jnp.zeros_like(out), *totals))
        return sums[1:], sums[0]

    wide, zeros = grads.astype(jnp.float32), jnp.zeros((keys // NARROW, heads, width, NARROW), jnp.float32)
    totals = zeros, zeros, None if of.bias is None else jnp.zeros_like(of.bias)
    (dk, dv, dbias), dq = jax.lax.scan(row, totals, (jnp.arange(len(blocks)), blocks, log_divisors))
    parts = [_tokens(dq) * options.scale, _tokens(dk.mT) * options.scale, _tokens(dv.mT)]
    groups = [parts] if len(of.projections) == 1 else [parts[:1], parts[1:]]
    return tuple(jnp.stack(group, 2).astype(grads.dtype) for group in groups), dbias, None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _flash(options: Options, projections: tuple[Array, ...], bias: Any, spans: Spans, seeds: Any) -> Array:
    return _forward(options, projections, bias, spans, seeds)[0]


_flash.defvjp(_forward, _backward)
