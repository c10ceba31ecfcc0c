"""Variable-length flash attention for NVIDIA GPUs, as three Pallas kernels.

The kernels read Q, K and V in place from the fused projection, and write their gradients back into one
array of the same shape, so nothing is sliced or concatenated around them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Float

from qurious.models.attention import tiles
from qurious.models.attention.tiles import Options, Spans, Tile

BLOCK = 64
WARPS, STAGES = 4, 2


class Operands(NamedTuple):
    """A kernel sees one head of each: [tokens, parts, width], [tiles, block, block] or [tokens]."""

    queries: Any
    keys: Any
    bias: Any
    spans: Spans
    seeds: Any


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    bias = None if bias is None else _bias_tiles(bias)
    return _flash(options, projections, bias, spans, None if seeds is None else seeds.T)


def _bias_tiles(bias: Float[Array, "heads offsets"]) -> Float[Array, "tiles heads block block"]:
    """A relative bias depends on key minus query alone, so tiles on one diagonal are equal."""
    reach = bias.shape[1] // 2
    diagonals = -(-reach // BLOCK) + 1
    within = np.arange(BLOCK)[None, :] - np.arange(BLOCK)[:, None]
    offsets = np.arange(-diagonals, diagonals + 1)[:, None, None] * BLOCK + within
    return bias[:, np.clip(offsets, -reach, reach) + reach].swapaxes(0, 1)


def _diagonal(tiles: int, query_block: Array, key_block: Array) -> Array:
    return jnp.clip(key_block - query_block + tiles // 2, 0, tiles - 1)


def _rows(block: Array) -> pl.Slice | slice:
    return pl.ds(pl.multiple_of(block * BLOCK, BLOCK), BLOCK)


def _query_side(refs: Operands, i: Array) -> dict[str, Any]:
    rows = _rows(i)
    seeds = None if refs.seeds is None else refs.seeds[rows]
    return {"q": refs.queries[rows, 0], "spans": Spans(*(edge[rows] for edge in refs.spans)), "seeds": seeds}


def _key_side(refs: Operands, j: Array) -> dict[str, Any]:
    parts = refs.keys.shape[1]
    return {"k": refs.keys[_rows(j), parts - 2], "v": refs.keys[_rows(j), parts - 1], "first_key": j * BLOCK}


def _bias(refs: Operands, i: Array, j: Array) -> Array | None:
    return None if refs.bias is None else refs.bias[_diagonal(refs.bias.shape[0], i, j)]


def _forward_kernel(options: Options, refs: Operands, bounds: Any, out: Any, log_divisor: Any) -> None:
    i = pl.program_id(1)
    query = _query_side(refs, i)

    def advance(j: Array, running: tiles.Running) -> tiles.Running:
        return tiles.advance(running, Tile(**query, **_key_side(refs, j), bias=_bias(refs, i, j)), options)

    running = jax.lax.fori_loop(bounds[0][i], bounds[1][i], advance, tiles.begin(query["q"]))
    result, log_divisor[_rows(i)] = tiles.finish(running)
    out[_rows(i)] = result.astype(out.dtype)


def _key_kernel(options: Options, refs: Operands, bounds: Any, upstream: Any, dkeys: Any) -> None:
    j = pl.program_id(1)
    key = _key_side(refs, j)

    def visit(i: Array, grads: tuple[Array, Array]) -> tuple[Array, Array]:
        tile = Tile(**_query_side(refs, i), **key, bias=_bias(refs, i, j))
        grad, log_divisor, delta = (ref[_rows(i)] for ref in upstream)
        weights, dscores = (x.astype(grad.dtype) for x in tiles.backward(tile, grad, log_divisor, delta, options))
        return grads[0] + tiles.product(dscores.T, tile.q), grads[1] + tiles.product(weights.T, grad)

    zeros = jnp.zeros(key["k"].shape, jnp.float32)
    dk, dv = jax.lax.fori_loop(bounds[0][j], bounds[1][j], visit, (zeros, zeros))
    dkeys[_rows(j), dkeys.shape[1] - 2] = (dk * options.scale).astype(dkeys.dtype)
    dkeys[_rows(j), dkeys.shape[1] - 1] = dv.astype(dkeys.dtype)


def _query_kernel(
    options: Options, refs: Operands, bounds: Any, upstream: Any, dqueries: Any, delta_out: Any, dbias: Any
) -> None:
    i = pl.program_id(1)
    query = _query_side(refs, i)
    grad, log_divisor, out = (ref[_rows(i)] for ref in upstream)
    delta_out[_rows(i)] = delta = (grad.astype(jnp.float32) * out.astype(jnp.float32)).sum(-1)

    def visit(j: Array, dq: Array) -> Array:
        tile = Tile(**query, **_key_side(refs, j), bias=_bias(refs, i, j))
        _, dscores = tiles.backward(tile, grad, log_divisor, delta, options)
        if dbias is not None:  # each block of queries has its own sums, so the order of addition is fixed
            dbias[i, _diagonal(dbias.shape[1], i, j)] += dscores
        return dq + tiles.product(dscores, tile.k)

    if dbias is not None:
        for index in range(dbias.shape[1]):
            dbias[i, index] = jnp.zeros((BLOCK, BLOCK), jnp.float32)
    dq = jax.lax.fori_loop(bounds[0][i], bounds[1][i], visit, jnp.zeros(grad.shape, jnp.float32))
    dqueries[_rows(i), 0] = (dq * options.scale).astype(dqueries.dtype)


def _one_head(x: Any) -> pl.BlockSpec:
    """Vectors serve every head. The head axis is first in matrices, and otherwise second or third."""
    axis = {1: None, 2: 0, 3: 1, 4: 1, 5: 2}[x.ndim]
    shape = tuple(None if index == axis else size for index, size in enumerate(x.shape))
    return pl.BlockSpec(shape, lambda head, _: tuple(head if index == axis else 0 for index in range(x.ndim)))


def _launch(kernel: Callable, name: str, over: Array, inputs: tuple, outputs: tuple, reuse: bool = False) -> tuple:
    """Runs `kernel` for each head and block of `over`. With `reuse`, it writes into its first output."""
    inputs = (outputs[0] if reuse else None, *inputs)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), outputs)
    present = [shape for shape in shapes if shape is not None]

    def body(_: Any, *refs: Any) -> None:
        kernel(*refs, *[None] * (len(shapes) - len(present)))

    results = pl.pallas_call(
        body,
        out_shape=present,
        grid=(over.shape[1], len(over) // BLOCK),
        in_specs=jax.tree.map(_one_head, inputs),
        out_specs=[_one_head(shape) for shape in present],
        input_output_aliases={0: 0} if reuse else {},
        compiler_params=triton.CompilerParams(num_warps=WARPS, num_stages=STAGES),
        interpret=jax.default_backend() == "cpu",
        name=name,
    )(*inputs)
    return *results, *[None] * (len(shapes) - len(present))


def _forward(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> tuple[Array, tuple]:
    operands = Operands(projections[0], projections[-1], bias, spans, seeds)
    tokens, heads, _, width = operands.queries.shape
    out, log_divisor = _launch(
        functools.partial(_forward_kernel, options),
        "attention",
        operands.queries,
        (operands, tiles.key_blocks(spans, BLOCK, BLOCK, len(operands.keys))),
        (
            jax.ShapeDtypeStruct((tokens, heads, width), operands.queries.dtype),
            jax.ShapeDtypeStruct((heads, tokens), jnp.float32),
        ),
    )
    return out, (projections, bias, spans, seeds, out, log_divisor)


def _backward(options: Options, saved: tuple, grad: Array) -> tuple:
    projections, bias, spans, seeds, out, log_divisor = saved
    operands = Operands(projections[0], projections[-1], bias, spans, seeds)
    first, last = tiles.key_blocks(spans, BLOCK, BLOCK, len(operands.keys))
    dqueries, delta, dbias = _launch(
        functools.partial(_query_kernel, options),
        "attention_dq",
        operands.queries,
        (operands, (first, last), (grad, log_divisor, out)),
        (operands.queries, log_divisor, None if bias is None else jnp.empty((len(first), *bias.shape))),
    )
    key_block, query_block = jnp.arange(len(operands.keys) // BLOCK)[:, None], jnp.arange(len(first))
    seen = (first <= key_block) & (key_block < last)
    bounds = jnp.where(seen, query_block, len(first)).min(1), jnp.where(seen, query_block + 1, 0).max(1)
    one_array = len(projections) == 1
    (dkeys,) = _launch(
        functools.partial(_key_kernel, options),
        "attention_dkv",
        operands.keys,
        (operands, bounds, (grad, log_divisor, delta)),
        (dqueries if one_array else operands.keys,),
        reuse=one_array,
    )
    return (dkeys,) if one_array else (dqueries, dkeys), None if bias is None else dbias.sum(0), None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _flash(options: Options, *operands: Any) -> Array:
    return _forward(options, *operands)[0]


_flash.defvjp(_forward, _backward)
