"""AdamW from Optax's parts, and its learning-rate schedules."""

import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from qurious.models.model import Weights
from qurious.runs.settings import Optimizer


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
    config: Optimizer, weights: Weights, state: PyTree, grads: Weights, rate: Array
) -> tuple[Weights, PyTree, Array]:
    """New weights and state, and the gradient's norm before clipping. Biases and norms do not decay."""
    norm = optax.tree.norm(grads)
    if config.clip_norm is not None:
        grads = optax.tree.scale(jnp.minimum(1.0, config.clip_norm / norm), grads)
    adam = optax.scale_by_adam(config.b1, config.b2, config.epsilon)
    updates, moments = adam.update(grads, optax.ScaleByAdamState(**state))
    decay = optax.add_decayed_weights(config.weight_decay, jax.tree.map(lambda x: x.ndim > 1, weights))
    updates, _ = decay.update(updates, decay.init(weights), weights)
    return optax.apply_updates(weights, optax.tree.scale(-rate, updates)), moments._asdict(), norm
