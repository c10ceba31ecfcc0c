"""Puts batches on the devices, a little ahead of the step that needs them."""

import collections
import concurrent.futures
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from qurious.data.stream import LocalBatch
from qurious.models.model import Batch
from qurious.training.sharding import RULES

T = TypeVar("T")


class Feeder:
    def __init__(self, mesh: Mesh) -> None:
        self.sharding = NamedSharding(mesh, PartitionSpec(None, RULES["batch"]))
        by_shard = mesh.devices.reshape(-1, mesh.shape["tensor"])
        self.shards = len(by_shard)
        everywhere = [(device, shard) for shard, devices in enumerate(by_shard) for device in devices]
        self._places = {device: shard for device, shard in everywhere if device.process_index == jax.process_index()}
        self.local_shards = sorted(set(self._places.values()))

    def __call__(self, local: LocalBatch) -> Batch:
        parts = [local.shards[shard] for shard in self._places.values()]
        placed = jax.device_put(parts, list(self._places))

        def assemble(name: str, sample: np.ndarray) -> jax.Array:
            shape = (len(sample), sample.shape[1] * self.shards, *sample.shape[2:])
            return jax.make_array_from_single_device_arrays(shape, self.sharding, [part[name] for part in placed])

        return {name: assemble(name, sample) for name, sample in parts[0].items()}


def ahead(make: Callable[[int], T], steps: Iterable[int], depth: int = 2) -> Iterator[T]:
    """`map(make, steps)`, worked out in a thread."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting: collections.deque[concurrent.futures.Future[T]] = collections.deque()
        for step in steps:
            waiting.append(pool.submit(make, step))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
