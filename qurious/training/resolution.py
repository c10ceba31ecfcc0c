"""Turns what a user gave into full settings: from a model file, a checkpoint, or the run being resumed."""

import dataclasses

from qurious import storage
from qurious.errors import UserError
from qurious.runs import origins
from qurious.runs.origins import Origin
from qurious.settings import Given, Settings, user_name

# What may differ when a run resumes: none of it changes what a step computes.
FREE_GROUPS = ("job", "hardware")
FREE_FIELDS = (("data", "paths"), ("data", "cache"), ("data", "tfds_data_dir"), ("data", "modules"))
PATHS = (("start", "checkpoint"), ("start", "pretrained"), ("start", "glove"))


def _absolute(settings: Settings) -> Settings:
    """So that `eval` finds the run's data from any folder."""
    data = settings.data
    single = {name: str(storage.path(value)) for name in ("cache", "tfds_data_dir") if (value := getattr(data, name))}
    paths = [data.paths] if isinstance(data.paths, str) else data.paths
    several = {"paths": [str(storage.path(path)) if path else path for path in paths]} if paths is not None else {}
    starts = {field: getattr(settings.start, field) for _, field in PATHS}
    local = {field: str(storage.path(name)) for field, name in starts.items() if name and storage.path(name).exists()}
    return settings.updated({"data": single | several, "start": local})


def origin_of(settings: Settings) -> Origin | None:
    start = settings.start
    if start.checkpoint:
        origin = origins.trained(start.checkpoint)
    elif start.pretrained:
        origin = origins.from_huggingface(start.pretrained, with_weights=start.warm)
    else:
        return None
    return origin if start.warm else origin.cold()


def _changes(old: Settings, new: Settings, given: Given) -> list[tuple[str, str, object, object]]:
    before, after = old.groups(), new.groups()
    fields = [(group, field) for group in given for field in given[group]]
    values = [(group, field, before.get(group, {}).get(field), after[group][field]) for group, field in fields]
    return [each for each in values if each[2] != each[3] or each[0] not in before]


def fresh(given: Given) -> tuple[Settings, Origin | None]:
    settings = _absolute(Settings().updated(given))
    if not settings.data.task:
        raise UserError("no task is set; add a task file, such as --gin_file=tasks/squad.gin")
    if (origin := origin_of(settings)) is None:
        return settings, None
    inherited = dataclasses.replace(settings, models=origin.settings.models)
    models, name = settings.models, settings.start.checkpoint
    if not name:
        return inherited.updated(models), origin
    for group, field, old, new in _changes(inherited, inherited.updated(models), models):
        raise UserError(f"{user_name(group, field)} is {new!r}, but {name} has {old!r}; leave the model file out")
    theirs, ours = origin.settings.start.pretrained, settings.start.pretrained
    if origin.run and ours and ours != theirs:
        raise UserError(f"PRETRAINED is {ours}, but {name} began from {theirs or 'nothing'}; leave the model file out")
    return inherited.updated({"start": {"pretrained": theirs}}), origin


def resumed(given: Given, stored: Settings) -> Settings:
    """What is not given stays as it was. The mesh belongs to the hardware in hand, so it is chosen anew."""
    lengths = given.get("data", {}).get("lengths")
    if isinstance(lengths, dict):
        given = given | {"data": given["data"] | {"lengths": stored.data.lengths | lengths}}
    automatic = [("training", "batch_size"), ("training", "precision"), ("training", "best_metric")]
    automatic += [("optimizer", "learning_rate"), ("optimizer", "warmup_steps")]
    given = {
        group: {field: value for field, value in fields.items() if value is not None or (group, field) not in automatic}
        for group, fields in given.items()
    }
    forgotten: Given = {}
    if given.get("job", {}).keys() & {"steps", "epochs"}:
        forgotten["job"] = {"steps": None, "epochs": None}
    if given.get("data", {}).keys() & {"paths", "cache", "tfds_data_dir"}:
        forgotten["data"] = {"paths": None, "cache": None, "tfds_data_dir": None}
        forgotten["data"] |= {"modules": ()} if "cache" in given["data"] else {}  # a cache can stand in for them too
    hardware = dataclasses.replace(Settings().hardware, deterministic=stored.hardware.deterministic)
    settings = _absolute(dataclasses.replace(stored, hardware=hardware).updated(forgotten).updated(given))

    def allowed(group: str, field: str, old: object, new: object) -> bool:
        if (group, field) in PATHS:  # a file may move, but another start makes another run
            return bool(old and new) and str(old).startswith("/") and not storage.path(str(old)).exists()
        return group in FREE_GROUPS or (group, field) in FREE_FIELDS

    if refused := [change for change in _changes(stored, settings, given) if not allowed(*change)]:
        listed = "; ".join(
            f"{user_name(group, field)} was {old!r} and is now {new!r}" for group, field, old, new in refused[:4]
        )
        raise UserError(f"{settings.job.model_dir} holds another run: {listed}. Choose a new MODEL_DIR, or set it back")
    return settings
