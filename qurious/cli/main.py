"""The `qurious` program: picks a command, and turns a user's mistake into one message."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from qurious import memory, runtime
from qurious.cli.flags import add_action, spell_out_overrides
from qurious.errors import UserError

COMMANDS = {
    "demo": "Pretrain, fine-tune and evaluate a tiny model on a synthetic sample",
    "train": "Pretrain or fine-tune; the same command again resumes",
    "prepare": "Build the token cache and stop",
    "plan": "Print the sharding, memory and FLOPs of a run, without training",
    "eval": "Decode a split and score it, for one run or several",
    "infer": "Generate text for a file of records, or for one record",
    "score": "Score any system's output, one text a line",
    "read": "Print a task's records as JSON Lines",
    "export": "Write a Hugging Face model folder",
    "report": "Write one self-contained HTML page about runs",
    "download": "Fetch a public corpus",
    "judge": "Make and score Best-Worst Scaling studies",
    "facts": "Build and analyse FIRS-style data",
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Imports only the chosen command's module, which keeps `--help` instant."""
    parser = argparse.ArgumentParser(
        prog="qurious", description="Question-generation pretraining, fine-tuning and evaluation."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = add_action(commands, name, summary)
        if argv and argv[0] == name:
            module = importlib.import_module(f"qurious.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(spell_out_overrides(argv))


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        if argv is None and args.command in ("train", "demo", "eval", "infer"):
            memory.restart_with_huge_pages()
        if argv is None and args.command not in ("train", "demo"):  # a cycle there may hold a copy of the state
            memory.collect_garbage_rarely()
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # `qurious read ... | head` closed the pipe; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"qurious: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("qurious: interrupted", file=sys.stderr)
        if argv is None:
            runtime.exit_at_once(130)
        return 130
    return 0
