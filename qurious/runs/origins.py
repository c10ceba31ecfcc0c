"""Where weights come from: a run directory, one of its checkpoints, or a Hugging Face model."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, Literal

import jax
import msgspec
import numpy as np

from qurious import hosts, storage
from qurious.data.subwords import Subwords
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError
from qurious.families.transformer import TransformerFamily
from qurious.models import pretrained
from qurious.models.model import Model, Weights, draw
from qurious.runs.checkpoints import Checkpoints
from qurious.runs.corpus import contents
from qurious.runs.directory import Description, RunDirectory
from qurious.settings import Settings

EXPORTED_SETTINGS = "qurious.json"


class _Exported(msgspec.Struct):
    format: Literal[1]
    settings: dict[Literal["data", "search"], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Origin:
    name: str
    settings: Settings
    vocabulary: Vocabulary
    weights: Callable[[Model, int], Weights]  # from a model and a seed, already sharded
    identity: Callable[[], object]  # differs whenever the weights do
    run: tuple[RunDirectory, Description] | None = None
    step: int | None = None

    def cold(self) -> "Origin":
        """The same architecture and vocabulary, with random weights."""
        return dataclasses.replace(
            self, name="random weights", weights=lambda model, seed: create_weights(model, seed, lambda *_: None)
        )


def abstract_weights(model: Model) -> dict[str, jax.ShapeDtypeStruct]:
    shapes = model.shapes()
    return {
        name: jax.ShapeDtypeStruct(shapes[name], np.float32, sharding=model.compute.sharding(each.axes, shapes[name]))
        for name, each in model.declared().items()
    }


def create_weights(model: Model, seed: int, given: Callable[[str, tuple[int, ...]], np.ndarray | None]) -> Weights:
    """Makes one weight at a time on the host, and hands each device its slice alone."""
    weights: Weights = {}
    declared = model.declared()
    for name, target in abstract_weights(model).items():
        value = given(name, target.shape)
        value = draw(name, declared[name], seed) if value is None else value
        weights[name] = jax.make_array_from_callback(target.shape, target.sharding, value.__getitem__)
    return weights


def from_run(location: str) -> Origin | None:
    """A run at its best checkpoint, or at the one that `location` names; None if it is no run."""
    path = storage.path(location)
    named = re.fullmatch(r"checkpoint_(\d+)", path.name)
    directory = RunDirectory(str(path.parent if named else path))
    if (description := directory.describe()) is None:
        return None
    checkpoints = Checkpoints(directory.path)
    step = int(named[1]) if named else hosts.on_leader(checkpoints.best_whole)
    if step not in checkpoints.steps():
        raise UserError(f"{directory.path} has no checkpoint of step {step}; it has {checkpoints.steps()}")

    def weights(model: Model, _: int) -> Weights:
        return checkpoints.weights(step, abstract_weights(model))

    vocabulary = directory.vocabulary(description)
    identity = checkpoints.progress(step).checksums.copy
    return Origin(
        f"{directory.path}, step {step}",
        description.settings,
        vocabulary,
        weights,
        identity,
        (directory, description),
        step,
    )


def from_huggingface(name: str, *, with_weights: bool = True) -> Origin:
    source = pretrained.Pretrained(pretrained.fetch(name, weights=with_weights))
    given: dict[str, Any] = {TransformerFamily.name: source.architecture()}
    if (file := source.folder / EXPORTED_SETTINGS).exists():
        try:
            given |= msgspec.json.decode(file.read_bytes(), type=_Exported).settings.items()
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise UserError(f"{file} is damaged ({error}); export the run again") from error

    def weights(model: Any, seed: int) -> Weights:
        return create_weights(model, seed, lambda key, shape: source.weight(model.config, key, shape))

    def identity() -> str:
        return contents(sorted(source.folder.glob("model*.safetensors")))

    try:
        settings = TransformerFamily(Settings().updated(given)).settings
    except UserError as error:
        raise UserError(f"{name} is not supported: {error}") from error
    return Origin(name, settings, Subwords.pretrained(source.folder), weights, identity)


def trained(location: str) -> Origin:
    """A run or an exported folder. A misspelt path never reaches the network."""
    if origin := from_run(location):
        return origin
    if not (storage.path(location) / "config.json").exists():
        problem = "holds neither run.json nor config.json" if storage.path(location).exists() else "does not exist"
        raise UserError(f"{location} {problem}; name a run directory or a Hugging Face model folder")
    return from_huggingface(location)
