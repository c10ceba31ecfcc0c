"""Orbax checkpoints: `checkpoint_<step>/` holds `weights`, `optimizer` and `progress`."""

import dataclasses
import functools
import json
import logging
import re
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, PyTree

from qurious import storage
from qurious.errors import UserError


@dataclasses.dataclass
class Progress:
    """All that a resumed run needs beside its arrays. The data stream needs only the step."""

    step: int = 0
    skipped: int = 0
    best_step: int | None = None
    best_score: float | None = None  # higher is better, so a loss is negated
    stale: int = 0  # validations since the best
    checksums: dict[str, int] = dataclasses.field(default_factory=dict)


class Damaged(UserError):
    pass


@functools.cache
def _orbax() -> Any:
    import orbax.checkpoint

    logging.getLogger("absl").setLevel(logging.CRITICAL)  # every failure also reaches us as an exception
    return orbax.checkpoint


@jax.jit
def _checksum(tree: PyTree) -> Array | int:
    """Orbax does not notice a flipped bit in an array. A wrapping sum is the same on any mesh."""
    return sum(jax.lax.bitcast_convert_type(x, jnp.uint32).sum(dtype=jnp.uint32) for x in jax.tree.leaves(tree))


class Checkpoints:
    def __init__(self, folder: storage.AnyPath) -> None:
        self.folder = folder
        self._writer: Any = None

    def path(self, step: int) -> storage.AnyPath:
        return self.folder / f"checkpoint_{step}"

    def steps(self) -> list[int]:
        """The finished ones. Orbax renames a local folder when it is whole, and marks one in a bucket."""
        names = (re.fullmatch(r"checkpoint_(\d+)", child.name) for child in self.folder.iterdir())
        steps = sorted(int(name[1]) for name in names if name)
        remote = storage.is_remote(self.folder)
        return [step for step in steps if not remote or (self.path(step) / "commit_success.txt").exists()]

    def progress(self, step: int) -> Progress:
        try:
            return msgspec.convert(json.loads((self.path(step) / "progress" / "metadata").read_bytes()), Progress)
        except (FileNotFoundError, ValueError) as error:
            raise Damaged(f"{self.path(step)} is damaged: {error}") from error

    def best(self) -> int:
        """The step that validation chose, or else the latest."""
        if not (steps := self.steps()):
            raise UserError(f"{self.folder} has no checkpoint yet")
        best = self.progress(steps[-1]).best_step
        return best if best is not None and best in steps else steps[-1]

    def restore(self, step: int, targets: dict[str, PyTree]) -> dict[str, PyTree]:
        """Reads items straight into the shardings of `targets`, whatever mesh saved them."""
        ocp, expected = _orbax(), self.progress(step).checksums
        items = {
            name: ocp.args.PyTreeRestore(target, restore_args=ocp.checkpoint_utils.construct_restore_args(target))
            for name, target in targets.items()
        }
        try:
            restored = ocp.Checkpointer(ocp.CompositeCheckpointHandler()).restore(
                self.path(step), ocp.args.Composite(**items)
            )
        except (MemoryError, PermissionError, jax.errors.JaxRuntimeError):
            raise
        except Exception as error:  # Orbax and TensorStore raise many kinds, some of them bare
            raise Damaged(f"{self.path(step)} is damaged: {str(error)[:300]}") from error
        for name in targets:
            if int(_checksum(restored[name])) != expected.get(name):
                raise Damaged(f"{self.path(step)} is damaged: the checksum of its {name} is wrong")
        return {name: restored[name] for name in targets}

    def save(self, items: dict[str, PyTree], progress: Progress) -> None:
        """Returns once the arrays are copied off the devices; writing goes on in the background."""
        ocp = _orbax()
        if self._writer is None:
            # Trained weights hardly compress, and the attempt would take a core from training.
            handlers = {name: ocp.PyTreeCheckpointHandler(use_compression=False) for name in items}
            whole = ocp.CompositeCheckpointHandler(**handlers, progress=ocp.JsonCheckpointHandler())
            self._writer = ocp.AsyncCheckpointer(whole, timeout_secs=3600)
        self.wait()
        stamped = dataclasses.replace(progress, checksums={name: int(_checksum(tree)) for name, tree in items.items()})
        arrays = {name: ocp.args.PyTreeSave(tree) for name, tree in items.items()}
        arguments = ocp.args.Composite(**arrays, progress=ocp.args.JsonSave(dataclasses.asdict(stamped)))
        self._guarded(lambda: self._writer.save(self.path(progress.step), args=arguments))

    def check(self) -> None:
        """Raises if a save in the background has failed."""
        if self._writer is not None:
            self._guarded(self._writer.check_for_errors)

    def wait(self) -> None:
        if self._writer is not None:
            self._guarded(self._writer.wait_until_finished)

    def _guarded(self, action: Any) -> None:
        try:
            action()
        except jax.errors.JaxRuntimeError:
            raise
        except Exception as error:
            raise UserError(
                f"a checkpoint could not be written to {self.folder}; the earlier ones are whole: {str(error)[:300]}"
            ) from error

    def prune(self, keep: Collection[int]) -> None:
        """Deletes other checkpoints, and what a killed save or deletion left behind."""
        finished = self.steps()
        for child in list(self.folder.iterdir()):
            name = re.fullmatch(r"checkpoint_(\d+)(\.orbax-checkpoint-tmp.*|\.deleted)?", child.name)
            if name and (name[2] or int(name[1]) not in keep or int(name[1]) not in finished):
                if storage.is_remote(child):
                    (child / "commit_success.txt").unlink(missing_ok=True)
                elif not name[2]:
                    child = child.rename(child.with_name(f"{child.name}.deleted"))
                child.rmtree()

    def set_aside(self, step: int) -> str:
        names = (f"damaged_checkpoint_{step}{f'_{number}' * (number > 1)}" for number in range(1, 1000))
        name = next(name for name in names if not (self.folder / name).exists())
        self.path(step).rename(self.folder / name)
        return name
