"""FIQG against a plain NumPy reading of its paper's equations."""

import dataclasses

import jax
import numpy as np
import pytest

from qurious.data.copying import FEATURES
from qurious.data.layouts import Padded
from qurious.data.words import END, START
from qurious.models.compute import Compute
from qurious.models.config import FIQGConfig
from qurious.models.fiqg import FIQG
from qurious.models.model import draw

PAPER = FIQGConfig(vocabulary_size=20, generated_words=12, word_width=5, width=6, attention_width=7, readout_width=8)
# Word 15 has an embedding but must be copied, as id 12. Word 1 is unknown, and is copied as id 13.
EXAMPLE = {
    "question": [5, 15, 6], "question_copy": [5, 12, 6], "question_pos": [1, 2, 3], "question_mark": [0, 1, 2],
    "fact": [15, 1, 5, 7], "fact_copy": [12, 13, 5, 7], "fact_pos": [4, 5, 6, 7], "fact_mark": [3, 4, 0, 0],
    "question_clue": [1, 3, 0], "fact_clue": [3, 2, 1, 0], "targets": [5, 12, 13, 9, END],
}  # fmt: skip


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def paper(w):
    """The distribution over 14 output ids at each step of the example's target."""

    def lstm(name, x, h, c):
        i, f, g, o = np.split(
            x @ w[f"{name}.input.kernel"] + w[f"{name}.input.bias"] + h @ w[f"{name}.recurrent.kernel"], 4
        )
        c = c / (1 + np.exp(-f - 1)) + np.tanh(g) / (1 + np.exp(-i))
        return np.tanh(c) / (1 + np.exp(-o)), c

    def run(name, xs):
        states = [(np.zeros(6), np.zeros(6))]
        for x in xs:
            states.append(lstm(name, x, *states[-1]))
        return np.array([h for h, _ in states[1:]])

    def encode(number, name):
        xs = np.hstack(
            [w["words"][EXAMPLE[name]], *(w[f"tags.{kind}"][EXAMPLE[f"{name}_{kind}"]] for kind in ("mark", "pos"))]
        )
        return np.hstack([run(f"readers.{number}.forward", xs), run(f"readers.{number}.backward", xs[::-1])[::-1]])

    def attend(name, s, states):
        joint = np.vstack([w[f"{name}.query.kernel"], w[f"{name}.key.kernel"]])
        return softmax([w[f"{name}.score"] @ np.tanh(np.append(s, o) @ joint + w[f"{name}.key.bias"]) for o in states])

    question, fact = encode(0, "question"), encode(1, "fact")
    s, c, g, m, distributions = question[0, 6:], np.zeros(6), np.zeros(12), np.zeros(12), []
    for word in [START, 5, 15, 1, 9]:
        i = np.concatenate([w["words"][word], g, m])
        alpha, gamma = attend("readers.0", s, question), attend("readers.1", s, fact)
        (s, c), g, m = lstm("decoder", i, s, c), alpha @ question, gamma @ fact
        r = np.append(s, i) @ w["readout.kernel"] + w["readout.bias"]
        p = softmax(np.concatenate([s, g, m]) @ w["switch.kernel"] + w["switch.bias"])
        y = np.append(p[0] * softmax(np.maximum(r[::2], r[1::2]) @ w["output.kernel"] + w["output.bias"]), [0, 0])
        np.add.at(y, EXAMPLE["question_copy"], p[1] * alpha)
        np.add.at(y, EXAMPLE["fact_copy"], p[2] * gamma)
        distributions.append(y)
    return np.array(distributions)


def ours(config, padding):
    """The weights, the distributions from decoding steps, and the training loss."""
    model, noise = FIQG(config, Compute()), np.random.default_rng(1)
    weights = {
        name: draw(name, each, 0) + noise.normal(0, 0.2, each.shape).astype("f4")
        for name, each in model.declared().items()
    }
    batch = Padded(FEATURES).for_training([EXAMPLE], 0, 2, (3 + padding, 4 + padding, 5 + padding))

    @jax.jit
    def run(weights):
        bound = model.bind(weights)
        memory = bound.encode(batch)

        def step(state, each):
            tokens, zeros = jax.numpy.full((2, 1), each[0]), np.zeros((2, 1), int)
            log_probs, state = bound.step(memory, state, tokens, zeros, jax.numpy.full(2, each[1]))
            return state, log_probs[0, 0]

        steps = np.array([START, *EXAMPLE["targets"][:-1]]), np.arange(5)
        return jax.lax.scan(step, bound.empty_state(memory, 1, 5), steps)[1], bound.loss(batch, None, 0.0)

    log_probs, loss = run(weights)
    return weights, np.exp(log_probs), loss


def test_distributions_and_loss_follow_the_papers_equations():
    weights, distributions, loss = ours(PAPER, padding=3)
    expected = paper(weights)
    np.testing.assert_allclose(distributions[:, :14], expected, atol=1e-5)
    np.testing.assert_allclose(distributions.sum(1), 1, atol=1e-5)
    assert loss == pytest.approx(-np.log(expected[range(5), EXAMPLE["targets"]]).sum(), rel=1e-5)


def test_with_tracking_padding_changes_nothing_and_decoding_agrees_with_training():
    config = dataclasses.replace(PAPER, tracking=True, clue_width=2)
    (_, tight, loss), (_, padded, padded_loss) = ours(config, padding=0), ours(config, padding=4)
    np.testing.assert_allclose(tight[:, :14], padded[:, :14], atol=1e-6)
    np.testing.assert_allclose(padded.sum(1), 1, atol=1e-5)
    assert [loss, padded_loss] == pytest.approx([-np.log(tight[range(5), EXAMPLE["targets"]]).sum()] * 2, rel=1e-5)
