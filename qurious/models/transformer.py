"""The encoder-decoder Transformer, in BERT's style (Rothe et al., 2019) or in T5's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PyTree

from qurious.models import kv_cache
from qurious.models.attention.dispatch import attend
from qurious.models.attention.tiles import MASKED, Options, Spans
from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.models.dropout import Seeds, dropout, fold
from qurious.models.layers import Attention, Layer, Norm, Tokens, activate, dense, relative_buckets
from qurious.models.model import Batch, Model, weight


def padded(vocabulary_size: int) -> int:
    """Matrix units and tensor sharding both want a round number of rows."""
    return -(-vocabulary_size // 128) * 128


def _table(config: TransformerConfig) -> nnx.Param:
    return weight((padded(config.vocabulary_size), config.width), ("vocab", "embed"), std=config.init_std)


class Stack(nnx.Module):
    """An encoder, or the part of a decoder that a shared model takes from its encoder."""

    def __init__(self, config: TransformerConfig, compute: Compute, layers: int, own_words: bool) -> None:
        self.words = _table(config) if own_words else None
        self.positions = (
            weight((config.buckets, config.heads), (None, None), std=config.init_std)
            if config.t5
            else weight((config.max_positions, config.width), (None, "embed"), std=config.init_std)
        )
        self.norm = Norm(config)  # BERT's follows the embeddings, and T5's the last layer
        self.layers = nnx.List([Layer(config, compute) for _ in range(layers)])


class Head(nnx.Module):
    def __init__(self, config: TransformerConfig, compute: Compute) -> None:
        bert = not config.t5
        self.transform = dense(config, compute, (config.width, config.width), ("embed", None)) if bert else None
        self.norm = Norm(config) if bert else None
        self.bias = weight((padded(config.vocabulary_size),), ("vocab",)) if bert else None
        self.words = None if config.tied else _table(config)


class Transformer(Model):
    def __init__(self, config: TransformerConfig, compute: Compute, longest: int = 512) -> None:
        self.config, self.compute, self.longest = config, compute, longest
        depth = config.decoder_layers or config.layers
        self.encoder = Stack(config, compute, config.layers, own_words=True)
        self.decoder = None if config.shared else Stack(config, compute, depth, own_words=not config.t5)
        self.cross = nnx.List([Attention(config, compute, cross=True) for _ in range(depth)])
        self.head = Head(config, compute)

    def encoder_states(self, batch: Batch, seed: Seeds = None) -> Tokens:
        seeds = fold(seed, 0, batch["input_examples"], batch["input_positions"])
        spans = Spans(batch["input_start"], batch["input_stop"])
        bias = self._bias(self.encoder, causal=False)

        def layer(x: Tokens, own: Layer, seeds: Seeds) -> Tokens:
            def within(qkv: Array) -> Array:
                return attend(self.compute, self._options(), (qkv,), spans, bias, fold(seeds, 0))

            return own.feed_forward(own.attention(x, within, fold(seeds, 1)), fold(seeds, 2))

        x = self._embed(self.encoder, batch["inputs"], batch["input_positions"], seeds)
        return self._finish(self.encoder, self._repeat(layer, x, self.encoder.layers, seeds), seeds)

    def logits(self, batch: Batch, seed: Seeds = None) -> Float[Array, "tokens vocabulary"]:
        """Teacher-forced logits for each target token."""
        encoded, stack = self.encoder_states(batch, seed), self._decoder
        seeds = fold(seed, 1, batch["target_examples"], batch["target_positions"])
        so_far = Spans(batch["target_start"], batch["target_stop"])
        source = Spans(batch["source_start"], batch["source_stop"])
        bias = self._bias(stack, causal=True)

        def layer(x: Tokens, parts: tuple[Layer, Attention], seeds: Seeds) -> Tokens:
            own, cross = parts

            def within(qkv: Array) -> Array:
                return attend(self.compute, self._options(causal=True), (qkv,), so_far, bias, fold(seeds, 0))

            def across(q: Array) -> Array:
                return attend(self.compute, self._options(), (q, cross.read(encoded)), source, None, fold(seeds, 3))

            x = cross(own.attention(x, within, fold(seeds, 1)), across, fold(seeds, 4))
            return own.feed_forward(x, fold(seeds, 2))

        x = self._embed(stack, batch["previous"], batch["target_positions"], seeds)
        x = self._repeat(layer, x, list(zip(stack.layers, self.cross, strict=True)), seeds)
        return self._predict(self._finish(stack, x, seeds))

    def loss(self, batch: Batch, seed: Seeds, smoothing: float) -> Float[Array, ""]:
        logits, size = self.logits(batch, seed), self.config.vocabulary_size
        # A masked sum, where a gather would make a sharded vocabulary travel.
        words = jnp.arange(logits.shape[-1])
        wanted = (words == batch["targets"][:, None]) * (1 - smoothing) + (words < size) * (smoothing / size)
        losses = jax.nn.logsumexp(logits, -1) - (wanted * logits).sum(-1)
        return jnp.where(batch["target_stop"] > 0, losses, 0).sum()

    def encode(self, batch: Batch, length: int) -> PyTree:
        encoded = self.encoder_states(batch)
        rows = jnp.minimum(batch["example_start"][:, None] + jnp.arange(length), len(encoded) - 1)
        layers = [kv_cache.by_example(cross.read(encoded), rows) for cross in self.cross]
        return {"layers": layers, "lengths": batch["example_length"]}

    def empty_state(self, memory: PyTree, beams: int, steps: int) -> PyTree:
        shape = (len(memory["lengths"]), self.config.heads, steps, beams, self.config.head_width)
        return kv_cache.empty(len(self.cross), shape, self.compute.dtype)

    def step(
        self, memory: PyTree, state: PyTree, tokens: Array, parents: Array, positions: Array
    ) -> tuple[Array, PyTree]:
        stack, scale = self._decoder, self._options().scale
        cache = kv_cache.Step(scale, state, parents, positions, self._bias(stack, causal=True))
        x = self._embed(stack, tokens.ravel(), jnp.repeat(positions, tokens.shape[1]), None)
        for own, cross, source in zip(stack.layers, self.cross, memory["layers"], strict=True):
            x = own.attention(x, cache.within)
            x = own.feed_forward(cross(x, functools.partial(cache.across, source, memory["lengths"])))
        logits = self._predict(self._finish(stack, x, None))
        return jax.nn.log_softmax(logits).reshape(*tokens.shape, -1), cache.state()

    def flops(self, lengths: dict[str, np.ndarray]) -> float:
        config, depth = self.config, len(self.cross)
        inputs, targets = lengths["inputs"].astype(float), lengths["targets"].astype(float)
        inner = config.heads * config.head_width
        layer = config.width * (4 * inner + (3 if config.gated else 2) * config.mlp_width)
        half_cross = 2 * config.width * inner
        head = config.width * (config.vocabulary_size + (0 if config.t5 else config.width))
        weights = inputs * (config.layers * layer + depth * half_cross) + targets * (
            depth * (layer + half_cross) + head
        )
        pairs = config.layers * inputs**2 + depth * targets * ((targets + 1) / 2 + inputs)
        return 6 * float((weights + 2 * inner * pairs).sum())

    @property
    def _decoder(self) -> Stack:
        return self.encoder if self.decoder is None else self.decoder

    def _words(self, owner: Stack | Head) -> Array:
        if owner.words is not None:
            return owner.words[...]
        return self._words(self._decoder if owner is self.head else self.encoder)

    def _options(self, causal: bool = False) -> Options:
        scale = 1.0 if self.config.t5 else self.config.head_width**-0.5
        return Options(scale, self.compute.attention_dropout, causal, self.longest)

    def _bias(self, stack: Stack, causal: bool) -> Float[Array, "heads offsets"] | None:
        return stack.positions[...][relative_buckets(self.config, causal)].T if self.config.t5 else None

    def _embed(self, stack: Stack, tokens: Int[Array, " tokens"], positions: Array, seeds: Seeds) -> Tokens:
        x = self.compute.constrain(self._words(stack)[tokens].astype(jnp.float32), "batch", None)
        x = x if self.config.t5 else stack.norm(x + stack.positions[...][positions])
        return dropout(x.astype(self.compute.dtype), fold(seeds, 0), self.compute.dropout)

    def _finish(self, stack: Stack, x: Tokens, seeds: Seeds) -> Tokens:
        return dropout(stack.norm(x), fold(seeds, 1), self.compute.dropout) if self.config.t5 else x

    def _predict(self, x: Tokens) -> Float[Array, "tokens vocabulary"]:
        head, config = self.head, self.config
        if head.transform is not None and head.norm is not None:
            x = head.norm(activate(config.activation, head.transform(x)))
        x = x * config.width**-0.5 if config.scaled_output else x
        logits = self.compute.product(x, self._words(head), turned=True).astype(jnp.float32)
        logits = logits if head.bias is None else logits + head.bias[...]
        logits = jnp.where(jnp.arange(logits.shape[-1]) < config.vocabulary_size, logits, MASKED)
        return self.compute.constrain(logits, "batch", "vocab")

    def _repeat(self, layer: Callable[..., Tokens], x: Tokens, parts: Sequence[Any], seeds: Seeds) -> Tokens:
        """Applies the layers in turn. A scan stacks their weights here, so checkpoints have one layout."""
        graph = nnx.graphdef(parts[0])
        states = [nnx.state(part) for part in parts]

        def apply(x: Tokens, state: nnx.State, index: Array) -> Tokens:
            return layer(x, nnx.merge(graph, state), fold(seeds, 2 + index))

        apply = jax.checkpoint(apply) if self.compute.remat else apply
        if self.compute.scan:
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
            return jax.lax.scan(lambda x, each: (apply(x, *each), None), x, (stacked, jnp.arange(len(parts))))[0]
        once = jax.jit(apply)  # traced once, however many layers there are
        for index, state in enumerate(states):
            x = once(x, state, index)
        return x
