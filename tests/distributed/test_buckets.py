"""Runs and caches in a bucket. The server is fake-gcs-server on loopback, if it is on the PATH."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from qurious import UserError, storage
from qurious.runs import lease, sharing

LAUNCH = Path(__file__).parents[2] / "tools" / "launch_local.sh"


@pytest.fixture
def lock(tmp_path, monkeypatch):
    """Makes leases on one file. They renew only when told to, and a waiting one calls `meanwhile` in place of sleep."""
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 3600)

    def make(meanwhile=lambda: None):
        monkeypatch.setattr(lease, "time", type("Clock", (), {"sleep": lambda _: meanwhile()}))
        return lease.Lease((tmp_path / "lease").as_uri(), "taken")

    return make


def test_a_live_lease_refuses_and_a_released_one_makes_nobody_wait(lock):
    with lock() as first, pytest.raises(UserError, match="taken"), lock(meanwhile=first.renew):
        pass
    with lock(meanwhile=lambda: pytest.fail("waited")) as second:
        second.renew()


def test_a_silent_holder_loses_its_lease_and_cannot_take_it_back(lock):
    frozen = lock().__enter__()
    with lock() as second:
        with pytest.raises(UserError, match="taken"):
            frozen.renew()
        frozen.__exit__()
        second.renew()


def test_a_copy_of_a_damaged_cache_is_refused_and_not_kept(reference, tmp_path):
    source = shutil.copytree(json.loads((reference.run / "run.json").read_text())["cache"], tmp_path / "source")
    tokens = source / "train" / "inputs.tokens"
    tokens.write_bytes(tokens.read_bytes()[::-1])
    with pytest.raises(UserError, match=f"{tokens} does not match its checksum"):
        sharing._download(storage.path(source), tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """The environment that points each library at the server, and away from Google's hosts."""
    if not shutil.which("fake-gcs-server"):
        pytest.skip("needs fake-gcs-server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, seed = f"127.0.0.1:{port}", tmp_path_factory.mktemp("server")
    (seed / "bucket").mkdir()
    flags = f"-scheme http -host 127.0.0.1 -port {port} -backend memory -external-url http://{address} -log-level error"
    with subprocess.Popen(["fake-gcs-server", *flags.split(), "-data", seed]) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            yield os.environ | {
                "STORAGE_EMULATOR_HOST": f"http://{address}",
                "FSSPEC_GCS": json.dumps({"token": "anon"}),
                "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
                "TENSORSTORE_GCS_HTTP_URL": f"http://{address}",
                "TENSORSTORE_GCS_BACKEND": "gcs",
                "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
                "GOOGLE_APPLICATION_CREDENTIALS": str(seed / "none.json"),
                "GCE_METADATA_ROOT": address,
                "GCE_METADATA_HOST": address,
                "XLA_FLAGS": "--xla_backend_optimization_level=0",
                "QURIOUS": str(Path(sys.executable).with_name("qurious")),
            }
        finally:
            server.kill()


def test_two_hosts_train_from_a_bucket_into_a_bucket_and_one_resumes(bucket, reference, train, tmp_path):
    def run(*command, disk):
        environment = bucket | {"QURIOUS_CACHE": str(tmp_path / disk)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def get(path):
        with urllib.request.urlopen(f"{bucket['STORAGE_EMULATOR_HOST']}/storage/v1/b/bucket/o{path}") as reply:
            return reply.read()

    cache = ("CACHE=gs://bucket/tokens", "KEEP_LATEST=2")
    assert "Uploading" in run(bucket["QURIOUS"], "prepare", *train("unused", 1, *cache)[1:], disk="builder")
    run(LAUNCH, "2", *train("gs://bucket/run", 10, *cache, "DATA=None", "Hardware.fsdp=2"), disk="pair")
    assert "Resuming at step 10" in run(bucket["QURIOUS"], *train("gs://bucket/run", 15, *cache), disk="builder")

    lines = map(json.loads, get("/run%2Fmetrics.jsonl?alt=media").splitlines())
    assert [line["loss"] for line in lines] == pytest.approx(reference.losses[:15], abs=1e-4)
    names = {item["name"].split("/")[1] for item in json.loads(get("?prefix=run/"))["items"]}
    assert {name for name in names if name.startswith(("checkpoint", "."))} == {"checkpoint_10", "checkpoint_15"}
