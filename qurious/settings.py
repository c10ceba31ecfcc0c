"""Everything that configures a run, as frozen dataclasses. None means "choose for me"."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from qurious.decoding.options import Search
from qurious.errors import UserError
from qurious.models.config import Count

Rate = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0, le=1e38)]  # finite in fp32
Weight = Annotated[float, Meta(ge=0, le=1e38)]
Natural = Annotated[int, Meta(ge=0, lt=2**31)]
Given = dict[str, dict[str, Any]]  # what a user set, by group and field


@dataclasses.dataclass(frozen=True)
class Data:
    task: str = ""
    paths: str | list[str] | None = None
    cache: str | None = None
    tfds_data_dir: str | None = None
    modules: tuple[str, ...] = ()  # imported by gin files; they register users' seqio tasks
    lengths: dict[str, Annotated[int, Meta(ge=4, le=65536)]] = dataclasses.field(default_factory=dict)
    language: str | None = "en"
    columns: dict[str, str] | None = None
    rates: dict[str, Weight] | None = None
    fraction: Annotated[float, Meta(gt=0, le=1)] = 1.0
    cache_epochs: Count = 1
    vocabulary_size: Count = 32000  # the most that a vocabulary trained on the corpus may have


@dataclasses.dataclass(frozen=True)
class Start:
    checkpoint: str | None = None
    pretrained: str | None = None
    warm: bool = True
    glove: str | None = None


@dataclasses.dataclass(frozen=True)
class Training:
    batch_size: Annotated[int, Meta(gt=0, le=1 << 20)] | None = None
    pack: bool = True
    precision: Literal["float32", "bfloat16"] | None = None
    dropout: Rate = 0.1
    attention_dropout: Rate = 0.0
    label_smoothing: Rate = 0.0
    seed: Natural = 0
    best_metric: str | None = None
    validation_size: Natural = 500


@dataclasses.dataclass(frozen=True)
class Optimizer:
    learning_rate: Positive | None = None
    warmup_steps: Natural | None = None
    schedule: Literal["trapezoid", "linear", "constant", "rsqrt"] = "trapezoid"
    decay_fraction: Annotated[float, Meta(gt=0, le=1)] = 0.3
    weight_decay: Weight = 0.01
    clip_norm: Positive | None = 1.0
    b1: Rate = 0.9
    b2: Rate = 0.999
    epsilon: Positive = 1e-8


@dataclasses.dataclass(frozen=True)
class Job:
    model_dir: str = ""
    steps: Count | None = None
    epochs: Positive | None = None
    log_period: Count | None = None
    eval_period: Count | None = None
    save_period: Count | None = None
    keep_period: Count | None = None
    keep_latest: Count = 3
    patience: Count | None = None
    profile_step: Count | None = None


@dataclasses.dataclass(frozen=True)
class Hardware:
    fsdp: Count | None = None
    tensor: Count = 1
    rules: dict[str, tuple[Literal["data", "fsdp", "tensor"], ...]] | None = None
    accumulation: Count | None = None
    remat: bool = False
    scan: bool = False
    attention: Literal["blocked", "whole", "fused", "splash"] | None = None
    deterministic: bool = False


@dataclasses.dataclass(frozen=True)
class Settings:
    data: Data = Data()
    start: Start = Start()
    training: Training = Training()
    optimizer: Optimizer = Optimizer()
    job: Job = Job()
    hardware: Hardware = Hardware()
    search: Search = dataclasses.field(default_factory=Search)
    models: Given = dataclasses.field(default_factory=dict)  # a run has one, whose family checks its fields

    def groups(self) -> Given:
        """Every field by its group. A model's group has its family's name."""
        tree = dataclasses.asdict(self)
        models = tree.pop("models")
        return tree | models

    def updated(self, given: Mapping[str, Mapping[str, Any]]) -> "Settings":
        """A checked copy with some fields replaced."""
        tree, kinds = self.groups(), {field.name: field.type for field in dataclasses.fields(self)}
        merged = {group: tree.get(group, {}) | dict(fields) for group, fields in given.items()}
        own = {group: checked(merged.pop(group), kinds[group], group) for group in kinds if group in merged}
        return dataclasses.replace(self, **own, models=self.models | merged)


def checked(fields: Mapping[str, Any], kind: Any, group: str) -> Any:
    """The dataclass `kind`, or an error that names the field as a gin file does."""
    try:
        return msgspec.convert(fields, kind, strict=False)
    except UnicodeError as error:
        raise UserError(f"a setting holds a broken character: {error}") from None
    except msgspec.ValidationError as error:
        problem, field = re.split(r" - at (?:`key` in )?`\$\.(\w+)", str(error))[:2]
        name = user_name(group, field)
        raise UserError(f"{name} cannot be {fields[field]!r}: {problem[0].lower()}{problem[1:]}") from None


MACROS = {
    "MODEL_DIR": ("job", "model_dir"),
    "MIXTURE_OR_TASK_NAME": ("data", "task"),
    "DATA": ("data", "paths"),
    "CACHE": ("data", "cache"),
    "TFDS_DATA_DIR": ("data", "tfds_data_dir"),
    "TASK_FEATURE_LENGTHS": ("data", "lengths"),
    "LANGUAGE": ("data", "language"),
    "COLUMNS": ("data", "columns"),
    "MIXTURE_RATES": ("data", "rates"),
    "TRAIN_FRACTION": ("data", "fraction"),
    "CACHE_EPOCHS": ("data", "cache_epochs"),
    "VOCABULARY_SIZE": ("data", "vocabulary_size"),
    "INITIAL_CHECKPOINT_PATH": ("start", "checkpoint"),
    "PRETRAINED": ("start", "pretrained"),
    "WARM_START": ("start", "warm"),
    "GLOVE": ("start", "glove"),
    "BATCH_SIZE": ("training", "batch_size"),
    "PACK": ("training", "pack"),
    "PRECISION": ("training", "precision"),
    "DROPOUT_RATE": ("training", "dropout"),
    "ATTENTION_DROPOUT_RATE": ("training", "attention_dropout"),
    "LABEL_SMOOTHING": ("training", "label_smoothing"),
    "RANDOM_SEED": ("training", "seed"),
    "BEST_METRIC": ("training", "best_metric"),
    "VALIDATION_SIZE": ("training", "validation_size"),
    "LEARNING_RATE": ("optimizer", "learning_rate"),
    "WARMUP_STEPS": ("optimizer", "warmup_steps"),
    "TRAIN_STEPS": ("job", "steps"),
    "EPOCHS": ("job", "epochs"),
    "LOG_PERIOD": ("job", "log_period"),
    "EVAL_PERIOD": ("job", "eval_period"),
    "SAVE_PERIOD": ("job", "save_period"),
    "KEEP_PERIOD": ("job", "keep_period"),
    "KEEP_LATEST": ("job", "keep_latest"),
    "PATIENCE": ("job", "patience"),
    "PROFILE_STEP": ("job", "profile_step"),
}
# Their fields that have no macro are gin bindings, such as `Optimizer.weight_decay`, and so are a model's.
CONFIGURABLES = {"optimizer": Optimizer, "hardware": Hardware, "search": Search}


def user_name(group: str, field: str) -> str:
    """What a gin file calls a field."""
    binding = f"{CONFIGURABLES[group].__name__ if group in CONFIGURABLES else group}.{field}"
    return next((name for name, place in MACROS.items() if place == (group, field)), binding)
