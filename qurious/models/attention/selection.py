"""Chooses the attention back end for this device, and trusts a kernel only after checking it here."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np

from qurious.console import say
from qurious.models.attention.dispatch import attend
from qurious.models.attention.tiles import Options, Spans
from qurious.models.compute import Compute

KERNELS = {"gpu": "fused", "tpu": "splash"}


@functools.cache
def choose(platform: str, precision: str, head_width: int, biased: bool, dropout: float) -> str:
    """The device's kernel if it compiles and agrees with the blocked loop, or else that loop."""
    if platform not in KERNELS:
        return "whole" if platform == "cpu" else "blocked"
    # JAX warns that it will retire Pallas's Triton back end; the versions that we allow all have it.
    warnings.filterwarnings("ignore", "The Pallas Triton backend is deprecated")
    try:
        error = disagreement(KERNELS[platform], precision, head_width, biased, dropout)
        if error < 0.03:
            return KERNELS[platform]
        reason = f"it differs from the plain one by {error:.1%}"
    except Exception as failure:  # compilers raise many kinds, and the plain path serves after any of them
        reason = str(failure).partition("\n")[0][:200]
    say(f"Not using {KERNELS[platform]} attention on this device: {reason}")
    return "blocked"


def disagreement(backend: str, precision: str, head_width: int, biased: bool, dropout: float) -> float:
    """The largest relative error of outputs and gradients, over encoder, causal and cross-attention."""
    random = np.random.default_rng(0)
    lengths = np.array([70, 3, 150, 1, 17])
    stop, start = (np.pad(np.repeat(edge, lengths), (0, 15)) for edge in (lengths.cumsum(), lengths.cumsum() - lengths))
    causal = np.minimum(stop, np.arange(256) + 1)
    qkv, upstream = random.normal(size=(256, 2, 3, head_width)), random.normal(size=(256, 2, head_width))
    seeds = random.integers(2**32, size=256, dtype=np.uint32)
    bias = random.normal(size=(2, 257)).astype(np.float32) if biased else None

    def outputs(name: str, qkv: jax.Array, bias: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        run = functools.partial(attend, Compute(attention=name), seeds=jnp.asarray(seeds))
        plain, masked = (Options(head_width**-0.5, dropout, flag) for flag in (False, True))
        whole, so_far = (Spans(jnp.asarray(start), jnp.asarray(edge)) for edge in (stop, causal))
        cross = qkv[:, :, :1], qkv[:, :, 1:]
        out = jnp.stack([run(plain, (qkv,), whole, bias), run(masked, (qkv,), so_far, bias), run(plain, cross, whole)])
        return (out * upstream).sum(), out

    def results(name: str) -> list[np.ndarray]:
        gradient = jax.jit(jax.grad(functools.partial(outputs, name), (0, 1), has_aux=True))
        return [np.asarray(x, np.float32) for x in jax.tree.leaves(gradient(jnp.asarray(qkv, precision), bias))]

    pairs = zip(results(backend), results("blocked"), strict=True)
    return float(np.max([np.linalg.norm(ours - plain) / np.linalg.norm(plain) for ours, plain in pairs]))
