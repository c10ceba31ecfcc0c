"""Orbax checkpoints: `checkpoint_<step>/` holds `weights`, `optimizer` and `progress`."""

import dataclasses
import functools
import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, PyTree

from qurious import hosts, storage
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
    def __init__(self, path: storage.AnyPath, step: int, problem: object) -> None:
        super().__init__(f"{path} is damaged: {problem}")
        self.step, self.problem = step, str(problem)


@functools.cache
def _orbax() -> Any:
    import orbax.checkpoint

    logging.getLogger("absl").setLevel(logging.CRITICAL)  # every failure also reaches us as an exception
    report = sys.unraisablehook

    def unless_abandoned(event: Any) -> None:
        """When one array fails, Orbax abandons the others, and each would print a traceback of its own."""
        cause = event.exc_value and event.exc_value.__cause__
        if not isinstance(cause, GeneratorExit) and str(event.exc_value) != "Event loop is closed":
            report(event)

    def of_another_library(record: logging.LogRecord) -> bool:
        """Those that had failed too would be logged by asyncio, as exceptions that nobody retrieved."""
        frames = traceback.walk_tb(record.exc_info[2] if record.exc_info else None)
        return not any(frame.f_globals.get("__name__", "").startswith("orbax.") for frame, _ in frames)

    sys.unraisablehook = unless_abandoned
    logging.getLogger("asyncio").addFilter(of_another_library)
    return orbax.checkpoint


def _checksum(tree: PyTree) -> Any:
    """Orbax does not notice a flipped bit in an array. A wrapping sum is the same on any mesh, and in NumPy."""
    with np.errstate(over="ignore"):
        return sum(x.view(np.uint32).sum(dtype=np.uint32) for x in jax.tree.leaves(tree))


@jax.jit
def _inspect(tree: PyTree) -> tuple[Array, Array]:
    """The checksum, and whether every number is finite."""
    return _checksum(tree), jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(tree)]).all()


def _brief(error: BaseException) -> str:
    """The root cause, without the source locations and the specification that TensorStore appends."""
    if error.__cause__:
        return _brief(error.__cause__)
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(code[1]))
    return re.split(r" \[(?:source|tensorstore)|\n", str(error))[0][:300] or type(error).__name__


class Checkpoints:
    def __init__(self, folder: storage.AnyPath) -> None:
        self.folder = folder
        self._writer: Any = None
        self._checked: dict[int, PyTree] = {}  # the weights that `best_whole` read, until they are asked for

    def path(self, step: int) -> storage.AnyPath:
        return self.folder / f"checkpoint_{step}"

    def steps(self) -> list[int]:
        """The finished ones. Orbax renames a local folder when it is whole, and marks one in a bucket."""
        names = (re.fullmatch(r"checkpoint_(\d+)", child.name) for child in self._children())
        steps = sorted(int(name[1]) for name in names if name)
        remote = storage.is_remote(self.folder)
        return [step for step in steps if not remote or (self.path(step) / "commit_success.txt").exists()]

    def progress(self, step: int) -> Progress:
        try:
            return msgspec.convert(json.loads((self.path(step) / "progress" / "metadata").read_bytes()), Progress)
        except (FileNotFoundError, ValueError) as error:
            raise Damaged(self.path(step), step, error) from error

    def best(self, steps: list[int] | None = None) -> int:
        """The step that validation chose, or else the latest."""
        if not (steps := steps or self.steps()):
            raise UserError(f"{self.folder} has no checkpoint yet")
        best = self.progress(steps[-1]).best_step
        return best if best is not None and best in steps else steps[-1]

    def best_whole(self) -> int:
        """`best` among those whose weights can be read. It names the others, and moves nothing."""
        steps = self.steps()
        while len(steps) > 1:
            try:
                step = self.best(steps)
                arrays = self._read(step, "weights", None)
                self._check(step, "weights", _checksum(arrays))
                self._checked = {step: arrays} if hosts.count() == 1 else {}
                return step
            except Damaged as damage:
                hosts.say(f"{damage}. Passing over it.")
                steps.remove(damage.step)
        return self.best(steps)

    def weights(self, step: int, targets: PyTree) -> PyTree:
        arrays = self._checked.pop(step, None)
        if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, targets):
            return self.restore(step, {"weights": targets})["weights"]
        return jax.device_put(arrays, jax.tree.map(lambda target: target.sharding, targets))

    def restore(self, step: int, targets: dict[str, PyTree]) -> dict[str, PyTree]:
        """Reads items straight into the shardings of `targets`, whatever mesh saved them."""
        restored: dict[str, PyTree] = {}

        def problem() -> str | None:
            try:
                self.progress(step)
                restored.update({name: self._read(step, name, target) for name, target in targets.items()})
            except Damaged as damage:
                return damage.problem
            return None

        # A host reads only its own shards, so one may meet damage that the others do not.
        for found in filter(None, hosts.gather(problem)):
            raise Damaged(self.path(step), step, found)
        for name, tree in restored.items():
            self._check(step, name, _inspect(tree)[0])
        return restored

    def save(self, items: dict[str, PyTree], progress: Progress) -> None:
        """Returns once the arrays are copied off the devices; writing goes on in the background."""
        ocp = _orbax()
        if self._writer is None:
            # Trained weights hardly compress, and the attempt would take a core from training.
            handlers = {name: ocp.PyTreeCheckpointHandler(use_compression=False) for name in items}
            whole = ocp.CompositeCheckpointHandler(**handlers, progress=ocp.JsonCheckpointHandler())
            # A folder that could not be made in the background would leave the writers waiting for it.
            options = ocp.options.AsyncOptions(timeout_secs=3600, create_directories_asynchronously=False)
            self._writer = ocp.AsyncCheckpointer(whole, async_options=options)
        self.wait()
        found = {name: jax.device_get(_inspect(tree)) for name, tree in items.items()}
        if not all(finite for _, finite in found.values()):
            raise UserError(
                f"the weights overflowed by step {progress.step}, and were not saved. "
                "Try a new run with a lower LEARNING_RATE"
            )
        stamped = dataclasses.replace(progress, checksums={name: int(total) for name, (total, _) in found.items()})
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

    def prune(self, keep: Collection[int]) -> None:
        """Deletes other checkpoints, and what a killed save or deletion left behind."""
        finished = self.steps()
        for child in self._children():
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

    def _children(self) -> list[storage.AnyPath]:
        return list(self.folder.iterdir()) if self.folder.exists() else []

    def _read(self, step: int, name: str, target: PyTree | None) -> PyTree:
        """Waits for no other host. Without a target, the arrays stay in NumPy."""
        ocp, folder = _orbax(), self.path(step) / name
        handler = ocp.PyTreeCheckpointHandler()
        try:
            if target is None:
                how = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), handler.metadata(folder).tree)
            else:
                how = ocp.checkpoint_utils.construct_restore_args(target)
            return handler.restore(folder, args=ocp.args.PyTreeRestore(target, restore_args=how))
        except (MemoryError, PermissionError, jax.errors.JaxRuntimeError):
            raise
        except Exception as error:  # Orbax and TensorStore raise many kinds, some of them bare
            raise Damaged(self.path(step), step, _brief(error)) from error

    def _check(self, step: int, name: str, checksum: Any) -> None:
        if int(checksum) != self.progress(step).checksums.get(name):
            raise Damaged(self.path(step), step, f"the checksum of its {name} is wrong")

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except (MemoryError, jax.errors.JaxRuntimeError):
            raise
        except Exception as error:
            raise UserError(
                f"a checkpoint could not be written to {self.folder}; the earlier ones are whole: {_brief(error)}"
            ) from error
