"""Everything that a run needs before its first step, checked before any long work."""

import dataclasses
import functools
import math

import jax
import numpy as np

from qurious import families, hosts, runtime
from qurious.data.cache import Cache, Split
from qurious.data.sampler import Sampler, subset
from qurious.data.stream import Stream
from qurious.data.vocabulary import Vocabulary
from qurious.errors import UserError, unknown
from qurious.models.compute import Compute
from qurious.models.model import Model, Weights
from qurious.runs import ginfiles, preparation, sharing
from qurious.runs.checkpoints import Checkpoints
from qurious.runs.directory import Description, RunDirectory
from qurious.runs.origins import Origin, create_weights
from qurious.settings import Given, Settings
from qurious.training import defaults, resolution, sharding


@dataclasses.dataclass(frozen=True)
class Inputs:
    settings: Settings
    vocabulary: Vocabulary
    cache: Cache
    origin: Origin | None


def inputs(given: Given, directory: RunDirectory | None = None) -> Inputs:
    """Resolves the settings against a stored run, if there is one, and finds or builds the token cache."""
    stored = directory.describe() if directory else None
    vocabulary, origin = None, None
    if directory and stored:
        settings = resolution.resumed(given, stored.settings)
        if Checkpoints(directory.path).steps():
            vocabulary = directory.vocabulary(stored)
        else:
            origin = resolution.origin_of(settings)
    else:
        settings, origin = resolution.fresh(given)
    vocabulary = origin.vocabulary if origin else vocabulary
    family = families.family(settings)
    find = functools.partial(preparation.prepare, family, vocabulary)
    cache = sharing.shared_cache(find, directory.path if directory else None, settings.data.cache)
    learnt, cached = vocabulary is None, cache.manifest
    if not settings.data.paths:  # a cache on its own gives the lengths
        settings = settings.updated({"data": {"lengths": cached["lengths"] | settings.data.lengths}})
    if "cache_epochs" in cached:  # a seqio task's; its rates are stored, so that a resumed run keeps them
        theirs = {"cache_epochs": cached["cache_epochs"], "rates": settings.data.rates or cached["rates"]}
        settings = settings.updated({"data": theirs})
    for name, wanted in [("task", settings.data.task), ("formatting", family.formatting)]:
        if cached[name] != wanted:
            raise UserError(f"{cache.folder} was built with the {name} {cached[name]!r}, and this run needs {wanted!r}")
    if cached["lengths"] != families.family(settings).lengths:
        raise UserError(
            f"{cache.folder} was built with the lengths {cached['lengths']}; leave TASK_FEATURE_LENGTHS out"
        )
    vocabulary = vocabulary or family.vocabulary_type.load(cache.folder / "vocabulary")
    if Vocabulary(family.vocabulary_type.read(cache.folder / "vocabulary")).digest != vocabulary.digest:
        raise UserError(f"{cache.folder} was built with another vocabulary than this model's")
    if stored and stored.tokens != cache.digest:
        raise UserError(
            f"the data has changed since {settings.job.model_dir} began. Restore it, or start a new run "
            "with this one as INITIAL_CHECKPOINT_PATH"
        )
    fitted = families.family(settings.updated(family.fitted(vocabulary, learnt=learnt)))
    return Inputs(fitted.settings, vocabulary, cache, origin)


def sampler(settings: Settings, split: Split, indices: np.ndarray, rates: dict[int, float] | None = None) -> Sampler:
    family = families.family(settings)
    return Sampler(
        split,
        family.streams,
        family.arrangement,
        row_length=family.row_length,
        batch_size=settings.training.batch_size or 1,
        seed=settings.training.seed,
        indices=indices,
        rates=rates,
    )


def complete(ready: Inputs, platform: str, shards: int) -> tuple[Settings, Sampler]:
    """Fills in every default that depends on the data."""
    settings, train, sources = ready.settings, ready.cache.splits["train"], ready.cache.manifest["sources"]
    rates = settings.data.rates or ready.cache.manifest.get("rates")
    for name in set(rates or ()) - set(sources):
        raise unknown("source in MIXTURE_RATES", name, sources)
    if rates and (set(sources) - set(rates) or not any(rates.values())):
        raise UserError(f"MIXTURE_RATES needs a rate for each of {', '.join(sources)}, and one above 0")
    numbered = {sources.index(name): rate for name, rate in sorted(rates.items())} if rates else None
    indices = subset(len(train), math.ceil(settings.data.fraction * len(train)), settings.training.seed)
    training = sampler(settings, train, indices, numbered)
    if settings.training.batch_size is None:
        size = defaults.batch_size(families.family(settings), training.rows_per_epoch, platform, shards)
        settings = settings.updated({"training": {"batch_size": size}})
        training = sampler(settings, train, indices, numbered)
    return defaults.fill(families.family(settings), training), training


def compute(settings: Settings, platform: str, mesh: jax.sharding.Mesh) -> Compute:
    training, hardware = settings.training, settings.hardware
    return Compute(
        precision=training.precision or runtime.best_precision(),
        platform=platform,
        dropout=training.dropout,
        attention_dropout=training.attention_dropout,
        remat=hardware.remat,
        scan=hardware.scan,
        mesh=mesh,
        rules=sharding.rules(hardware),
    )


def check_agreement(settings: Settings) -> None:
    """Hosts with different settings would train nonsense, or hang. Only their paths may differ."""
    paths: Given = {"job": {"model_dir": ""}, "start": {field: None for _, field in resolution.PATHS}}
    paths["data"] = {"paths": None, "cache": None, "tfds_data_dir": None}
    first, *others = hosts.gather(lambda: ginfiles.render(settings.updated(paths)).splitlines())
    for host, lines in enumerate(others, 1):
        for line in sorted(set(lines) - set(first)):
            raise UserError(f"host {host} has {line}, and host 0 does not; give every host the same settings")


class Setup:
    def __init__(self, ready: Inputs) -> None:
        self.vocabulary, self.cache, self.origin = ready.vocabulary, ready.cache, ready.origin
        platform, memory = jax.default_backend(), min(hosts.gather(sharding.device_memory))
        self.placement = sharding.place(families.family(ready.settings), jax.device_count(), memory)
        self.settings, self.sampler = complete(ready, platform, self.placement.shards)
        check_agreement(self.settings)
        self.family, self.mesh = families.family(self.settings), sharding.mesh(self.placement)
        self.model: Model = self.family.model(compute(self.settings, platform, self.mesh))
        self.microbatches = sharding.microbatches(self.family, self.model.compute, self.placement)

    def stream(self, source: Sampler) -> Stream:
        layout = self.family.layout(self.vocabulary)
        return Stream(source, layout, shards=self.placement.shards, microbatches=self.microbatches)

    def first_weights(self) -> Weights:
        seed = self.settings.training.seed
        if self.origin:
            return self.origin.weights(self.model, seed)
        given = self.family.given_weights(self.vocabulary)
        return create_weights(self.model, seed, lambda name, _: given.get(name))

    def description(self) -> Description:
        return Description(self.settings, self.vocabulary.digest, self.cache.digest, str(self.cache.folder))
