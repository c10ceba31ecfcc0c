from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.data.cache import Cache
from qurious.data.layouts import Packed
from qurious.data.sampler import Sampler, subset
from qurious.data.stream import Stream


class Examples:
    """Stands in for a cached split. Every token of example `i` is `i`, so 0 is a real token."""

    def __init__(self, inputs, sources=None):
        self.lengths = {"inputs": np.array(inputs), "targets": np.arange(len(inputs)) % 7 + 1}
        self.sources = np.zeros(len(inputs), int) if sources is None else np.array(sources)

    def __len__(self):
        return len(self.sources)

    def __getitem__(self, index):
        return {name: np.full(lengths[index], index) for name, lengths in self.lengths.items()}


def sampler(split, arrangement="packed", batch_size=1, row_length=64, seed=0, **options):
    return Sampler(
        split, Packed.streams, arrangement, row_length=row_length, batch_size=batch_size, seed=seed, **options
    )


def epoch(source, number):
    rows = source.rows_per_epoch
    return [row for step in range(number * rows, (number + 1) * rows) for row in source.rows(step)]


lengths = st.lists(st.integers(1, 64), min_size=1, max_size=200)
many = np.random.default_rng(0).integers(5, 50, 2000)


@given(lengths=lengths, arrangement=st.sampled_from(["packed", "single", "bucketed"]), number=st.integers(0, 10**6))
def test_any_epoch_holds_each_example_once_in_rows_that_fit(lengths, arrangement, number):
    rows = epoch(sampler(Examples(lengths), arrangement), number)
    assert sorted(np.concatenate(rows)) == list(range(len(lengths)))
    assert max(sum(lengths[index] for index in row) for row in rows) <= 64


def test_epochs_and_seeds_give_examples_new_neighbours():
    def neighbours(seed, number):
        return {frozenset(row) for row in epoch(sampler(Examples(many), seed=seed), number) if len(row) > 1}

    assert neighbours(0, 0) == neighbours(0, 0)
    for other in (neighbours(0, 1), neighbours(1, 0)):
        assert len(neighbours(0, 0) & other) < 0.05 * len(other)


def test_a_far_step_is_found_without_replay():
    source = sampler(Examples(many), batch_size=4)
    assert len(source.rows(10**12)) == 4
    assert source._sources[0].epoch.cache_info().misses <= 3


def test_mixture_rates_count_examples_not_rows():
    split = Examples([4] * 300 + [60] * 100, sources=[0] * 300 + [1] * 100)
    source = sampler(split, batch_size=50, rates={0: 1, 1: 3})
    drawn = Counter(split.sources[np.concatenate([row for step in range(200) for row in source.rows(step)])])
    assert drawn[1] / drawn[0] == pytest.approx(3, rel=0.02)


@given(sizes=st.tuples(st.integers(1, 100), st.integers(1, 100)), seed=st.integers(0, 9))
def test_subsets_are_nested(sizes, seed):
    small, large = (subset(100, size, seed) for size in sorted(sizes))
    assert len(set(small)) == min(sizes) and set(small) <= set(large)


@given(lengths=lengths, shards=st.integers(1, 5), microbatches=st.integers(1, 3), step=st.integers(0, 1000))
def test_every_way_to_cut_a_batch_gives_the_same_tokens_the_same_places(lengths, shards, microbatches, step):
    def tokens(shards, microbatches):
        stream = Stream(sampler(Examples(lengths), batch_size=6), Packed(-1), shards=shards, microbatches=microbatches)
        found = []
        for arrays in stream.batch(step, range(shards)).shards.values():
            for side in ("input", "target"):
                real = arrays[f"{side}_stop"] > 0
                columns = (arrays[name][real] for name in (f"{side}s", f"{side}_examples", f"{side}_positions"))
                found += [(side, *each) for each in zip(*columns, strict=True)]
        return sorted(found)

    assert tokens(shards, microbatches) == tokens(1, 1)


def test_the_decoder_reads_each_target_one_step_late_and_sees_its_own_input():
    examples = [
        {"inputs": np.array([0, 7, 2]), "targets": np.array([5, 2])},
        {"inputs": np.array([0, 2]), "targets": np.array([8, 9, 2])},
    ]
    batch = {name: x.tolist() for name, x in Packed(0).for_training(examples, 0, 1, (6, 6)).items()}
    assert (batch["previous"], batch["targets"]) == ([0, 5, 0, 8, 9, 0], [5, 2, 8, 9, 2, 0])
    assert (batch["source_start"], batch["source_stop"]) == ([0, 0, 3, 3, 3, 0], [3, 3, 5, 5, 5, 0])
    assert (batch["input_positions"], batch["input_stop"]) == ([0, 1, 2, 0, 1, 0], [3, 3, 3, 5, 5, 0])


@pytest.mark.parametrize(("task", "folder"), [("community_qa", "stackexchange"), ("squad", "squad"), ("nq", "nq")])
def test_real_rows_are_at_least_95_percent_real_tokens(qurious, real_data, task, folder):
    files = ["--gin_file=models/roberta_base.gin", f"--gin_file=tasks/{task}.gin"]
    split = Cache(Path(qurious("prepare", *files, f"--gin.DATA={real_data / folder}").out.strip())).splits["train"]
    assert split.lengths["inputs"].sum() / (512 * sampler(split, row_length=512).rows_per_epoch) >= 0.95
