"""The device mesh, the rules that put logical axes on it, and how much work a device takes at once."""

import dataclasses
import math

import jax
from jax.experimental import mesh_utils
from jax.sharding import Mesh

from qurious.errors import UserError, unknown
from qurious.families import Family
from qurious.memory import capacity
from qurious.models.compute import Compute
from qurious.settings import Hardware

AXES = ("data", "fsdp", "tensor")
RULES = {"batch": ("data", "fsdp"), "embed": ("fsdp",), "heads": ("tensor",), "mlp": ("tensor",), "vocab": ("tensor",)}
STATE_BYTES = 16  # for each parameter: the weight, its gradient and Adam's two moments
CPU_BYTES = 12 << 30  # the most that a run plans for, however large the machine


@dataclasses.dataclass(frozen=True)
class Placement:
    data: int
    fsdp: int
    tensor: int
    memory: int  # bytes on one device

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.data, self.fsdp, self.tensor

    @property
    def shards(self) -> int:
        """Into how many parts a batch is cut."""
        return self.data * self.fsdp


def device_memory() -> int:
    """A CPU reports no limit, and leaves half of its memory to other programs."""
    stats = jax.local_devices()[0].memory_stats()
    return (stats or {}).get("bytes_limit") or min(capacity() // 2, CPU_BYTES)


def parameters(family: Family) -> int:
    return sum(map(math.prod, family.model(Compute()).shapes().values()))


def place(family: Family, devices: int, memory: int) -> Placement:
    """Replicates, which communicates least, until the state would take over a quarter of a device."""
    hardware = family.settings.hardware
    if devices % (hardware.tensor * (hardware.fsdp or 1)):
        sizes = f"Hardware.fsdp={hardware.fsdp or 1} times Hardware.tensor={hardware.tensor}"
        raise UserError(f"{sizes} does not divide the {devices} devices")
    rest, state = devices // hardware.tensor, STATE_BYTES * parameters(family) / hardware.tensor
    enough = (size for size in range(1, rest + 1) if rest % size == 0 and state / size <= memory / 4)
    fsdp = hardware.fsdp or next(enough, rest)
    return Placement(rest // fsdp, fsdp, hardware.tensor, memory)


def rules(hardware: Hardware) -> tuple[tuple[str, tuple[str, ...]], ...]:
    for name in (hardware.rules or {}).keys() - (RULES.keys() - {"batch"}):
        raise unknown("logical axis in Hardware.rules", name, RULES.keys() - {"batch"})
    return tuple((RULES | (hardware.rules or {})).items())


def mesh(placement: Placement) -> Mesh:
    return Mesh(mesh_utils.create_device_mesh(placement.shape, allow_split_physical_axes=True), AXES)


def row_bytes(family: Family, compute: Compute) -> int:
    return family.activations(compute.remat) * compute.dtype.itemsize


def microbatches(family: Family, compute: Compute, placement: Placement) -> int:
    """The fewest whose activations fit beside the state."""
    if chosen := family.settings.hardware.accumulation:
        return chosen
    rows = math.ceil((family.settings.training.batch_size or 1) / placement.shards)
    state = STATE_BYTES * parameters(family) / (placement.fsdp * placement.tensor)
    room = max(0.75 * (placement.memory - state), placement.memory / 4)
    return math.ceil(rows / max(room // row_bytes(family, compute), 1))
