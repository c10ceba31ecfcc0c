"""TPU attention through JAX's splash kernel, which has neither a bias nor dropout."""

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jaxtyping import Array

from qurious.models.attention import blocked, tiles
from qurious.models.attention.tiles import Options, Spans

BLOCK = 128


def attend(
    options: Options, projections: tuple[Array, ...], bias: Array | None, spans: Spans, seeds: Array | None
) -> Array:
    if bias is not None or seeds is not None:
        return blocked.attend(options, projections, bias, spans, seeds)
    q, k, v = (x.swapaxes(0, 1) for x in tiles.split(projections))
    heads, queries, keys = len(q), q.shape[1], k.shape[1]
    mask: splash.Mask = splash.FullMask((queries, keys))
    if len(projections) == 1:  # a band lets the kernel skip the tiles that no example can reach
        mask = splash.LocalMask((queries, keys), (options.longest, 0 if options.causal else options.longest), 0)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([mask] * heads), interpret=jax.default_backend() == "cpu"
    )
    # An example's segment id is the index of its first key.
    real = spans.stop > spans.start
    segments = jnp.where(real, spans.start, -1)
    index = jnp.arange(keys)
    starts = jax.lax.cummax(jnp.full(keys, -1).at[spans.start].max(segments))
    stops = jax.lax.cummax(jnp.zeros(keys, jnp.int32).at[spans.start].max(spans.stop))
    out = kernel(q * options.scale, k, v, splash.SegmentIds(segments, jnp.where(index < stops, starts, -1)))
    return jnp.where(real[:, None, None], out.swapaxes(0, 1), 0)
