import contextlib
import dataclasses
import io
import json
import os
from pathlib import Path

import hypothesis
import pytest

from qurious import memory
from qurious.cli.main import main

SLOWEST_FIRST = ("distributed", "cli", "training", "models", "release", "tasks")

memory.collect_garbage_rarely()
os.environ.update(NO_GCE_CHECK="true", TPU_SKIP_MDS_QUERY="1")
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share trained runs and compiled programs, so one worker runs them all. Slow folders go first."""
    items.sort(key=lambda item: [*SLOWEST_FIRST, item.path.parent.name].index(item.path.parent.name))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["QURIOUS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public corpora, which the repository does not hold."""
    folder = Path(os.environ.get("QURIOUS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public corpora; set QURIOUS_TEST_DATA to their folder")
    return folder


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(scope="session")
def qurious():
    """Runs a command in this process, and checks that it succeeds (or, with `fails=True`, that it fails)."""

    def run(*argv, fails=False):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = main([str(word) for word in argv])
            except SystemExit as stop:
                status = stop.code
        assert (status != 0) == fails, err.getvalue()
        return Outcome(status, out.getvalue(), err.getvalue())

    return run
