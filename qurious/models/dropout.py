"""Dropout from a counter hash.

A mask bit is a function of the run's seed, the step, the example's place in the global batch, the
token's place in its example, the site and the feature. It is therefore the same on any mesh and with any
accumulation, costs two multiplications, and is never stored: the backward pass draws it again.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

# One seed per token; None switches dropout off.
Seeds = UInt32[Array, "..."] | None


def _scramble(seeds: UInt32[Array, "..."], counter: Int[Array, "..."] | int) -> UInt32[Array, "..."]:
    """Steps by the golden ratio, then applies the rounds of Wellons's `lowbias32`."""
    bits = seeds + jnp.asarray(counter).astype(jnp.uint32) * np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    return (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)


def fold(seeds: Seeds, *counters: Int[Array, "..."] | int) -> Seeds:
    """Independent seeds for each value of the counters."""
    if seeds is None:
        return None
    for counter in counters:
        bits = _scramble(seeds, counter)
        seeds = bits ^ (bits >> 16)
    return seeds


def kept(seeds: UInt32[Array, "..."], columns: Int[Array, "..."], rate: float) -> Bool[Array, "..."]:
    return _scramble(seeds, columns) >= np.uint32(rate * 2**32)


def dropout(x: Float[Array, "*tokens width"], seeds: Seeds, rate: float) -> Float[Array, "*tokens width"]:
    if seeds is None or not rate:
        return x
    return jnp.where(kept(seeds[..., None], jnp.arange(x.shape[-1]), rate), x * (1 / (1 - rate)), 0)
