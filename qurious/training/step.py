"""One optimiser step, as one compiled program over the whole mesh."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from qurious import runtime
from qurious.models.dropout import fold
from qurious.models.model import Batch, Model, Weights
from qurious.runs.origins import abstract_weights
from qurious.settings import Settings
from qurious.training import optimizer

State = dict[str, PyTree]  # `weights` and `optimizer`


class Clock(NamedTuple):
    step: Any
    seed: Any
    rate: Any
    targets: Any  # real target tokens in the global batch


class Outcome(NamedTuple):
    loss: Any  # for each real target token
    grad_norm: Any
    finite: Any


def _trainable(model: Model, weights: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in weights.items() if name not in model.frozen}


def abstract_state(model: Model) -> State:
    """The state's shapes and shardings. Adam's moments lie where their weights do."""
    weights = abstract_weights(model)
    count = jax.ShapeDtypeStruct((), np.int32, sharding=model.compute.sharding())
    moments = _trainable(model, weights)
    return {"weights": weights, "optimizer": {"count": count, "mu": moments, "nu": moments}}


def _shardings(model: Model) -> State:
    return jax.tree.map(lambda x: x.sharding, abstract_state(model))


def initial_state(model: Model, weights: Weights) -> State:
    zeros = jax.jit(optimizer.initial_state, out_shardings=_shardings(model)["optimizer"])
    return {"weights": weights, "optimizer": zeros(_trainable(model, weights))}


def _summed(function: Callable[[Batch], PyTree], batch: Batch) -> PyTree:
    """Adds up a function of each microbatch."""
    first, function = jax.tree.map(lambda x: x[0], batch), jax.jit(function)
    if len(next(iter(batch.values()))) == 1:
        return function(first)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
    return jax.lax.scan(lambda total, part: (jax.tree.map(jnp.add, total, function(part)), None), zeros, batch)[0]


def _step(model: Model, settings: Settings, state: State, batch: Batch, clock: Clock) -> tuple[State, Outcome]:
    weights, seed = _trainable(model, state["weights"]), fold(jnp.uint32(0), clock.seed, clock.step)

    def loss_of(trainable: Weights, microbatch: Batch) -> Array:
        # Dividing by the global count makes the sum independent of how the batch is cut.
        bound = model.bind(state["weights"] | trainable)
        return bound.loss(microbatch, seed, settings.training.label_smoothing) / clock.targets

    loss, grads = _summed(functools.partial(jax.value_and_grad(loss_of), weights), batch)
    weights, moments, norm, finite = optimizer.update(
        settings.optimizer, weights, state["optimizer"], grads, clock.rate, jnp.isfinite(loss)
    )
    return {"weights": state["weights"] | weights, "optimizer": moments}, Outcome(loss, norm, finite)


def train_step(model: Model, settings: Settings) -> Any:
    """`(state, batch, clock) -> (state, outcome)`. A step that is not finite leaves the state as it was."""
    shardings = (_shardings(model), model.compute.sharding())
    options = runtime.compiler_options(jax.default_backend())
    step = functools.partial(_step, model, settings)
    return jax.jit(step, donate_argnums=0, out_shardings=shardings, compiler_options=options)


def loss_step(model: Model) -> Callable[[Weights, Batch], Array]:
    """The summed loss of a batch, with neither dropout nor smoothing."""
    return jax.jit(lambda weights, batch: _summed(lambda part: model.bind(weights).loss(part, None, 0.0), batch))
