"""Chooses the settings that a user left open, to suit the device, the data and the run's length."""

import math

from qurious import runtime
from qurious.data.sampler import Sampler
from qurious.errors import unknown
from qurious.families import Family
from qurious.settings import Job, Settings
from qurious.specs import SPECS

LEAST_TOKENS = 2048  # in a step
DEVICE_TOKENS = {"cpu": 2048, "gpu": 20480, "tpu": 8192}  # about what keeps one device busy
LEAST_STEPS_PER_EPOCH = 100
TRAINED_PER_VALIDATED = 10  # examples, which keeps validation to about a tenth of a run
SCORE_KEYS = ("bleu1", "bleu2", "bleu3", "bleu4", "rouge1", "rouge2", "rougeL")


def batch_size(family: Family, rows_per_epoch: int, platform: str, shards: int) -> int:
    """Enough rows to keep every device busy, unless a small corpus would then get too few updates."""
    least = min(math.ceil(LEAST_TOKENS / family.row_length), rows_per_epoch)
    most = shards * math.ceil(DEVICE_TOKENS[platform] / family.row_length)
    return shards * math.ceil(min(max(rows_per_epoch // LEAST_STEPS_PER_EPOCH, least), most) / shards)


def fill(family: Family, sampler: Sampler) -> Settings:
    settings, task = family.settings, family.settings.data.task
    training, optimizer = settings.training, settings.optimizer
    passes = settings.job.epochs or family.epochs  # over the data, of which the cache may hold several draws
    steps = settings.job.steps or sampler.steps(passes / settings.data.cache_epochs)
    metric = training.best_metric or (family.spec.metric if task in SPECS else "loss")
    if task in SPECS and metric not in ("loss", *SCORE_KEYS):
        raise unknown("BEST_METRIC", metric, ("loss", *SCORE_KEYS))
    warmup = min(max(steps // 16, 1), 4000) if optimizer.warmup_steps is None else optimizer.warmup_steps
    return settings.updated(
        {
            "data": {"lengths": family.lengths},
            "training": {
                "batch_size": sampler.batch_size,
                "precision": training.precision or runtime.best_precision(),
                "best_metric": metric,
            },
            "optimizer": {"learning_rate": optimizer.learning_rate or family.learning_rate, "warmup_steps": warmup},
            "job": {"steps": steps},
        }
    )


def periods(job: Job, sampler: Sampler, validated: int) -> tuple[int, int, int]:
    """Of logging, validation and saving. They are not stored, so they follow a raised TRAIN_STEPS."""
    assert job.steps is not None
    numbers = [digit * 10**power for power in range(10) for digit in (1, 2, 5)]

    def round_down(number: int) -> int:
        return max(each for each in numbers if each <= max(number, 1))

    usual = min(max(round_down(job.steps // 3), 50), 5000)
    affordable = TRAINED_PER_VALIDATED * validated / sampler.examples_per_step
    return (
        job.log_period or min(round_down(job.steps // 20), 100),
        job.eval_period or min(each for each in numbers if each >= max(usual, affordable)),
        job.save_period or min(job.eval_period or usual, 1000),
    )
