"""The loss and the optimiser against PyTorch's, and the schedules against their formulas."""

import jax
import numpy as np
import pytest
import torch

from qurious.data.layouts import Packed
from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.models.model import draw
from qurious.models.transformer import Transformer
from qurious.settings import Optimizer
from qurious.training import optimizer


def test_updates_equal_clipped_adamw():
    random = np.random.default_rng(0)
    ours = {"kernel": random.normal(size=(3, 4)).astype("f4"), "bias": random.normal(size=4).astype("f4")}
    theirs = {name: torch.tensor(value, requires_grad=True) for name, value in ours.items()}
    groups = [{"params": [theirs["kernel"]], "weight_decay": 0.3}, {"params": [theirs["bias"]], "weight_decay": 0}]
    peer, state = torch.optim.AdamW(groups, lr=0.1), optimizer.initial_state(ours)
    for scale in (5, 0.01, 1):
        grads = {name: scale * random.normal(size=value.shape).astype("f4") for name, value in ours.items()}
        ours, state, norm, _ = optimizer.update(Optimizer(weight_decay=0.3), ours, state, grads, 0.1, True)
        for name, weight in theirs.items():
            weight.grad = torch.tensor(grads[name])
        assert norm == pytest.approx(float(torch.nn.utils.clip_grad_norm_(theirs.values(), 1.0)), rel=1e-5)
        peer.step()
    for name, weight in theirs.items():
        np.testing.assert_allclose(ours[name], weight.detach(), atol=1e-5)


def test_the_smoothed_loss_equals_cross_entropy_over_real_targets():
    config = TransformerConfig(vocabulary_size=9, width=8, layers=1, heads=1, head_width=8, mlp_width=8, init_std=0.5)
    model = Transformer(config, Compute())
    model = model.bind({name: jax.numpy.asarray(draw(name, each, 0)) for name, each in model.declared().items()})
    batch = Packed(1).for_training([{"inputs": np.arange(5), "targets": np.array([0, 8, 2])}], 0, 1, (8, 8))
    logits, loss = jax.jit(lambda: (model.logits(batch), model.loss(batch, None, 0.2)))()
    real = torch.tensor(np.asarray(logits[:3, :9]))
    expected = torch.nn.functional.cross_entropy(real, torch.tensor([0, 8, 2]), reduction="sum", label_smoothing=0.2)
    assert loss == pytest.approx(float(expected), rel=1e-5)


def test_raising_the_length_moves_only_the_decay():
    config = Optimizer(learning_rate=1.0, warmup_steps=10)
    short, long = ([optimizer.learning_rate(config, step, steps) for step in range(1, 101)] for steps in (100, 1000))
    assert short[:70] == long[:70] == pytest.approx([step / 10 for step in range(1, 11)] + [1] * 60)
    assert short[70:] == pytest.approx([left / 30 for left in range(30, 0, -1)])


@pytest.mark.parametrize("step", [1, 20_000, 40_000, 200_000])
def test_rsqrt_is_the_schedule_of_rothe_et_al(step):
    config = Optimizer(learning_rate=0.05 / 768**0.5 / 200, warmup_steps=40_000, schedule="rsqrt")
    expected = 0.05 / 768**0.5 * min(1, step / 40_000) / max(step, 40_000) ** 0.5
    assert optimizer.learning_rate(config, step, 200_000) == pytest.approx(expected)
