"""Several processes train, stop, resume and evaluate as one."""

import json
import re
import shutil
import signal
import types

import pytest


@pytest.fixture(scope="module")
def stopped(job, train, tmp_path_factory):
    """A fully sharded run on two hosts with disks of their own, of which only the second got SIGTERM."""
    run, disk = tmp_path_factory.mktemp("stopped"), tmp_path_factory.mktemp("disk")
    second = {"signal_at": (3, signal.SIGTERM), "environment": {"QURIOUS_CACHE": str(disk)}, "blind": True}
    ended = job(train(run, 1000, "Hardware.fsdp=2", "SAVE_PERIOD=1000"), hosts=2, per_host={1: second})
    steps = [re.findall(r"stopped and saved at step (\d+)", err) for err in ended.errs]
    assert all(steps), ended.errs
    return types.SimpleNamespace(run=run, job=ended, steps=[int(step) for (step,) in steps], disk=disk)


def test_sigterm_on_one_host_makes_all_save_at_the_same_step(stopped):
    step, other = stopped.steps
    assert step == other >= 3
    assert stopped.job.statuses == [1, 1]
    assert [path.name for path in stopped.run.glob("checkpoint_*")] == [f"checkpoint_{step}"]
    assert stopped.job.outs == ["", ""]
    assert "step 1/1000" in stopped.job.errs[0] and "step 1/1000" not in stopped.job.errs[1]


def test_each_host_feeds_only_its_own_rows(stopped):
    first, second = stopped.job.fed(stopped.run)
    assert all(first[step] and second[step] and first[step].keys().isdisjoint(second[step]) for step in first)


def test_a_host_that_cannot_see_the_cache_copies_it_through_the_run(stopped):
    assert len(list(stopped.disk.glob("tokens/*/manifest.json"))) == 1
    assert not list(stopped.run.glob(".tokens*"))


@pytest.mark.parametrize("hosts", [1, 4])
def test_a_run_from_two_hosts_continues_with_the_same_batches_and_losses(
    hosts, stopped, reference, job, train, losses, tmp_path
):
    run, steps = shutil.copytree(stopped.run, tmp_path / "run"), stopped.steps[0] + 6
    before, after = stopped.job.batches(stopped.run), job(train(run, steps), hosts=hosts).succeeded().batches(run)
    assert [*before.items(), *after.items()] == list(reference.batches.items())[:steps]
    assert losses(run) == pytest.approx(reference.losses[:steps], abs=1e-4)


def test_when_a_host_dies_the_other_fails_and_the_same_command_resumes(reference, job, train, losses, tmp_path):
    command = train(tmp_path, 14, "Hardware.fsdp=2")
    broken = job(command, hosts=2, grace=1, per_host={1: {"signal_at": (12, signal.SIGKILL)}})
    assert broken.statuses[1] == -signal.SIGKILL and broken.statuses[0] != 0
    assert "Resuming at step 10." in job(command, hosts=2).succeeded().errs[0]
    assert losses(tmp_path) == pytest.approx(reference.losses[:14], abs=1e-4)


def test_hosts_with_different_settings_are_refused(job, train, tmp_path):
    ended = job(train(tmp_path / "run", 5), hosts=2, per_host={1: {"flags": ["--gin.RANDOM_SEED=7"]}})
    assert ended.statuses == [1, 1]
    assert all("host 1 has RANDOM_SEED = 7" in err for err in ended.errs)


def test_two_hosts_decode_each_example_once(finished, sample, job, tmp_path):
    test, out, search = sample.parent / "data" / "test.jsonl", tmp_path / "out.jsonl", ("--beams=1", "--max-length=4")
    score = ["eval", finished, "--json", "--no-meteor", *search]
    ended = job([*score, "--every=7"], score, ["infer", finished, test, "--out", out, *search], hosts=2).succeeded()
    rows = [json.loads(line) for line in ended.outs[0].splitlines()]
    assert [row["count"] for row in rows] == [1, 7] and ended.outs[1] == ""

    def read(file):
        return [json.loads(line) for line in file.read_text().splitlines()]

    job(["infer", finished, test, "--out", tmp_path / "alone.jsonl", *search]).succeeded()
    alone, kept = read(tmp_path / "alone.jsonl"), finished / "inference_eval"
    expected = [(record["context"], line["prediction"]) for record, line in zip(read(test), alone, strict=True)]
    one, seven = (kept / line["predictions"] for line in read(kept / "squad-metrics.jsonl"))
    for file, count in ((one, 1), (seven, 7), (out, 7)):
        assert [(line["inputs"]["context"], line["prediction"]) for line in read(file)] == expected[:count]
