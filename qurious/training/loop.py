"""The training loop. Pretraining, fine-tuning and resuming are all this one path."""

import collections
import contextlib
from typing import Any

import jax
import numpy as np

from qurious import hosts, runtime
from qurious.console import say
from qurious.errors import UserError
from qurious.models.model import Batch
from qurious.runs import ginfiles, preparation
from qurious.runs.checkpoints import Checkpoints, Damaged, Progress
from qurious.runs.directory import RunDirectory
from qurious.runs.settings import Given, Settings
from qurious.training import defaults, optimizer, setup, sharding, step, stopping
from qurious.training.feeding import Feeder, ahead
from qurious.training.logs import Logs, Meter
from qurious.training.validation import Validator

MOST_SKIPS_IN_A_ROW = 10
PROFILED_STEPS = 5


def train(given: Given) -> None:
    asked = Settings().updated(given)
    if not asked.job.model_dir:
        raise UserError("MODEL_DIR is not set; add --gin.MODEL_DIR=runs/NAME")
    runtime.cache_compiled_programs()
    directory = RunDirectory(asked.job.model_dir)
    with contextlib.ExitStack() as stack:
        hosts.on_leader(lambda: stack.enter_context(directory.locked()))
        if (stored := directory.describe()) is None:
            directory.check_unused()
        if asked.hardware.deterministic or (stored and stored.settings.hardware.deterministic):
            runtime.ask_for_determinism()
        Trainer(setup.Setup(setup.inputs(given, directory)), directory).run()


