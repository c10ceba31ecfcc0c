"""An LSTM whose input product is taken for all positions at once."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from qurious.models.compute import Compute
from qurious.models.layers import Dense


def linear(compute: Compute, inputs: int, outputs: int, bias: bool = True) -> Dense:
    return Dense(compute, (inputs, outputs), ("embed", "mlp"), inputs**-0.5, bias)


class LSTM(nnx.Module):
    def __init__(self, compute: Compute, inputs: int, width: int) -> None:
        self.width = width
        self.input = linear(compute, inputs, 4 * width)
        self.recurrent = linear(compute, width, 4 * width, bias=False)

    def cell(self, projected: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        """One step, given `self.input` of its input. The forget gate starts open."""
        write, forget, candidate, show = jnp.split(projected + self.recurrent(hidden), 4, axis=-1)
        cell = jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(write) * jnp.tanh(candidate)
        return jax.nn.sigmoid(show) * jnp.tanh(cell), cell

    def run(
        self, x: Float[Array, "batch length inputs"], real: Bool[Array, "batch length"], reverse: bool = False
    ) -> Float[Array, "batch length width"]:
        """The state is zero on padding, so a backward pass starts at each row's own last word."""

        def step(state: tuple[Array, Array], each: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            hidden, cell = (value * each[1][:, None] for value in self.cell(each[0], *state))
            return (hidden, cell), hidden

        zeros = jnp.zeros((len(x), self.width))
        steps = self.input(x).swapaxes(0, 1), real.T
        return jax.lax.scan(step, (zeros, zeros), steps, reverse=reverse)[1].swapaxes(0, 1)
