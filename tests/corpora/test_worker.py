import os
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from qurious.corpora.reading import read
from qurious.errors import UserError

SCRIPT = """
import collections, sys
from qurious.corpora import community, reading
print("started", flush=True)
community.WORKER_BYTES = 0
examples = reading.read("community_qa", sys.argv[1], language=None, tally=collections.Counter())
print(next(examples).source, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def dump(write, posts_xml):
    answers = [(1, n % 3, f"This is answer {n}. " * 100) for n in range(1200)]
    return write("site/Posts.xml", posts_xml((1, "Which answer is this?"), *answers))


def workers(parent=None):
    return [child for child in psutil.Process(parent).children() if "qurious.corpora.worker" in child.cmdline()]


def test_a_worker_gives_the_same_examples_and_only_large_inputs_start_one(dump, monkeypatch):
    def reading():
        tally = Counter()
        examples = read("community_qa", dump, tally=tally)
        first, running = next(examples), len(workers())
        return running, [first, *examples], tally

    running, examples, tally = reading()
    assert (running, len(examples), tally) == (0, 800, {"score below 1": 400})
    monkeypatch.setattr("qurious.corpora.community.WORKER_BYTES", 0)
    assert reading() == (1, examples, tally)
    assert not workers()


def test_a_workers_errors_reach_the_user_and_an_abandoned_one_ends(dump, monkeypatch):
    monkeypatch.setattr("qurious.corpora.community.WORKER_BYTES", 0)
    examples = read("community_qa", dump, tally=Counter())
    next(examples)
    examples.close()
    assert not workers()
    os.truncate(dump, dump.stat().st_size - 3)
    with pytest.raises(UserError, match=r"Posts\.xml:1204: broken XML"):
        list(read("community_qa", dump, tally=Counter()))


def test_a_worker_runs_no_script_twice_and_dies_with_its_parent(dump, write):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, write("script.py", SCRIPT), dump], text=True, **pipes) as parent:
        assert [parent.stdout.readline(), parent.stdout.readline()] == ["started\n", "stackexchange\n"]
        assert len(workers(parent.pid)) == 1
        parent.kill()
        # The worker shares the parent's standard error, which closes only when both have ended.
        assert parent.communicate(timeout=60) == ("", "")


def test_the_readers_import_no_heavy_library():
    heavy = "{'pyarrow', 'py7zr', 'pycld2', 'numpy', 'lxml'}"
    code = f"import sys, qurious.corpora.reading; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_grown_dump_has_exactly_the_pairs_asked_for(write, posts_xml, tmp_path):
    grow = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "grow_dump.py"))["grow"]
    posts = [
        (2, 1, "<p>It came early.</p>"),
        (1, 'Is "this" it?'),
        (1, 1, "It is."),
        (1, 0, "No."),
        (2, "When?"),
    ]
    write("real/Posts.xml", posts_xml(*posts))
    tally = Counter()
    examples = list(read("community_qa", grow(tmp_path / "real", tmp_path / "grown", 25), tally=tally))
    assert len({tuple(example.record.values()) for example in examples}) == len(examples) == 25
    assert tally == {"score below 1": 13}
