"""bf16 against fp32: a CPU's products, and what a GPU runs as far as a CPU can, with its kernel interpreted."""

import dataclasses
import re
import types

import jax
import numpy as np
import pytest

from qurious import runtime
from qurious.data.layouts import Packed
from qurious.decoding.engine import Engine
from qurious.decoding.options import Search
from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.models.model import draw
from qurious.models.transformer import Transformer

BERT = TransformerConfig(vocabulary_size=20, width=32, layers=1, heads=2, head_width=16, mlp_width=32, init_std=0.2)
# T5 does not scale its scores, so smaller weights give it the same softness of attention.
T5 = dataclasses.replace(BERT, family="t5", shared=False, max_distance=32, init_std=0.1, activation="gelu_new")
PLAIN = Compute(dropout=0.1, attention_dropout=0.1)
CPU = dataclasses.replace(PLAIN, precision="bfloat16", attention="whole")
GPU = dataclasses.replace(PLAIN, precision="bfloat16", platform="gpu", attention="fused")
random = np.random.default_rng(0)
EXAMPLES = [{"inputs": random.integers(20, size=n), "targets": random.integers(20, size=n // 5)} for n in (70, 9, 30)]


def weights_of(config):
    return jax.device_put({name: draw(name, each, 0) for name, each in Transformer(config, PLAIN).declared().items()})


@pytest.mark.parametrize("config", [BERT, T5], ids=["bert", "t5"])
def test_loss_and_gradients_stay_near_fp32(config):
    batch = Packed(0).for_training(EXAMPLES, 0, 1, (128, 24))

    def run(compute):
        function = jax.value_and_grad(lambda w: Transformer(config, compute).bind(w).loss(batch, np.uint32(1), 0.1))
        loss, grads = jax.jit(function)(weights_of(config))
        assert all(grad.dtype == np.float32 for grad in grads.values())
        return float(loss), np.concatenate([np.ravel(grad) for grad in grads.values()])

    exact_loss, exact_grads = run(PLAIN)
    for loss, grads in map(run, (CPU, GPU)):
        assert loss == pytest.approx(exact_loss, rel=0.01)
        assert np.linalg.norm(grads - exact_grads) < 0.1 * np.linalg.norm(exact_grads)


@pytest.mark.skipif(runtime.best_precision() != "bfloat16", reason="needs a CPU with bf16")
def test_no_product_of_a_cpu_step_drops_to_fp32():
    model = Transformer(TransformerConfig(vocabulary_size=256, width=128, layers=1, heads=2, mlp_width=256), CPU)
    batch = Packed(0).for_training(EXAMPLES, 0, 1, (256, 128))
    gradient = jax.jit(jax.grad(lambda w: model.bind(w).loss(batch, np.uint32(1), 0.1)))
    program = gradient.lower({name: np.zeros(shape, np.float32) for name, shape in model.shapes().items()}).compile()
    kinds = dict(re.findall(r"(%\S+) = (\w+)\[", program.as_text()))
    factors = re.findall(r" dot\((%\S+), (%\S+)\)", program.as_text())
    assert len(factors) > 40
    assert {kinds[name] for pair in factors for name in pair} == {"bf16"}


def test_decoding_stays_near_fp32_and_takes_only_the_slots_that_fit():
    vocabulary, weights = types.SimpleNamespace(start=0, end=2, banned=()), weights_of(T5)
    fast, exact = (Engine(Transformer(T5, each), Packed(0), Search(max_length=5), vocabulary) for each in (GPU, PLAIN))
    scores = [[texts[0][1] for texts in engine([weights], EXAMPLES, range(3))] for engine in (fast, exact)]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)

    def slots(free):
        device = types.SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": free, "bytes_in_use": 0})
        return fast._most_slots(weights, device, 128)

    assert [slots(0), slots(1 << 20), slots(1 << 36)] == [1, 16, 512]
