"""How a model runs, as opposed to what it is: precision, dropout, kernels and its place on a mesh."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

Axes = tuple[str | None, ...]
Rules = tuple[tuple[str, tuple[str, ...]], ...]


@dataclasses.dataclass(frozen=True)
class Compute:
    precision: str = "float32"
    platform: str = "cpu"
    attention: str = "blocked"
    dropout: float = 0.0
    attention_dropout: float = 0.0
    remat: bool = False
    scan: bool = False
    mesh: Mesh | None = None
    rules: Rules = ()

    @property
    def dtype(self) -> jnp.dtype:
        """The type of activations. XLA's CPU back end is slow at everything in bf16 but products."""
        return jnp.dtype("float32" if self.platform == "cpu" else self.precision)

    def spec(self, axes: Axes, shape: Sequence[int]) -> PartitionSpec:
        """Maps logical axes to mesh axes. A dimension that its mesh axes do not divide stays whole."""
        assert self.mesh is not None
        entries: list[tuple[str, ...] | None] = []
        free = set(self.mesh.axis_names)
        for axis, size in zip(axes, shape, strict=True):
            names = tuple(name for name in dict(self.rules).get(axis or "", ()) if name in free)
            if size % math.prod(self.mesh.shape[name] for name in names):
                names = ()
            free -= set(names)
            entries.append(names or None)
        return PartitionSpec(*entries)

    def sharding(self, axes: Axes = (), shape: Sequence[int] = ()) -> NamedSharding:
        assert self.mesh is not None
        return NamedSharding(self.mesh, self.spec(axes, shape))

    @property
    def distributed(self) -> bool:
        return self.mesh is not None and self.mesh.size > 1

    def constrain(self, x: Array, *axes: str | None) -> Array:
        return jax.lax.with_sharding_constraint(x, self.sharding(axes, x.shape)) if self.distributed else x

    def product(self, x: Float[Array, "*rows i"], kernel: Array, turned: bool = False) -> Float[Array, "*rows o"]:
        """`x @ kernel`, or with `turned` `x @ kernel.T`, at the run's precision and in the type of `x`."""
        return _product(self, turned, x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)

    def einsum(self, formula: str, a: Array, b: Array, dtype: jnp.dtype) -> Array:
        a, b = a.astype(self.precision), b.astype(self.precision)
        exact = "highest" if self.precision == "float32" else None
        return jnp.einsum(formula, a, b, precision=exact, preferred_element_type=dtype)


def stored(x: Array) -> Array:
    """Has a CPU write `x` out in row order. XLA would fold a transposition into the next product, and drop to fp32."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim)))) if jax.default_backend() == "cpu" else x


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _product(compute: Compute, turned: bool, x: Array, kernel: Array) -> Array:
    return compute.einsum("ni,oi->no" if turned else "ni,io->no", x, kernel, x.dtype)


def _product_forward(compute: Compute, turned: bool, x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _product(compute, turned, x, kernel), (x.astype(compute.precision), kernel)


def _product_backward(compute: Compute, turned: bool, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """Keeps the kernel's gradient in fp32."""
    x, kernel = saved
    left, right = (grad, x) if turned else (x.astype(grad.dtype), grad)
    left = left.T if compute.distributed else stored(left.T)  # a mesh would gather all of it to fix its layout
    outer = compute.einsum("in,no->io", left, right, kernel.dtype)
    return _product(compute, not turned, grad, kernel), outer


_product.defvjp(_product_forward, _product_backward)
