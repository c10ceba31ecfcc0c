"""One process of a job: runs commands in turn, and notes what each step was fed. `conftest.Job` starts it."""

import atexit
import json
import os
import resource
import sys
import time

import jax

from qurious import hosts
from qurious.cli.main import main
from qurious.data import stream
from qurious.runs import sharing
from qurious.training.loop import Trainer


def examples_in(batch):
    """The input and target tokens on this host's devices, by each example's place in the global batch."""
    arrays = {name: [shard.data.ravel().tolist() for shard in x.addressable_shards] for name, x in batch.items()}
    found = {}
    for side in ("input", "target") if "inputs" in arrays else ():
        for shard in zip(arrays[f"{side}s"], arrays[f"{side}_examples"], arrays[f"{side}_stop"], strict=True):
            own = {}
            for token, example, real in zip(*shard, strict=True):
                if real:
                    own.setdefault(f"{side} {example}", []).append(token)
            found |= own
    return found


def compiled_step(trainer, batch):
    def held(tree):
        leaves = jax.tree.leaves(tree)
        by_device = zip(*(leaf.addressable_shards for leaf in leaves), strict=True)
        devices = [sum(shard.data.nbytes for shard in shards) for shards in by_device]
        return {"whole": sum(leaf.nbytes for leaf in leaves), "devices": devices}

    return {
        "held": {name: held(tree) for name, tree in trainer.state.items()},
        "program": next(iter(trainer.compiled.values())).as_text(),
        "shapes": trainer.setup.model.shapes(),
        "targets": batch["targets"].shape[1],
    }


def serve(commands, log, environment, signal_at=None, file_limit_at=None, grace=100, blind=False):
    os.environ.update(environment)
    for number, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(log.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), number)
    stream.WORTH_COMPILING = 0  # one shape, and so one compilation
    hosts.GRACE_SECONDS = grace  # on a busy machine, hosts that fail alike may do so far apart
    advance, identity = Trainer._advance, sharing._identity
    if blind:  # to the first host's disk
        sharing._identity = lambda folder: identity(folder) if environment["QURIOUS_CACHE"] in str(folder) else None

    def watched(trainer, batch, lengths, number, rate):
        if signal_at and number == signal_at[0]:
            if hosts.count() > 1:  # or the others would wait a minute in that save
                trainer.keeper.checkpoints.wait()
            os.kill(os.getpid(), signal_at[1])
        if signal_at and number >= signal_at[0]:
            time.sleep(0.5)  # JAX looks for a signal once a second
        if file_limit_at and number == file_limit_at[0]:
            trainer.keeper.checkpoints.wait()
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit_at[1], file_limit_at[1]))
        advance(trainer, batch, lengths, number, rate)
        note = {"run": trainer.directory.path.name, "step": number, "examples": examples_in(batch)}
        if number == 1 and jax.local_device_count() > 1:
            log.with_name(f"{note['run']}.json").write_text(json.dumps(compiled_step(trainer, batch)))
        if file_limit_at is None:
            with log.with_suffix(".jsonl").open("a") as notes:
                print(json.dumps(note), file=notes)

    Trainer._advance = watched
    status = next(filter(None, map(main, commands)), 0)
    atexit._run_exitfuncs()  # which multiprocessing would skip
    sys.exit(status)


serve(**globals()["OPTIONS"])
