"""Decodes many examples on this host's devices, giving each finished slot a new example."""

import concurrent.futures
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from qurious import runtime
from qurious.data.formatting import Example
from qurious.data.layouts import Layout
from qurious.data.vocabulary import Vocabulary
from qurious.decoding import schedule, search
from qurious.decoding.options import Search
from qurious.models.model import Batch, Model, Weights

Candidates = list[tuple[list[int], float]]  # token ids and score, best first
# Beams in flight: enough to keep the products efficient, and no more, since every one reads its own cache.
ROWS = {"cpu": 128, "gpu": 2048, "tpu": 2048}
# XLA keeps much of a CPU step on one core, so a long job runs as two halves that fill each other's gaps.
CPU_LANES = 2


class Slots(NamedTuple):
    memory: PyTree
    state: PyTree
    hypotheses: search.Hypotheses


class Engine:
    def __init__(self, model: Model, layout: Layout, options: Search, vocabulary: Vocabulary) -> None:
        assert options.max_length is not None
        self.model, self.layout, self.options = model, layout, options
        self.steps, self.end, self.banned = options.max_length, vocabulary.end, vocabulary.banned
        self._begin = functools.partial(search.begin, options, steps=self.steps, start=vocabulary.start, end=self.end)
        self._empty = jax.jit(self._empty_slots, static_argnames="shape")
        jit = functools.partial(jax.jit, compiler_options=runtime.compiler_options(jax.default_backend()))
        self._admit = jit(self._admit_group, donate_argnames="slots", static_argnames="shape")
        self._advance = jit(self._advance_until, donate_argnames="slots")
        self._encode = jax.jit(
            lambda weights, batch, length: model.bind(weights).encode(batch, length), static_argnums=2
        )

    def __call__(
        self,
        replicas: Sequence[Weights],
        examples: Sequence[Example],
        identities: Sequence[int],
        finished: Callable[[int], object] = lambda count: None,
    ) -> list[Candidates]:
        """`replicas` holds the weights once for each device to use; `finished` hears of progress."""
        results: dict[int, Candidates] = {}
        lengths = [max(len(example[name]) for name in self.layout.streams[:-1]) for example in examples]
        if jax.default_backend() == "cpu" and len(replicas) == 1 and len(examples) >= ROWS["cpu"]:
            replicas = [*replicas] * CPU_LANES
        abandoned = threading.Event()

        def work(number: int) -> None:
            share, weights = range(number, len(examples), len(replicas)), replicas[number]
            (device,) = next(iter(weights.values())).devices()
            most_slots = self._most_slots(weights, device, 1 << (max(lengths, default=1) - 1).bit_length())
            with jax.default_device(device):
                for shape, groups in schedule.plan([lengths[index] for index in share], most_slots):
                    queue = [[share[index] for index in group] for group in groups]
                    for done in self._drain(weights, shape, queue, examples, identities):
                        if abandoned.is_set():
                            return
                        results.update(done)
                        finished(len(done))

        if len(replicas) == 1:
            work(0)
        else:
            with concurrent.futures.ThreadPoolExecutor(len(replicas)) as pool:
                try:
                    for each in concurrent.futures.as_completed(pool.submit(work, n) for n in range(len(replicas))):
                        each.result()
                finally:
                    abandoned.set()  # or a failure, or Ctrl-C, would wait for every example
        return [results[index] for index in range(len(examples))]

    def _most_slots(self, weights: Weights, device: jax.Device, longest: int) -> int:
        slots = max(ROWS[device.platform] // max(self.options.width, 4), 1)
        if memory := device.memory_stats():
            one = schedule.Shape(1, longest, 1, longest)
            batch = self.layout.for_decoding([], 1, longest, longest)
            leaves = jax.tree.leaves(self._empty.eval_shape(weights, batch, shape=one))
            each = sum(math.prod(x.shape) * x.dtype.itemsize for x in leaves)
            slots = min(slots, max((memory["bytes_limit"] - memory["bytes_in_use"]) // (3 * each), 1))
        return 1 << (slots.bit_length() - 1)

    def _drain(
        self,
        weights: Weights,
        shape: schedule.Shape,
        queue: list[list[int]],
        examples: Sequence[Example],
        identities: Sequence[int],
    ) -> Iterator[dict[int, Candidates]]:
        """Yields the results of examples as they finish, by index."""

        def lay_out(group: Sequence[int]) -> dict[str, np.ndarray]:
            return self.layout.for_decoding([examples[i] for i in group], shape.group, shape.length, shape.tokens)

        slots = self._empty(weights, lay_out([]), shape=shape)
        tenants = np.full(shape.slots, -1)
        while queue or (tenants >= 0).any():
            while queue and len(queue[-1]) <= (tenants < 0).sum():
                group = queue.pop()
                places = np.full(shape.group, shape.slots, np.int32)
                identity = np.zeros(shape.group, np.int32)
                places[: len(group)] = np.flatnonzero(tenants < 0)[: len(group)]
                identity[: len(group)] = [identities[index] % 2**31 for index in group]
                tenants[places[: len(group)]] = group
                slots = self._admit(weights, slots, lay_out(group), places, identity, shape=shape)
            slots = self._advance(weights, slots, np.int32(shape.slots - len(queue[-1]) if queue else 0))
            now = slots.hypotheses
            active, sequences, scores = jax.device_get((now.active, now.done, now.done_scores))
            leaving = np.flatnonzero((tenants >= 0) & ~active)
            yield {int(tenants[slot]): self._candidates(sequences[slot], scores[slot]) for slot in leaving}
            tenants[leaving] = -1

    def _candidates(self, sequences: np.ndarray, scores: np.ndarray) -> Candidates:
        best = np.argsort(-scores, kind="stable")[: self.options.n_best]
        found = [index for index in best if scores[index] > search.NEVER] or best[:1]
        return [(sequences[i][sequences[i] != self.end].tolist(), float(scores[i])) for i in found]

    def _empty_slots(self, weights: Weights, batch: Batch, shape: schedule.Shape) -> Slots:
        encoded = jax.eval_shape(lambda: self._encode(weights, batch, shape.length))
        memory = jax.tree.map(lambda x: jnp.zeros((shape.slots, *x.shape[1:]), x.dtype), encoded)
        state = self.model.empty_state(memory, self.options.width, self.steps)
        return Slots(memory, state, self._begin(jnp.full(shape.slots, -1, jnp.int32)))

    def _admit_group(
        self, weights: Weights, slots: Slots, batch: Batch, places: Array, identity: Array, shape: schedule.Shape
    ) -> Slots:
        arriving = self._encode(weights, batch, shape.length), self._begin(identity)
        memory, hypotheses = jax.tree.map(
            lambda old, new: old.at[places].set(new, mode="drop"), (slots.memory, slots.hypotheses), arriving
        )
        return Slots(memory, slots.state, hypotheses)

    def _advance_until(self, weights: Weights, slots: Slots, most_active: Array) -> Slots:
        def step(carry: tuple[PyTree, search.Hypotheses]) -> tuple[PyTree, search.Hypotheses]:
            state, now = carry
            position = jnp.minimum(now.position, self.steps - 1)
            log_probs, state = self.model.bind(weights).step(slots.memory, state, now.last, now.parents, position)
            return state, search.extend(self.options, now, log_probs, self.end, self.banned)

        carry = jax.lax.while_loop(lambda carry: carry[1].active.sum() > most_active, step, slots[1:])
        return Slots(slots.memory, *carry)
