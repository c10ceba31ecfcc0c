"""Wrong flags and Ctrl-C, for each command: one message, and nothing left half-written."""

import re
import signal
import subprocess
import sys

import pytest

from qurious import storage
from qurious.cli.main import COMMANDS

ACTIONS = ["judge make", "judge score", *(f"facts {step}" for step in ("candidates", "extract", "map", "analyze"))]
SOUND = {
    "plan": "plan --gin_file=models/tiny.gin",
    "read": "read firs train.jsonl",
    "eval": "eval bert --no-meteor --data train.jsonl --split train",
    "infer": "infer bert train.jsonl",
    "export": "export bert out",
    "report": "report bert",
    "judge make": "judge make bert --items 2 --out out",
    "prepare": "prepare --gin_file=models/tiny.gin --gin_file=tasks/firs.gin --gin.DATA=train.jsonl --gin.CACHE=out",
    "facts extract": "facts extract train.jsonl --column description=fact --workers 1 --out out.jsonl",
}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


@pytest.mark.parametrize("command", [*COMMANDS, *ACTIONS])
def test_a_command_has_help_and_refuses_an_unknown_flag(qurious, command):
    assert f"usage: qurious {command}" in qurious(*command.split(), "--help").out
    assert qurious(*command.split(), "--no-such-flag", fails=True).status == 2


@pytest.mark.parametrize("command", ["plan", "read", "eval", "infer", "judge make", "facts extract"])
def test_every_number_flag_refuses_nonsense(qurious, stored, command):
    help_text, before = qurious(*command.split(), "--help").out, files(stored)
    flags = re.findall(r"(--[a-z_-]+) (?:[NKPTI]|ALPHA|TOKENS|GIB|WORKERS|\{[^}]*\})\s", help_text)
    assert flags
    for flag in set(flags):
        for value in ("many", "-1", "nan", "inf", "²"):
            assert qurious(*SOUND[command].split(), f"{flag}={value}", fails=True).err
    assert files(stored) == before


@pytest.mark.parametrize("command", ["export", "report", "judge make", "prepare", "facts extract"])
def test_ctrl_c_before_the_output_is_whole_leaves_nothing(qurious, stored, command, monkeypatch):
    before, replace = files(stored), storage.Path.replace

    def interrupt(path, target):
        if target.absolute().parent == stored:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(storage.Path, "replace", interrupt)
    outcome = qurious(*SOUND[command].split(), fails=True)
    assert (outcome.status, outcome.err.splitlines()[-1]) == (130, "qurious: interrupted")
    assert files(stored) == before


def test_a_real_ctrl_c_ends_the_program_with_one_line(stored):
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", "qurious", "infer", "bert", "--out", "out.jsonl"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        **pipes,
    ) as process:
        assert process.stderr.readline().startswith(b"Using")
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"qurious: interrupted\n")
    assert not list(stored.glob("*out*"))
