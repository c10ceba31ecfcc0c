"""What a run would ask of a cluster, worked out from its settings alone: no data, weights or devices."""

import math
from typing import Any

import numpy as np
from jax.sharding import AbstractMesh

from qurious import families
from qurious.models.compute import Compute
from qurious.settings import Given
from qurious.training import defaults, resolution, sharding

DEVICE_BYTES = {"cpu": sharding.CPU_BYTES, "gpu": 60 << 30, "tpu": 30 << 30}  # what JAX takes of 80 GB and 32 GB
AMPLE_ROWS = 1 << 40  # in an epoch, so that the corpus does not limit the batch


def plan(given: Given, devices: int, platform: str, memory: int | None) -> dict[str, Any]:
    """The trainer's own choices. Bytes are for one device; FLOPs take each row for one example of full length."""
    family = _family(given)
    settings = family.settings
    placement = sharding.place(family, devices, memory or DEVICE_BYTES[platform])
    rows = settings.training.batch_size or defaults.batch_size(family, AMPLE_ROWS, platform, placement.shards)
    family = families.family(settings.updated({"training": {"batch_size": rows}}))
    precision = settings.training.precision or ("float32" if platform == "cpu" else "bfloat16")
    mesh: Any = AbstractMesh(placement.shape, sharding.AXES)
    compute = Compute(
        precision, platform, remat=settings.hardware.remat, mesh=mesh, rules=sharding.rules(settings.hardware)
    )
    model, parts = family.model(Compute()), sharding.microbatches(family, compute, placement)

    declared, groups, own = model.declared(), dict[tuple, dict[str, Any]](), {}
    for name, shape in model.shapes().items():
        where = compute.sharding(declared[name].axes, shape)
        piece = where.shard_shape(shape)
        axes = [
            [axis for axis in np.ravel(entry or ()).tolist() if mesh.shape[axis] > 1] for entry in tuple(where.spec)
        ]
        group = {"example": name, "count": 0, "shape": shape, "split_over": axes, "on_a_device": piece}
        groups.setdefault((shape, declared[name].axes), group)["count"] += 1
        own[name] = 4 * math.prod(piece)
    trained = sum(size for name, size in own.items() if name not in model.frozen)
    sizes = {
        "weights": sum(own.values()),
        "gradients": trained,
        "optimizer": 2 * trained,
        "activations": math.ceil(rows / (placement.shards * parts)) * sharding.row_bytes(family, compute),
    }
    return {
        "parameters": sharding.parameters(family),
        "devices": devices,
        "platform": platform,
        "precision": precision,
        "mesh": dict(zip(sharding.AXES, placement.shape, strict=True)),
        "batch_size": rows,
        "accumulation": parts,
        "lengths": family.lengths,
        "flops_per_step": rows * model.flops({name: np.array([size]) for name, size in family.lengths.items()}),
        "bytes_per_device": sizes | {"total": sum(sizes.values()), "available": placement.memory},
        "weights": sorted(groups.values(), key=lambda group: -group["count"] * math.prod(group["shape"])),
    }


def _family(given: Given) -> families.Family:
    """A pretrained model is asked only for its architecture, and a learnt vocabulary is as large as allowed."""
    task = next((kind.default_task for name, kind in families.FAMILIES.items() if name in given), "community_qa")
    data, start = {"task": task} | given.get("data", {}), given.get("start", {}) | {"warm": False}
    settings, origin = resolution.fresh(given | {"data": data, "start": start})
    learnt = {name: {"vocabulary_size": settings.data.vocabulary_size} for name in settings.models}
    return families.family(settings if origin else settings.updated(learnt))
