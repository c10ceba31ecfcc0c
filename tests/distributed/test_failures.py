"""Kills, full disks, damage, overflow and rival jobs."""

import json
import logging
import os
import re
import signal

import jax
import numpy as np
import pytest

from qurious.runs.checkpoints import Checkpoints, Damaged, Progress
from qurious.runs.directory import RunDirectory
from qurious.training.loop import Trainer


def checksums(run, number):
    return Checkpoints(run).progress(number).checksums


def largest_file(checkpoint):
    return max((checkpoint / "weights").rglob("d/*"), key=lambda file: file.stat().st_size)


def flip_a_bit(checkpoint):
    content = bytearray(largest_file(checkpoint).read_bytes())
    content[len(content) // 2] ^= 1
    largest_file(checkpoint).write_bytes(content)


DAMAGE = {
    "a flipped bit": flip_a_bit,
    "a cut file": lambda checkpoint: os.truncate(largest_file(checkpoint), 100),
    "no progress": lambda checkpoint: (checkpoint / "progress" / "metadata").unlink(),
}


def test_a_full_disk_and_then_a_kill_change_nothing(reference, job, train, losses, tmp_path):
    """`tools/kill_test.py` is the long form of this."""
    command = train(tmp_path, 30)
    full = job(command, file_limit_at=(8, 8000))
    assert full.statuses == [1] and "Traceback" not in full.errs[0]
    assert "a checkpoint could not be written" in full.errs[0] and "File too large" in full.errs[0]
    killed = job(command, signal_at=(16, signal.SIGKILL))  # as the save of step 15 begins
    assert killed.statuses == [-signal.SIGKILL] and "Resuming at step 5" in killed.errs[0]
    job(command).succeeded()
    assert checksums(tmp_path, 30) == checksums(reference.run, 30)
    assert losses(tmp_path) == reference.losses
    assert not list(tmp_path.glob("*tmp*"))


def test_damaged_checkpoints_are_named_kept_aside_and_trained_again(finished, reference, job, train, losses):
    DAMAGE["a flipped bit"](finished / "checkpoint_30")
    DAMAGE["a cut file"](finished / "checkpoint_25")
    (err,) = job(train(finished, 30)).succeeded().errs
    for number in (25, 30):
        assert re.search(f"checkpoint_{number} is damaged.*kept as damaged_checkpoint_{number}", err)
        assert (finished / f"damaged_checkpoint_{number}").is_dir()
    assert "Resuming at step 20" in err and "Traceback" not in err
    assert checksums(finished, 30) == checksums(reference.run, 30) and losses(finished) == reference.losses


def test_asyncio_logs_no_failed_read_of_ours_but_still_a_users_own(finished, caplog):
    """It would when it collects a read that failed beside the reported one, which happens only now and then."""
    DAMAGE["a cut file"](finished / "checkpoint_30")
    with pytest.raises(Damaged) as failure:
        Checkpoints(finished)._read(30, "weights", None)
    logging.getLogger("asyncio").error("ours", exc_info=failure.value.__cause__)
    logging.getLogger("asyncio").error("theirs", exc_info=ValueError())
    assert "theirs" in caplog.messages and "ours" not in caplog.messages


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_reader_names_a_damaged_checkpoint_and_uses_the_one_before(damage, finished, capsys):
    import qurious

    DAMAGE[damage](finished / "checkpoint_30")
    generator = qurious.load(finished)
    assert generator.step == 25 and generator.replicas
    assert "checkpoint_30 is damaged" in capsys.readouterr().err
    assert (finished / "checkpoint_30").is_dir()
    with pytest.raises(qurious.UserError, match="checkpoint_30 is damaged"):
        qurious.load(finished / "checkpoint_30").replicas  # noqa: B018


def test_a_run_with_no_whole_checkpoint_is_left_alone(finished, qurious, train):
    for checkpoint in finished.glob("checkpoint_*"):
        DAMAGE["no progress"](checkpoint)
    assert "No earlier checkpoint is whole" in qurious(*train(finished, 40), fails=True).err
    assert len(list(finished.glob("checkpoint_*"))) == 3


def test_steps_that_are_not_finite_are_skipped_until_they_stop_the_run(finished, job, train):
    weights = Checkpoints(finished)._read(30, "weights", None)
    state = {"weights": jax.tree.map(lambda x: x * np.float32(1e30), weights)}
    state["optimizer"] = Checkpoints(finished)._read(30, "optimizer", None)
    writer = Checkpoints(finished)
    writer.save(state, Progress(step=31))
    writer.wait()
    ended = job(train(finished, 100))
    assert ended.statuses == [1] and "not finite for 10 steps in a row" in ended.errs[0]
    assert writer.progress(40).skipped == 9 and checksums(finished, 40) == checksums(finished, 31)
    assert json.loads((finished / "metrics.jsonl").read_text().splitlines()[-1])["loss"] is None


def test_weights_that_overflow_are_not_saved_and_the_trace_is_closed(finished, qurious, train, monkeypatch):
    def overflow(trainer, batch, lengths, number, rate):
        trainer.state["weights"]["head.bias"] += np.inf
        trainer.progress.step = number

    monkeypatch.setattr(Trainer, "_advance", overflow)
    failed = qurious(*train(finished, 32, "PROFILE_STEP=31"), fails=True)
    assert "the weights overflowed by step 32" in failed.err
    assert Checkpoints(finished).steps() == [20, 25, 30]
    assert list(finished.glob("plugins/profile/*/*.xplane.pb"))


def test_running_out_of_memory_is_one_message(finished, qurious, train, monkeypatch):
    monkeypatch.setattr(Trainer, "_advance", lambda *_: jax.numpy.zeros(1 << 58, np.uint8).block_until_ready())
    message = qurious(*train(finished, 31), fails=True).err.splitlines()[-1]
    assert message.startswith("qurious: out of memory") and "Hardware.accumulation" in message


def test_a_second_job_is_refused(finished, qurious, train):
    with RunDirectory(str(finished)).locked():
        assert "another job is training" in qurious(*train(finished, 40), fails=True).err
    assert "has finished" in qurious(*train(finished, 30)).err


def test_changed_data_is_noticed(finished, sample, qurious, train, tmp_path):
    (tmp_path / "train.jsonl").write_text(
        (sample.parent / "data" / "train.jsonl").read_text().replace("river", "stone")
    )
    assert "the data has changed" in qurious(*train(finished, 40, f"DATA={tmp_path}/train.jsonl"), fails=True).err
