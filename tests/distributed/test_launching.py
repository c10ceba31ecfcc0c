"""Finding the other hosts, and planning for hosts that are not there."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from jax._src.clusters import cloud_tpu_cluster

from qurious import hosts

TOOLS = Path(__file__).parents[2] / "tools"
POD = {"agent-worker-number": "1", "worker-network-endpoints": "a,b", "tpu-env": ""}


@pytest.mark.parametrize(
    ("environment", "metadata", "expected"),
    [
        ({}, None, None),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "8"}, None, "slurm"),
        ({"SLURM_NTASKS": "8"}, None, None),  # in an allocation, but not under srun
        ({}, POD, "gcetpu"),
        ({}, POD | {"worker-network-endpoints": "a"}, None),
        ({"TPU_WORKER_HOSTNAMES": "a,b"}, POD, "gketpu"),
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, {}, None),
    ],
)
def test_clusters_are_recognised(environment, metadata, expected, monkeypatch):
    """`metadata` stands in for the server of a TPU VM; None is any other machine, which must not ask for it."""
    monkeypatch.setattr(cloud_tpu_cluster, "get_metadata", lambda key: (metadata[key], 200))
    monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", metadata is not None)
    monkeypatch.setattr(os, "environ", environment)
    assert hosts.cluster() == expected


@pytest.mark.parametrize(
    "flags", ["--process_count=2", "--coordinator_address=localhost --process_count=2 --process_index=0"]
)
def test_incomplete_flags_are_refused(flags, qurious):
    assert "--coordinator_address HOST:PORT" in qurious("train", *flags.split(), fails=True).err


def test_the_tpu_launcher_passes_each_word_whole(tmp_path):
    (tmp_path / "gcloud").write_text('#!/bin/bash\nlast=${!#}\nbash -c "${last#--command=}"\n')
    (tmp_path / "qurious").write_text('#!/bin/bash\nprintf "%s\\n" "$@"\n')
    for program in tmp_path.iterdir():
        program.chmod(0o755)
    words = ["train", "--gin.TASK_FEATURE_LENGTHS={'inputs': 64}", "--gin.DATA=$HOME/*; b"]
    command = [TOOLS / "launch_tpu.sh", "slice", "zone", *words]
    assert subprocess.check_output(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, text=True).splitlines() == words


@pytest.fixture(scope="module")
def large(qurious):
    """Plans a model of RoBERTa-large's size, with no data and no download."""
    sizes = {"width": 1024, "layers": 24, "heads": 16, "mlp_width": 4096}
    model = [*(f"--gin.Transformer.{name}={size}" for name, size in sizes.items()), "--gin.VOCABULARY_SIZE=50265"]
    return lambda *flags, **options: qurious("plan", *model, "--devices=64", *flags, **options)


def test_a_plan_shards_only_when_memory_is_short(large):
    roomy, tight = (json.loads(large("--json", f"--memory={size}").out) for size in (60, 8))
    assert round(roomy["parameters"] / 1e6) == 456
    assert roomy["mesh"] == {"data": 64, "fsdp": 1, "tensor": 1}
    assert roomy["bytes_per_device"]["weights"] == 4 * roomy["parameters"]
    assert tight["mesh"] == {"data": 16, "fsdp": 4, "tensor": 1} and tight["accumulation"] > 1
    assert tight["bytes_per_device"]["total"] < 8 << 30
    # The rule of thumb: six operations for each weight that a token meets, and the encoder has about 300M.
    assert 1 < roomy["flops_per_step"] / (roomy["batch_size"] * (512 + 64) * 6 * 300e6) < 1.5


def test_a_plan_says_what_cannot_work(large):
    assert "does not divide the 64 devices" in large("--gin.Hardware.fsdp=5", fails=True).err
    crowded = large("--gin.Hardware.fsdp=1", "--memory=4")
    assert "will not fit" in crowded.err and "456.3M parameters" in crowded.out
