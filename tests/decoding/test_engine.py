"""The compiled decoder against a slow search that runs the whole model again for every token."""

import dataclasses
import functools
import types
from collections import Counter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.data.layouts import Packed
from qurious.decoding import engine, schedule, search
from qurious.decoding.options import Search
from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.models.model import draw
from qurious.models.transformer import Transformer

START, END, SIZE, STEPS = 0, 2, 8, 9
BERT = TransformerConfig(vocabulary_size=SIZE, width=16, layers=2, heads=2, head_width=8, mlp_width=16, init_std=0.35)
T5 = dataclasses.replace(BERT, family="t5", shared=False, tied=False, gated=True, buckets=8, max_distance=6)
random = np.random.default_rng(0)
EXAMPLES = [{"inputs": random.integers(SIZE, size=length)} for length in random.integers(1, 40, 11)]


@functools.cache
def built(config):
    model = Transformer(config, Compute())
    weights = jax.device_put({name: draw(name, each, 0) for name, each in model.declared().items()})
    logits = jax.jit(lambda batch: jax.nn.log_softmax(model.bind(weights).logits(batch)))

    def next_token(example, prefix):
        batch = Packed(START).for_training([example | {"targets": np.array([*prefix, 0])}], 0, 1, (64, 16))
        return np.asarray(logits(batch))[len(prefix), :SIZE].astype(float)

    return model, weights, next_token


def decoder(config, **options):
    model, weights, _ = built(config)
    vocabulary = types.SimpleNamespace(start=START, end=END, banned=())
    return functools.partial(
        engine.Engine(model, Packed(START), Search(max_length=STEPS, **options), vocabulary), [weights]
    )


def slow_search(config, example, search):
    live, done = [((), 0.0)], []
    for step in range(STEPS):
        candidates = []
        for prefix, score in live:
            for token, log_prob in enumerate(built(config)[2](example, prefix)):
                longer, n = (*prefix, token), search.no_repeat_ngram
                repeats = n and any(longer[i : i + n] == longer[-n:] for i in range(len(longer) - n))
                if not repeats and not (token == END and step < search.min_length):
                    candidates.append((longer, score + log_prob))
        candidates.sort(key=lambda pair: -pair[1])
        ending = [pair for pair in candidates[: search.beams] if pair[0][-1] == END or step == STEPS - 1]
        done += [
            ([t for t in tokens if t != END], score / ((6 + step) / 6) ** search.length_penalty)
            for tokens, score in ending
        ]
        live = [pair for pair in candidates if pair[0][-1] != END][: search.beams]
        hope = live[0][1] / ((7 + step) / 6) ** search.length_penalty
        if sum(score > hope or search.beams == 1 for _, score in done) >= search.n_best:
            break
    return sorted(done, key=lambda pair: -pair[1])[: search.n_best]


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (BERT, {"beams": 1}),
        (BERT, {"beams": 3, "n_best": 2, "min_length": 3, "no_repeat_ngram": 2}),
        (T5, {"beams": 3}),
    ],
)
def test_refilled_slots_give_what_a_slow_search_gives(config, options, monkeypatch):
    monkeypatch.setitem(engine.ROWS, "cpu", 16)  # four slots for eleven examples
    found = decoder(config, **options)(EXAMPLES, range(len(EXAMPLES)))
    assert len({tuple(texts[0][0]) for texts in found}) > 1
    for example, texts in zip(EXAMPLES, found, strict=True):
        expected = slow_search(config, example, Search(**options))
        assert [tokens for tokens, _ in texts] == [tokens for tokens, _ in expected]
        assert [score for _, score in texts] == pytest.approx([score for _, score in expected], abs=1e-4)


def test_a_long_job_in_lanes_gives_the_same_and_stops_whole_when_one_fails(monkeypatch):
    monkeypatch.setitem(engine.ROWS, "cpu", 16)
    decode, many, counts = decoder(BERT, beams=1), EXAMPLES * 200, []
    alone, in_lanes = ([texts[0][0] for texts in decode(each, range(len(each)))] for each in (EXAMPLES, many))
    assert in_lanes == alone * 200

    def fail_once(count):
        counts.append(count)
        if len(counts) == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        decode(many, range(len(many)), fail_once)
    assert sum(counts) < len(many) / 4


def test_samples_follow_the_cut_distribution_and_their_own_seeds():
    sample = decoder(BERT, top_k=4, top_p=0.8, temperature=2.0, n_best=4, min_length=0)
    found = sample([EXAMPLES[0]] * 500, range(500))
    shares = np.exp(built(BERT)[2](EXAMPLES[0], ()) / 2)
    top = np.argsort(-shares)[:4]
    top = top[np.cumsum(shares[top]) - shares[top] < 0.8 * shares[top].sum()]
    firsts = Counter([*tokens, END][0] for texts in found for tokens, _ in texts)
    assert {token: count / 2000 for token, count in firsts.items()} == pytest.approx(
        dict(zip(top, shares[top] / shares[top].sum(), strict=True)), abs=0.04
    )
    backwards = sample([EXAMPLES[0]] * 500, range(499, -1, -1))[::-1]
    assert [sorted(ids for ids, _ in texts) for texts in backwards] == [
        sorted(ids for ids, _ in texts) for texts in found
    ]


@given(lengths=st.lists(st.integers(1, 600), max_size=300), slots=st.sampled_from([1, 4, 32]))
def test_the_schedule_fits_each_input_in_once(lengths, slots):
    seen = []
    for shape, groups in schedule.plan(lengths, slots):
        for group in groups:
            sizes = [lengths[index] for index in group]
            assert (
                len(group) <= shape.group <= shape.slots and max(sizes) <= shape.length and sum(sizes) <= shape.tokens
            )
            seen += group
    assert sorted(seen) == list(range(len(lengths)))


@given(st.integers(0, 99), st.integers(0, 1280 - 4))
def test_beams_take_the_best_words_of_a_large_vocabulary_however_close_they_lie(seed, cluster):
    log_probs = -np.random.default_rng(seed).random((1, 4, 1280), np.float32)
    log_probs[0, 0, cluster : cluster + seed % 5] += 1
    log_probs[..., END] = -9
    options = Search(beams=4)
    found = search.extend(options, search.begin(options, np.zeros(1, np.int32), STEPS, START, END), log_probs, END, ())
    assert found.last[0].tolist() == np.argsort(-log_probs[0, 0])[:4].tolist()
