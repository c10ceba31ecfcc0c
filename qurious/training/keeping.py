"""Which checkpoint a run resumes from, and which ones it keeps."""

import jax

from qurious import hosts, memory
from qurious.errors import UserError
from qurious.runs.checkpoints import Checkpoints, Damaged, Progress
from qurious.runs.directory import RunDirectory
from qurious.settings import Job
from qurious.training.step import State

LARGE_STATE_BYTES = 1 << 30


class Keeper:
    """Only the first host lists, renames or deletes, so all act on one view of the folder."""

    def __init__(self, directory: RunDirectory, job: Job) -> None:
        self.directory, self.job, self.checkpoints = directory, job, Checkpoints(directory.path)

    def resume(self, targets: State) -> tuple[State, Progress] | None:
        """The newest whole checkpoint, if the run has begun. Damaged ones after it are set aside."""
        damages: list[Damaged] = []
        for step in reversed(hosts.on_leader(self.checkpoints.steps)):
            try:
                state = self.checkpoints.restore(step, targets)
            except Damaged as damage:
                damages.append(damage)
                continue
            hosts.on_leader(lambda: self._set_aside(damages))
            return state, self.checkpoints.progress(step)
        if damages:
            raise UserError(f"{damages[0]}. No earlier checkpoint is whole; move it away to start again")
        return None

    def save(self, state: State, progress: Progress) -> None:
        """In the background, unless the state is large and in the host's memory: it would then stand there thrice."""
        large = jax.default_backend() == "cpu" and sum(x.nbytes for x in jax.tree.leaves(state)) > LARGE_STATE_BYTES
        if large:
            memory.release_freed()
        self.checkpoints.save(state, progress)
        if large:
            self.checkpoints.wait()
            memory.release_freed()

    def is_milestone(self, step: int) -> bool:
        return self.job.keep_period is not None and step % self.job.keep_period == 0

    def tidy(self) -> None:
        """Finishes the save in flight, so that pruning goes by what is whole on disk."""
        self.checkpoints.wait()
        hosts.on_leader(self._prune)

    def _prune(self) -> None:
        self.directory.check_lock()
        steps = self.checkpoints.steps()
        kept = {*steps[-self.job.keep_latest :], *filter(self.is_milestone, steps)}
        self.checkpoints.prune(kept | {self.checkpoints.best()} if steps else kept)

    def _set_aside(self, damages: list[Damaged]) -> None:
        for damage in damages:
            hosts.say(f"{damage}. It is kept as {self.checkpoints.set_aside(damage.step)}.")
