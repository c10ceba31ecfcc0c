"""Each back end against attention written out with a full matrix of scores, in fp64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from qurious.models.attention import fused, selection, tiles
from qurious.models.attention.dispatch import attend
from qurious.models.attention.tiles import Options, Spans
from qurious.models.compute import Compute
from qurious.models.dropout import dropout, fold, kept

KEYS, QUERIES = np.array([290, 1, 64, 40]), np.array([9, 3, 70, 1])


def case(kind, biased):
    random, cross = np.random.default_rng(0), kind == "cross"
    counts = QUERIES if cross else KEYS
    start, stop = (np.pad(np.repeat(edge, counts), (0, 5)) for edge in (KEYS.cumsum() - KEYS, KEYS.cumsum()))
    stop = np.minimum(stop, np.arange(len(stop)) + 1) if kind == "causal" else stop
    shapes = [(len(start), 2, 1, 16), (KEYS.sum() + 9, 2, 2, 16)] if cross else [(len(start), 2, 3, 16)]
    projections = tuple(jnp.asarray(random.normal(size=shape), jnp.float32) for shape in shapes)
    bias = jnp.asarray(random.normal(size=(2, 41)), jnp.float32) if biased else None
    return projections, bias, Spans(jnp.asarray(start), jnp.asarray(stop)), fold(jnp.uint32(1), jnp.arange(len(start)))


def plain(options, projections, spans, bias, seeds):
    q, k, v = tiles.split(projections)
    keys, start, stop = jnp.arange(len(k)), spans.start[:, None], spans.stop[:, None]
    scores = jnp.einsum("qhw,khw->hqk", q, k) * options.scale
    if bias is not None:
        scores += bias[:, jnp.clip(keys - jnp.arange(len(q))[:, None], -20, 20) + 20]
    visible = (keys >= start) & (keys < stop)
    weights = jax.nn.softmax(jnp.where(visible, scores, -1e9)) * visible
    if options.dropout:
        weights *= kept(fold(seeds, jnp.arange(2)[:, None])[..., None], keys - start, options.dropout) / (
            1 - options.dropout
        )
    return jnp.einsum("hqk,khw->qhw", weights, v)


@functools.partial(jax.jit, static_argnums=(0, 1))
def results(backend, options, projections, bias, spans, seeds):
    def loss(projections, bias):
        function = functools.partial(attend, Compute(attention=backend)) if backend else plain
        out = function(options, projections, spans, bias, seeds)
        return jnp.sin(out).sum(), out

    return jax.tree.leaves(jax.grad(loss, (0, 1), has_aux=True)(projections, bias))


def check(backend, options, projections, bias, *rest):
    with jax.enable_x64():
        exact = results(None, options, *jax.tree.map(np.float64, (projections, bias)), *rest)
    for found, expected in zip(results(backend, options, projections, bias, *rest), exact, strict=True):
        np.testing.assert_allclose(found, expected, atol=3e-5, rtol=2e-5)


@pytest.mark.parametrize(
    ("backend", "kind", "biased", "rate"),
    [
        *[
            (name, *rest)
            for name in ("blocked", "fused")
            for rest in [("self", True, 0.2), ("causal", False, 0), ("cross", False, 0.2)]
        ],
        *[("splash", kind, False, 0) for kind in ("self", "causal", "cross")],
    ],
)
def test_outputs_and_gradients_match_plain_attention(backend, kind, biased, rate):
    projections, bias, spans, seeds = case(kind, biased)
    check(backend, Options(0.25, rate, kind == "causal", longest=290), projections, bias, spans, seeds)


@given(st.lists(st.integers(1, 512) | st.sampled_from([1, 127, 128, 129, 192, 193, 320, 321, 512]), max_size=12))
@example([512, 128])
@example([100, 28, 500, 12])
def test_whole_examples_match_plain_attention_wherever_they_lie(lengths):
    lengths, tokens, random = np.array(lengths, int), 640, np.random.default_rng(0)
    lengths = lengths[lengths.cumsum() <= tokens]
    edges = (np.repeat(edge, lengths) for edge in (lengths.cumsum() - lengths, lengths.cumsum()))
    spans = Spans(*(np.pad(edge, (0, tokens - len(edge))).astype(np.int32) for edge in edges))
    qkv, bias = (random.standard_normal(shape, np.float32) for shape in [(tokens, 2, 3, 16), (2, 41)])
    check("whole", Options(0.25, 0.2), (qkv,), bias, spans, fold(jnp.uint32(1), jnp.arange(tokens)))


@pytest.mark.parametrize(
    ("backend", "platform", "call"), [("splash", "tpu", "tpu_custom_call"), ("fused", "cuda", "triton")]
)
def test_kernels_lower_for_their_devices(backend, platform, call, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    projections, _, spans, _ = case("self", False)
    options = Options(0.5)  # unlike any other test's, so that no interpreted trace is reused
    gradient = jax.jit(jax.grad(lambda x: attend(Compute(attention=backend), options, x, spans).sum()))
    fields = {"device_kind": "NVIDIA H100 80GB HBM3" if platform == "cuda" else "TPU v4", "num_cores": 1}
    fields |= {"platform": platform} if "platform" in jax.sharding.AbstractDevice.__annotations__ else {}
    with jax.sharding.use_abstract_mesh(
        jax.sharding.AbstractMesh((), (), abstract_device=jax.sharding.AbstractDevice(**fields))
    ):
        assert call in gradient.trace(projections).lower(lowering_platforms=(platform,)).as_text()


def test_a_kernel_that_is_wrong_on_its_device_is_not_used(monkeypatch, capsys):
    monkeypatch.setattr(fused, "attend", lambda options, projections, *_: tiles.split(projections)[2])
    assert selection.choose.__wrapped__("gpu", "float32", 8, False, 0.0) == "blocked"
    assert "differs from the plain one" in capsys.readouterr().err


def test_dropout_has_its_rate_and_no_pattern():
    masks = np.array(
        [dropout(jnp.ones((500, 400)), fold(jnp.uint32(0), step, jnp.arange(500)), 0.1) == 0 for step in (1, 2)]
    )
    assert masks.mean() == pytest.approx(0.1, abs=0.002)
    for axis in range(3):
        assert (masks & np.roll(masks, 1, axis)).mean() == pytest.approx(0.01, abs=0.001)
