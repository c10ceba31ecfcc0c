"""The training loop. Pretraining, fine-tuning and resuming are all this one path."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from qurious import hosts, memory, runtime
from qurious.errors import UserError
from qurious.models.model import Batch
from qurious.runs import ginfiles, preparation
from qurious.runs.checkpoints import Progress
from qurious.runs.directory import RunDirectory
from qurious.settings import Given, Settings
from qurious.training import defaults, optimizer, setup, sharding, step, stopping
from qurious.training.feeding import Feeder, ahead
from qurious.training.keeping import Keeper
from qurious.training.logs import Logs, Meter
from qurious.training.profiling import Profiler
from qurious.training.validation import Validator

MOST_SKIPS_IN_A_ROW = 10


def train(given: Given) -> None:
    asked = Settings().updated(given)
    if not asked.job.model_dir:
        raise UserError("MODEL_DIR is not set; add --gin.MODEL_DIR=runs/NAME")
    runtime.cache_compiled_programs()
    memory.run_programs_in_this_thread()
    directory = RunDirectory(asked.job.model_dir)
    stored = directory.describe()
    if asked.hardware.deterministic or (stored and stored.settings.hardware.deterministic):
        runtime.ask_for_determinism()
    with hosts.together(), stopping.explained(), contextlib.ExitStack() as stack:
        hosts.on_leader(lambda: stack.enter_context(directory.locked()))
        hosts.on_leader(directory.check_unused)
        Trainer(setup.Setup(setup.inputs(given, directory)), directory).run()


class Trainer:
    def __init__(self, run: setup.Setup, directory: RunDirectory) -> None:
        self.setup, self.directory, self.settings = run, directory, run.settings
        self.job, self.steps = run.settings.job, run.settings.job.steps or 0
        self.keeper = Keeper(directory, self.job)
        self.feeder, self.stream = Feeder(run.mesh), run.stream(run.sampler)
        split = run.cache.selection if self.settings.training.validation_size else None
        self.validator = Validator(run, self.feeder, split) if split else None
        self.step, self.compiled = step.train_step(run.model, self.settings), dict[tuple, Any]()
        self.scratch_bytes: dict[tuple, int] = {}
        self.pending: collections.deque = collections.deque()
        self.meter, self.skips_in_a_row = Meter(), 0
        resumed = self.keeper.resume(step.abstract_state(run.model))
        self.state, self.progress = resumed or (step.initial_state(run.model, run.first_weights()), Progress())

    def run(self) -> None:
        run, folder, progress, checkpoints = self.setup, self.directory.path, self.progress, self.keeper.checkpoints
        self.keeper.tidy()  # first, since a save that filled the disk may have left no room
        if progress.step >= self.steps or self._out_of_patience():
            more = "TRAIN_STEPS" if progress.step >= self.steps else "PATIENCE"
            hosts.say(f"{folder} has finished at step {progress.step}; raise {more} to go on.")
            return
        hosts.on_leader(lambda: self.directory.write(run.description(), run.vocabulary, ginfiles.render(self.settings)))
        hosts.gather(self.directory.check_shared)
        self._introduce()
        with (
            stopping.requests() as told_to_stop,
            Logs(folder, progress.step, self.steps) as logs,
            Profiler(folder, self.job.profile_step) as profiler,
        ):
            try:
                stopped = self._loop(logs, profiler, told_to_stop)
            finally:
                checkpoints.wait()
        self.keeper.tidy()
        if stopped:
            raise stopping.Stopped(f"stopped and saved at step {progress.step}; the same command resumes")
        if progress.skipped:
            hosts.say(f"{progress.skipped:,} step(s) were skipped, since their loss or gradient was not finite.")
        best = checkpoints.path(hosts.on_leader(checkpoints.best))
        hosts.say(f"Finished at step {progress.step}; the checkpoint to use is {best}")

    def _loop(self, logs: Logs, profiler: Profiler, told_to_stop: Callable[[int], bool]) -> bool:
        validated = len(self.validator.indices) if self.validator else 0
        log_period, eval_period, save_period = defaults.periods(self.job, self.setup.sampler, validated)
        numbers = range(self.progress.step + 1, self.steps + 1)
        self.meter.take()
        for number, (batch, lengths) in zip(numbers, ahead(self._batch, numbers), strict=False):
            rate = optimizer.learning_rate(self.settings.optimizer, number, self.steps)
            profiler.before(number, self.state)
            self._advance(batch, lengths, number, rate)
            logs.tick(self.meter)

            last = number == self.steps
            stop = told_to_stop(number) and not last
            validate = self.validator is not None and (last or number % eval_period == 0)
            save = last or stop or number % save_period == 0 or self.keeper.is_milestone(number)
            if not (validate or save or number % log_period == 0):
                continue
            self._settle(keep=0)
            values = self.meter.take() | {"learning_rate": rate, "skipped": self.progress.skipped}
            with self.meter.paused():
                values |= self._validate() if validate else {}
            logs.write(number, values)
            self.keeper.checkpoints.check()
            if save or self.progress.best_step == number or self._out_of_patience():
                self.keeper.tidy()
                hosts.on_leader(logs.flush)
                self.keeper.save(self.state, self.progress)
            if self._out_of_patience():
                hosts.say(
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
                if jax.default_backend() == "cpu":  # asked once, since the answer takes tens of milliseconds
                    self.scratch_bytes[shape] = self.compiled[shape].memory_analysis().temp_size_in_bytes
                hosts.gather(lambda: None)  # one may have had it cached, and Gloo waits only 30 s for a connection
                memory.release_freed()
        if shape in self.scratch_bytes:
            memory.reuse_scratch(self.scratch_bytes[shape])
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
        memory.release_freed()
        scores, progress = self.validator(self.state["weights"]), self.progress
        memory.release_freed()
        goodness, progress.stale = self.validator.goodness(scores), progress.stale + 1
        if np.isfinite(goodness) and (progress.best_score is None or goodness >= progress.best_score):
            progress.stale = progress.stale if goodness == progress.best_score else 0
            progress.best_step, progress.best_score = progress.step, goodness
        return {f"validation_{name}": value for name, value in scores.items()}

    def _out_of_patience(self) -> bool:
        return self.job.patience is not None and self.progress.stale >= self.job.patience

    def _introduce(self) -> None:
        run, training, where = self.setup, self.settings.training, self.setup.placement
        if hosts.is_leader():
            preparation.summarise(run.cache)
        start = f"Starting from {run.origin.name if run.origin else 'random weights'}"
        start = f"Resuming at step {self.progress.step}" if self.progress.step else start
        hosts.say(
            f"{start}. "
            f"{sharding.parameters(run.family) / 1e6:.1f}M parameters, {training.precision} products, "
            f"{training.batch_size} rows a step in {run.microbatches} part(s), on {jax.device_count()} "
            f"{jax.default_backend()} device(s): data {where.data}, fsdp {where.fsdp}, tensor {where.tensor}."
        )
        if self.validator is None:
            hosts.say("There is nothing to validate on, so the latest checkpoint counts as the best.")
