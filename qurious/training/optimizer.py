"""AdamW from Optax's parts, and its learning-rate schedules."""

import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from qurious.models.model import Weights
from qurious.settings import Optimizer


def learning_rate(config: Optimizer, step: int, steps: int) -> float:
    """For steps counted from 1. It is an argument of the compiled step, so a longer run compiles nothing new."""
    assert config.learning_rate is not None and config.warmup_steps is not None
    warmup, left = max(config.warmup_steps, 1), steps - step + 1
    decay = {
        "constant": 1.0,
        "trapezoid": left / max(config.decay_fraction * steps, 1),
        "linear": left / max(steps - warmup, 1),
        "rsqrt": math.sqrt(warmup / step),
    }[config.schedule]
    return config.learning_rate * min(1.0, step / warmup, decay)


def initial_state(weights: Weights) -> PyTree:
    """Plain dictionaries, so that checkpoints do not depend on Optax's classes."""
    return optax.scale_by_adam().init(weights)._asdict()


def update(
    config: Optimizer, weights: Weights, state: PyTree, grads: Weights, rate: Array, sound: Array
) -> tuple[Weights, PyTree, Array, Array]:
    """New weights and state, the gradient's norm before clipping, and whether the step was taken.

    Nothing changes unless the step is `sound` and its gradient finite. Biases and norms do not decay.
    """
    norm = optax.tree.norm(grads)
    taken = sound & jnp.isfinite(norm)
    if config.clip_norm is not None:
        grads = optax.tree.scale(jnp.minimum(1.0, config.clip_norm / norm), grads)
    adam = optax.scale_by_adam(config.b1, config.b2, config.epsilon)
    moments = adam.update(grads, optax.ScaleByAdamState(**state))[1]._asdict()
    # Reading the new moments lets a CPU update them in place; it would otherwise copy the old ones for the weights.
    state = optax.tree.where(taken, moments, state)
    state = jax.lax.optimization_barrier(state) if jax.default_backend() == "cpu" else state
    mu = optax.tree.bias_correction(state["mu"], config.b1, state["count"])
    nu = optax.tree.bias_correction(state["nu"], config.b2, state["count"])

    def moved(x: Array, mu: Array, nu: Array) -> Array:
        return x - rate * (mu / (jnp.sqrt(nu) + config.epsilon) + config.weight_decay * (x.ndim > 1) * x)

    return optax.tree.where(taken, jax.tree.map(moved, weights, mu, nu), weights), state, norm, taken