class Trainer:
    def __init__(self, run: setup.Setup, directory: RunDirectory) -> None:
        self.setup, self.directory, self.settings = run, directory, run.settings
        self.job, self.steps = run.settings.job, run.settings.job.steps or 0
        self.checkpoints = Checkpoints(directory.path)
        self.feeder, self.stream = Feeder(run.mesh), run.stream(run.sampler)
        split = run.cache.selection if self.settings.training.validation_size else None
        self.validator = Validator(run, self.feeder, split) if split else None
        self.step, self.compiled = step.train_step(run.model, self.settings), dict[tuple, Any]()
        self.pending: collections.deque = collections.deque()
        self.meter, self.skips_in_a_row = Meter(), 0
        self.state, self.progress = self._begin()

    def run(self) -> None:
        first, run = self.progress.step, self.setup
        if first >= self.steps or self._out_of_patience():
            hosts.on_leader(self._prune)
            more = "TRAIN_STEPS" if first >= self.steps else "PATIENCE"
            self._say(f"{self.directory.path} has finished at step {first}; raise {more} to go on.")
            return
        hosts.on_leader(lambda: self.directory.write(run.description(), run.vocabulary, ginfiles.render(self.settings)))
        hosts.on_leader(self._prune)
        self._introduce()
        with Logs(self.directory.path, first, self.steps) as logs, stopping.requests() as told_to_stop:
            try:
                stopped = self._loop(logs, told_to_stop)
            finally:
                self.checkpoints.wait()
        hosts.on_leader(self._prune)
        if stopped:
            raise stopping.Stopped(f"stopped and saved at step {self.progress.step}; the same command resumes")
        self._say(
            f"Finished at step {self.progress.step}; the checkpoint to use is {self.checkpoints.path(self.checkpoints.best())}"
        )

    def _loop(self, logs: Logs, told_to_stop: Any) -> bool:
        log_period, eval_period, save_period = defaults.periods(self.job)
        numbers = range(self.progress.step + 1, self.steps + 1)
        self.meter.take()
        for number, (batch, lengths) in zip(numbers, ahead(self._batch, numbers), strict=False):
            rate = optimizer.learning_rate(self.settings.optimizer, number, self.steps)
            self._profile(number)
            self._advance(batch, lengths, number, rate)
            logs.tick(self.meter)

            last = number == self.steps
            stop = told_to_stop(number) and not last
            validate = self.validator is not None and (last or number % eval_period == 0)
            save = last or stop or number % save_period == 0 or self._is_milestone(number)
            if not (validate or save or number % log_period == 0):
                continue
            self._settle(keep=0)
            values = self.meter.take() | {"learning_rate": rate, "skipped": self.progress.skipped}
            with self.meter.paused():
                values |= self._validate() if validate else {}
            logs.write(number, values)
            self.checkpoints.check()
            if save or self.progress.best_step == number or self._out_of_patience():
                logs.flush()
                self._save()
            if self._out_of_patience():
                self._say(
                    f"Stopping early: {self.progress.stale} validations have not beaten step {self.progress.best_step}."
                )
            if stop or self._out_of_patience():
                return stop
        return False

    def _batch(self, number: int) -> tuple[Batch, dict[str, np.ndarray]]:
        local = self.stream.batch(number - 1, self.feeder.local_shards)
        return self.feeder(local), local.lengths

    def _advance(self, batch: Batch, lengths: dict[str, np.ndarray], number: int, rate: float) -> None:
        seed, targets = self.settings.training.seed, max(lengths["targets"].sum(), 1)
        clock = step.Clock(np.uint32(number), np.uint32(seed), np.float32(rate), np.float32(targets))
        if (shape := tuple(array.shape for array in batch.values())) not in self.compiled:
            self._settle(keep=0)
            with self.meter.paused():
                self.compiled[shape] = self.step.lower(self.state, batch, clock).compile()
        self.state, outcome = self.compiled[shape](self.state, batch, clock)
        self.progress.step = number
        self.pending.append((outcome, lengths))
        # An accelerator gets its next step before it finishes this one. On a CPU that would only cost memory.
        self._settle(keep=int(jax.default_backend() != "cpu"))

    def _settle(self, keep: int) -> None:
        while len(self.pending) > keep:
            outcome, lengths = self.pending.popleft()
            outcome = jax.device_get(outcome)
            self.meter.add(outcome, lengths)
            self.progress.skipped += not outcome.finite
            self.skips_in_a_row = 0 if outcome.finite else self.skips_in_a_row + 1
            if self.skips_in_a_row >= MOST_SKIPS_IN_A_ROW:
                raise UserError(
                    f"the loss or its gradient was not finite for {MOST_SKIPS_IN_A_ROW} steps in a row, up to step "
                    f"{self.progress.step}. No such step was applied. Try a new run with a lower LEARNING_RATE"
                )

    def _validate(self) -> dict[str, float]:
        assert self.validator is not None
        scores, progress = self.validator(self.state["weights"]), self.progress
        goodness, progress.stale = self.validator.goodness(scores), progress.stale + 1
        if np.isfinite(goodness) and (progress.best_score is None or goodness >= progress.best_score):
            progress.stale = progress.stale if goodness == progress.best_score else 0
            progress.best_step, progress.best_score = progress.step, goodness
        return {f"validation_{name}": value for name, value in scores.items()}

    def _out_of_patience(self) -> bool:
        return self.job.patience is not None and self.progress.stale >= self.job.patience

    def _is_milestone(self, number: int) -> bool:
        return self.job.keep_period is not None and number % self.job.keep_period == 0

    def _save(self) -> None:
        self.checkpoints.wait()
        hosts.on_leader(self._prune)
        self.checkpoints.save(self.state, self.progress)

    def _prune(self) -> None:
        """Goes by what is whole on disk, never by a save in flight."""
        steps = self.checkpoints.steps()
        kept = {*steps[-self.job.keep_latest :], *filter(self._is_milestone, steps)}
        self.checkpoints.prune(kept | {self.checkpoints.best()} if steps else kept)

    def _begin(self) -> tuple[step.State, Progress]:
        run = self.setup
        saved = hosts.on_leader(self.checkpoints.steps) if self.directory.path.exists() else []
        problems = []
        for number in reversed(saved):
            try:
                state = self.checkpoints.restore(number, step.abstract_state(run.model))
            except Damaged as damage:
                problems.append((number, damage))
                continue
            for broken, problem in problems:
                name = hosts.on_leader(lambda broken=broken: self.checkpoints.set_aside(broken))  # type: ignore[misc]
                self._say(f"{problem}. It is kept as {name}.")
            return state, self.checkpoints.progress(number)
        if problems:
            raise UserError(f"{problems[0][1]}. No earlier checkpoint is whole; move it away to start again")
        return step.initial_state(run.model, run.first_weights()), Progress()

    def _profile(self, number: int) -> None:
        if (first := self.job.profile_step) and number in (first, first + PROFILED_STEPS):
            self._settle(keep=0)
            if number == first:
                jax.profiler.start_trace(str(self.directory.path))
            else:
                jax.profiler.stop_trace()

    def _introduce(self) -> None:
        run, training, where = self.setup, self.settings.training, self.setup.placement
        if hosts.is_leader():
            preparation.summarise(run.cache)
        start = f"Starting from {run.origin.name if run.origin else 'random weights'}"
        start = f"Resuming at step {self.progress.step}" if self.progress.step else start
        self._say(
            f"{start}. "
            f"{sharding.parameters(run.family) / 1e6:.1f}M parameters, {training.precision} products, "
            f"{training.batch_size} rows a step in {run.microbatches} part(s), on {jax.device_count()} "
            f"{jax.default_backend()} device(s): data {where.data}, fsdp {where.fsdp}, tensor {where.tensor}."
        )
        if self.validator is None:
            self._say("There is nothing to validate on, so the latest checkpoint counts as the best.")

    @staticmethod
    def _say(message: str) -> None:
        if hosts.is_leader():
            say(message)
