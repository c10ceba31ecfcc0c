"""The Transformer's parts. Activations are flat: one row for each token of a packed batch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.models.dropout import Seeds, dropout, fold
from qurious.models.model import weight

Tokens = Float[Array, "tokens width"]


def activate(name: str, x: Array) -> Array:
    """Works in fp32. `erf` is several times cheaper than the `erfc` behind `jax.nn.gelu`."""
    wide = x.astype(jnp.float32)
    if name == "gelu":
        return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)
    return jax.nn.gelu(wide).astype(x.dtype) if name == "gelu_new" else jax.nn.relu(x)


class Dense(nnx.Module):
    def __init__(
        self, compute: Compute, shape: tuple[int, int], axes: tuple[str | None, str | None], std: float, bias: bool
    ) -> None:
        self.compute, self.output_axis = compute, axes[1]
        self.kernel = weight(shape, axes, std=std)
        self.bias = weight(shape[1:], axes[1:]) if bias else None

    def __call__(self, x: Array) -> Array:
        y = self.compute.product(x, self.kernel[...])
        y = y if self.bias is None else y + self.bias[...].astype(y.dtype)
        return self.compute.constrain(y, "batch", *[None] * (y.ndim - 2), self.output_axis)


def dense(config: TransformerConfig, compute: Compute, shape: tuple[int, int], axes: tuple[str, str | None]) -> Dense:
    return Dense(compute, shape, axes, config.init_std, bias=not config.t5)


class Norm(nnx.Module):
    """Layer norm, or for T5 the RMS norm, which neither centres nor shifts."""

    def __init__(self, config: TransformerConfig) -> None:
        self.epsilon = config.norm_epsilon
        self.scale = weight((config.width,), ("embed",), mean=1.0)
        self.bias = None if config.t5 else weight((config.width,), ("embed",))

    def __call__(self, x: Tokens) -> Tokens:
        @jax.checkpoint  # keeps only `x` for the backward pass, not its fp32 copies
        def normalise(x: Tokens, scale: Array, bias: Array | None) -> Tokens:
            y = x.astype(jnp.float32)
            y = y if bias is None else y - y.mean(-1, keepdims=True)
            y = y * jax.lax.rsqrt(jnp.square(y).mean(-1, keepdims=True) + self.epsilon) * scale
            return (y if bias is None else y + bias).astype(x.dtype)

        return normalise(x, self.scale[...], None if self.bias is None else self.bias[...])


class Sublayer(nnx.Module):
    """A residual branch. BERT normalises after the sum, and T5 before the branch."""

    def __init__(self, config: TransformerConfig, compute: Compute, inner_width: int, axis: str) -> None:
        self.config, self.compute = config, compute
        self.norm = Norm(config)
        self.output = dense(config, compute, (inner_width, config.width), (axis, "embed"))

    def residual(self, x: Tokens, branch: Callable[[Tokens], Array], seeds: Seeds) -> Tokens:
        y = self.output(branch(self.norm(x) if self.config.t5 else x).reshape(len(x), -1))
        x = x + dropout(y, seeds, self.compute.dropout)
        return x if self.config.t5 else self.norm(x)


class Attention(Sublayer):
    """Fused projections have their columns ordered by head, so that heads shard as contiguous slices."""

    def __init__(self, config: TransformerConfig, compute: Compute, *, cross: bool) -> None:
        inner = config.heads * config.head_width
        super().__init__(config, compute, inner, "heads")
        self.query = dense(config, compute, (config.width, inner * (1 if cross else 3)), ("embed", "heads"))
        self.memory = dense(config, compute, (config.width, inner * 2), ("embed", "heads")) if cross else None

    def _by_head(self, x: Array) -> Float[Array, "tokens heads parts head_width"]:
        return x.reshape(len(x), self.config.heads, -1, self.config.head_width)

    def read(self, encoded: Tokens) -> Float[Array, "tokens heads 2 head_width"]:
        """The keys and values of cross-attention."""
        assert self.memory is not None
        return self._by_head(self.memory(encoded))

    def __call__(self, x: Tokens, attend: Callable[[Array], Array], seeds: Seeds = None) -> Tokens:
        """`attend` takes Q, K and V together, or for cross-attention Q alone."""
        return self.residual(x, lambda x: attend(self._by_head(self.query(x))), seeds)


class FeedForward(Sublayer):
    def __init__(self, config: TransformerConfig, compute: Compute) -> None:
        super().__init__(config, compute, config.mlp_width, "mlp")
        shape, axes = (config.width, config.mlp_width), ("embed", "mlp")
        self.input = dense(config, compute, shape, axes)
        self.linear = dense(config, compute, shape, axes) if config.gated else None

    def __call__(self, x: Tokens, seeds: Seeds = None) -> Tokens:
        @jax.checkpoint
        def hidden(gate: Array, linear: Array | None, seeds: Seeds) -> Array:
            y = activate(self.config.activation, gate)
            y = y if linear is None else y * linear
            return dropout(y, seeds, self.compute.dropout if self.config.t5 else 0.0)

        def branch(x: Tokens) -> Array:
            return hidden(self.input(x), None if self.linear is None else self.linear(x), fold(seeds, 1))

        return self.residual(x, branch, seeds)


class Layer(nnx.Module):
    def __init__(self, config: TransformerConfig, compute: Compute) -> None:
        self.attention = Attention(config, compute, cross=False)
        self.feed_forward = FeedForward(config, compute)


def relative_buckets(config: TransformerConfig, causal: bool) -> np.ndarray:
    """T5's bucket for each key offset from `-max_distance` to `max_distance`: exact near 0, then by log."""
    offsets = np.arange(-config.max_distance, config.max_distance + 1)
    buckets = config.buckets if causal else config.buckets // 2
    distance = np.maximum(-offsets, 0) if causal else np.abs(offsets)
    exact = buckets // 2
    scaled = np.log2(np.maximum(distance, 1) / exact) / np.log2(config.max_distance / exact)
    far = np.minimum(exact + (scaled * (buckets - exact)).astype(int), buckets - 1)
    return np.where(distance < exact, distance, far) + (0 if causal else buckets * (offsets > 0))
