"""Runs attention on each shard with the chosen back end."""

import functools
import importlib

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float

from qurious.models.attention.tiles import Options, Spans
from qurious.models.compute import Compute
from qurious.models.dropout import Seeds, fold


def attend(
    compute: Compute,
    options: Options,
    projections: tuple[Float[Array, "tokens heads parts width"], ...],
    spans: Spans,
    bias: Float[Array, "heads offsets"] | None = None,
    seeds: Seeds = None,
) -> Float[Array, "tokens heads width"]:
    """Attention within each example of a packed batch.

    `projections` is `(qkv,)` for self-attention and `(q, kv)` for cross-attention. `bias` is indexed by key
    position minus query position, centred, and holds its end values beyond its reach.
    """
    tokens, heads = projections[0].shape[:2]
    seeds = fold(seeds[:, None], jnp.arange(heads)) if seeds is not None and options.dropout else None
    local = functools.partial(_on_one_shard, compute.attention, options)
    if compute.distributed:
        both = compute.spec(("batch", "heads"), (tokens, heads))
        specs = (both, PartitionSpec(both[1]), PartitionSpec(both[0]), both)
        local = jax.shard_map(local, mesh=compute.mesh, in_specs=specs, out_specs=both, check_vma=False)
    narrow = tuple(x.astype(compute.precision) for x in projections)
    return local(narrow, bias, spans, seeds).astype(projections[0].dtype)


@functools.partial(jax.jit, static_argnums=(0, 1))  # traced once, however many layers call it
def _on_one_shard(
    name: str, options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Seeds
) -> Array:
    backend = importlib.import_module(f"qurious.models.attention.{name}")

    def pad(x: Array) -> Array:
        return jnp.pad(x, [(0, -len(x) % backend.BLOCK)] + [(0, 0)] * (x.ndim - 1))

    tokens = len(projections[0])
    projections, spans, seeds = jax.tree.map(pad, (projections, spans, seeds))
    return backend.attend(options, projections, bias, spans, seeds)[:tokens]
