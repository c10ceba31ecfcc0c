import json
import multiprocessing
import os
import runpy
import shutil
import socket
import types
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"
QUICK_TO_COMPILE = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
PATIENCE = 900  # seconds, after which a process counts as hung


class Job:
    """Real processes on loopback, run to their end. `per_host` holds options of `host.serve`, by host."""

    def __init__(self, folder, commands, hosts=1, devices=1, per_host=None, **options):
        context = multiprocessing.get_context("forkserver")  # so that the imports are paid for once
        context.set_forkserver_preload(["qurious.training.loop", "orbax.checkpoint", "tensorboardX"])
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        self.logs, self.processes = [folder / str(index) for index in range(hosts)], []
        for index, log in enumerate(self.logs):
            joining = [f"--coordinator_address={address}", f"--process_count={hosts}", f"--process_index={index}"]
            own = options | (per_host or {}).get(index, {})
            flags = [*(joining if hosts > 1 else ()), *own.pop("flags", ())]
            own["environment"] = {
                "XLA_FLAGS": f"{QUICK_TO_COMPILE} --xla_force_host_platform_device_count={devices}",
                "QURIOUS_CACHE": os.environ["QURIOUS_CACHE"],
                **own.get("environment", {}),
            }
            own |= {"commands": [[*map(str, command), *flags] for command in commands], "log": log}
            script = str(Path(__file__).with_name("host.py"))
            self.processes.append(context.Process(target=runpy.run_path, args=(script, {"OPTIONS": own})))
            self.processes[-1].start()
        try:
            for process in self.processes:
                process.join(PATIENCE)
            self.statuses = [process.exitcode for process in self.processes]
        finally:
            for process in self.processes:
                process.kill()
        self.outs, self.errs = ([log.with_suffix(kind).read_text() for log in self.logs] for kind in (".out", ".err"))
        assert None not in self.statuses, self.errs

    def succeeded(self):
        assert not any(self.statuses), "\n".join(self.errs)
        return self

    def fed(self, run):
        """For each host, the examples that it fed to each step of a run."""
        notes = [map(json.loads, log.with_suffix(".jsonl").read_text().splitlines()) for log in self.logs]
        return [{note["step"]: note["examples"] for note in each if note["run"] == run.name} for each in notes]

    def compiled(self, run):
        """The program of a run's step, and the bytes of its state on each device."""
        return json.loads(self.logs[0].with_name(f"{run.name}.json").read_text())

    def batches(self, run):
        fed = self.fed(run)
        return {step: {key: tokens for host in fed for key, tokens in host[step].items()} for step in fed[0]}


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return lambda *commands, **options: Job(tmp_path_factory.mktemp("job"), commands, **options)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The gin file of a very small model and a generated corpus, with dropout on."""
    return runpy.run_path(str(TOOLS / "kill_test.py"))["write_sample"](tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="session")
def train(sample):
    """Makes a `train` command."""

    def command(run, steps, *settings):
        settings = (f"MODEL_DIR={run}", f"TRAIN_STEPS={steps}", *settings)
        return ["train", f"--gin_file={sample}", *(f"--gin.{setting}" for setting in settings)]

    return command


@pytest.fixture(scope="session")
def losses():
    """Reads a run's loss at each step, and checks that each step from the first stands once."""

    def read(run):
        lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        assert [line["step"] for line in lines] == list(range(1, len(lines) + 1))
        return [line["loss"] for line in lines]

    return read


@pytest.fixture(scope="session")
def reference(job, train, losses, tmp_path_factory):
    """An unbroken run of 30 steps, over several epochs, on one device."""
    run = tmp_path_factory.mktemp("reference")
    batches = job(train(run, 30)).succeeded().batches(run)
    return types.SimpleNamespace(run=run, batches=batches, losses=losses(run))


@pytest.fixture
def finished(reference, tmp_path):
    """A copy of that run, with checkpoints of steps 20, 25 and 30."""
    return shutil.copytree(reference.run, tmp_path / "finished")
