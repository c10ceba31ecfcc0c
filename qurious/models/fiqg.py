"""FIQG (Deschamps et al., 2021): two LSTM encoders, and a decoder that generates or copies from either."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PyTree

from qurious.data.copying import CLUES, SOURCES
from qurious.data.tagging import INDICATORS, POS_TAGS
from qurious.data.words import START, UNKNOWN
from qurious.models.attention.tiles import MASKED
from qurious.models.compute import Compute
from qurious.models.config import FIQGConfig
from qurious.models.dropout import Seeds, dropout, fold
from qurious.models.lstm import LSTM, linear
from qurious.models.model import Batch, Model, weight

TINY = 1e-30


class Source(NamedTuple):
    """An encoded question or fact."""

    states: Float[Array, "examples length width"]
    keys: Float[Array, "examples length attention"]
    words: Int[Array, "examples length"]
    copies: Int[Array, "examples length"]  # the output id that copying each word gives
    real: Bool[Array, "examples length"]


class State(NamedTuple):
    """Arrays start with [examples, beams]. Lists hold the question's part, then the fact's."""

    hidden: Array
    cell: Array
    contexts: list[Array]
    copying: list[Array]  # the probability of copying each position at the latest step
    covered: list[Array]


class Reader(nnx.Module):
    """A bidirectional LSTM, and additive attention over its states."""

    def __init__(self, config: FIQGConfig, compute: Compute, features: int) -> None:
        self.forward, self.backward = (LSTM(compute, features, config.width) for _ in range(2))
        self.key = linear(compute, 2 * config.width, config.attention_width)
        self.query = linear(compute, config.width, config.attention_width, bias=False)
        self.score = weight((config.attention_width,), ("mlp",), std=config.attention_width**-0.5)
        self.track = weight((2, config.attention_width), (None, "mlp"), std=0.5) if config.tracking else None

    def attend(self, source: Source, hidden: Array, copied: Array, covered: Array) -> Array:
        @jax.checkpoint  # this is the model's largest array, and cheaper to make again than to store
        def scores(keys: Array, query: Array, score: Array, track: Array | None, clues: tuple[Array, Array]) -> Array:
            x = keys[:, None] + query[:, :, None]
            x = x if track is None else x + clues[0][..., None] * track[0] + clues[1][..., None] * track[1]
            return (jnp.tanh(x) * score).sum(-1)

        follows = jnp.pad(copied[..., :-1], [(0, 0), (0, 0), (1, 0)])
        track = None if self.track is None else self.track[...]
        raw = scores(source.keys, self.query(hidden), self.score[...], track, (follows, covered))
        return jax.nn.softmax(jnp.where(source.real[:, None], raw, MASKED))


class FIQG(Model):
    def __init__(self, config: FIQGConfig, compute: Compute) -> None:
        self.config, self.compute = config, compute
        self.frozen = ("words",) if config.frozen_words else ()
        self.words = weight((config.vocabulary_size, config.word_width), ("vocab", "embed"), std=0.3)
        tables = {
            "pos": (len(POS_TAGS), config.pos_width),
            "mark": (len(INDICATORS), config.indicator_width),
            "clue": (CLUES, config.clue_width),
        }
        self.tags = nnx.Dict({name: weight(shape, (None, None), std=0.5) for name, shape in tables.items() if shape[1]})
        features = config.word_width + config.pos_width + config.indicator_width + config.clue_width
        self.readers = nnx.List([Reader(config, compute, features) for _ in SOURCES])
        contexts = 4 * config.width
        inputs = config.word_width + contexts
        self.decoder = LSTM(compute, inputs, config.width)
        # The paper's third term, the question's previous context, is already part of the decoder's input.
        self.readout = linear(compute, config.width + inputs, config.readout_width)
        self.output = linear(compute, config.readout_width // 2, config.generated_words)
        self.switch = linear(compute, config.width + contexts, 3)

    def encode(self, batch: Batch, length: int = 0, seeds: Seeds = None) -> list[Source]:
        sources = []
        for number, (name, reader) in enumerate(zip(SOURCES, self.readers, strict=True)):
            positions = jnp.arange(batch[name].shape[1])
            real = positions < batch[f"{name}_length"][:, None]
            own = None if seeds is None else fold(seeds[:, None], number, positions)
            ids = {kind: batch[f"{name}_{kind}"] for kind in self.tags}
            if "mark" in ids and self.config.combined_indicators:
                ids["mark"] = jnp.where(ids["mark"] > 2, ids["mark"] - 2, ids["mark"])
            words = dropout(self.words[...][batch[name]], fold(own, 0), self.compute.dropout)
            x = jnp.concatenate([words, *(self.tags[kind][...][ids[kind]] for kind in sorted(ids))], -1)
            states = jnp.concatenate([reader.forward.run(x, real), reader.backward.run(x, real, reverse=True)], -1)
            states = dropout(states, fold(own, 1), self.compute.dropout)
            sources.append(Source(states, reader.key(states), batch[name], batch[f"{name}_copy"], real))
        return sources

    def loss(self, batch: Batch, seed: Seeds, smoothing: float) -> Float[Array, ""]:
        seeds, targets = fold(seed, batch["examples"]), batch["targets"]
        sources = self.encode(batch, seeds=seeds)
        previous = jnp.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=START)
        positions = jnp.arange(targets.shape[1])
        seeds = None if seeds is None else fold(seeds[:, None], len(SOURCES), positions)

        def step(state: State, each: tuple[Array, Array, Array, Seeds]) -> tuple[State, tuple]:
            tokens, embedded, wanted, seeds = jax.tree.map(lambda x: x[:, None], each)
            state, features, generating = self._advance(sources, state, tokens, embedded, seeds)
            # Summing over every position that holds the word makes the likelihood exact.
            copied = sum(share.sum(-1) for share in self._matching(sources, state, wanted))
            return state, jax.tree.map(lambda x: x[:, 0], (features, generating, copied))

        inputs = jax.tree.map(lambda x: x.swapaxes(0, 1), (previous, self._embed(sources, previous), targets, seeds))
        outputs = jax.lax.scan(step, self._first_state(sources, 1), inputs)[1]
        features, generating, copied = (x.swapaxes(0, 1) for x in outputs)
        log_words = self._generate(features, seeds)
        word = jnp.where(jnp.arange(log_words.shape[-1]) == targets[..., None], jnp.exp(log_words), 0).sum(-1)
        losses = -(1 - smoothing) * jnp.log(generating * word + copied + TINY) - smoothing * log_words.mean(-1)
        return jnp.where(positions < batch["targets_length"][:, None], losses, 0).sum()

    def empty_state(self, memory: PyTree, beams: int, steps: int) -> State:
        return self._first_state(memory, beams)

    def step(
        self, memory: PyTree, state: State, tokens: Array, parents: Array, positions: Array
    ) -> tuple[Array, State]:
        def resume(old: Array, first: Array) -> Array:
            return jnp.where(positions[:, None, None] == 0, first, jnp.take_along_axis(old, parents[..., None], 1))

        state = jax.tree.map(resume, state, self._first_state(memory, tokens.shape[1]))
        state, features, generating = self._advance(memory, state, tokens, self._embed(memory, tokens), None)
        room = sum(source.copies.shape[1] for source in memory)
        total = jnp.pad(generating[..., None] * jnp.exp(self._generate(features, None)), [(0, 0), (0, 0), (0, room)])
        for source, copying in zip(memory, state.copying, strict=True):
            total = jax.vmap(lambda row, ids, more: row.at[:, ids].add(more))(total, source.copies, copying)
        return jnp.log(total + TINY), state

    def flops(self, lengths: dict[str, np.ndarray]) -> float:
        sizes = {name: np.prod(shape) for name, shape in self.shapes().items() if name.endswith("kernel")}
        reading = sum(size for name, size in sizes.items() if name.startswith("readers.0") and "query" not in name)
        read, written = lengths["question"] + lengths["fact"], lengths["targets"]
        pairs = (read * written).sum() * (self.config.attention_width + 2 * self.config.width)
        return 6 * float(read.sum() * reading + written.sum() * (sum(sizes.values()) - 2 * reading) + pairs)

    def _first_state(self, sources: list[Source], beams: int) -> State:
        backward = sources[0].states[:, :1, self.config.width :]
        hidden = jnp.repeat(backward, beams, axis=1)
        contexts = [jnp.zeros((*hidden.shape[:2], source.states.shape[2])) for source in sources]
        nothing = [jnp.zeros((*hidden.shape[:2], source.states.shape[1])) for source in sources]
        return State(hidden, jnp.zeros_like(hidden), contexts, nothing, nothing)

    def _embed(self, sources: list[Source], tokens: Int[Array, "examples count"]) -> Array:
        """An example's own ids stand for words of its input, which may still have an embedding."""
        words, copies = (jnp.concatenate([getattr(each, name) for each in sources], 1) for name in ("words", "copies"))
        copied = jnp.where(copies[:, None] == tokens[..., None], words[:, None], UNKNOWN).max(-1)
        return self.words[...][jnp.where(tokens < self.config.generated_words, tokens, copied)]

    @staticmethod
    def _matching(sources: list[Source], state: State, tokens: Array) -> list[Array]:
        """The probability with which each position was copied, if it holds the token."""
        pairs = zip(sources, state.copying, strict=True)
        return [jnp.where(source.copies[:, None] == tokens[..., None], copying, 0) for source, copying in pairs]

    def _advance(
        self, sources: list[Source], old: State, tokens: Array, embedded: Array, seeds: Seeds
    ) -> tuple[State, Array, Array]:
        """The next state, what the readout sees, and the probability of generating."""

        def read(weights: list[Array]) -> list[Array]:
            pairs = zip(weights, sources, strict=True)
            return [self.compute.einsum("ebl,elw->ebw", each, source.states, each.dtype) for each, source in pairs]

        tracking = self.config.tracking
        embedded = dropout(embedded, fold(seeds, 0), self.compute.dropout)
        matching = self._matching(sources, old, tokens)
        total = sum(share.sum(-1, keepdims=True) for share in matching) + 1e-4
        copied = [jax.lax.stop_gradient(share / total) for share in matching]  # where the last word came from
        covered = [before + now for before, now in zip(old.covered, copied, strict=True)]
        inputs = jnp.concatenate([embedded, *(read(copied) if tracking else old.contexts)], -1)
        hidden, cell = self.decoder.cell(self.decoder.input(inputs), old.hidden, old.cell)

        asking = hidden if tracking else old.hidden
        each = zip(self.readers, sources, copied, covered, strict=True)
        attention = [reader.attend(source, asking, *clues) for reader, source, *clues in each]
        rate = self.compute.attention_dropout
        contexts = read([dropout(weights, fold(seeds, 1 + index), rate) for index, weights in enumerate(attention)])
        switch = jax.nn.softmax(self.switch(jnp.concatenate([hidden, *contexts], -1)))
        copying = [switch[..., 1 + index, None] * weights for index, weights in enumerate(attention)]
        features = jnp.concatenate([hidden, embedded, *contexts] if tracking else [hidden, inputs], -1)
        return State(hidden, cell, contexts, copying, covered), features, switch[..., 0]

    def _generate(self, features: Array, seeds: Seeds) -> Array:
        pairs = self.readout(features).reshape(*features.shape[:-1], -1, 2)
        return jax.nn.log_softmax(self.output(dropout(pairs.max(-1), fold(seeds, 3), self.compute.dropout)))
