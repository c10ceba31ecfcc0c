"""`qurious train`: pretrains or fine-tunes, and resumes when it is run again."""

import argparse

from qurious.cli import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_gin(parser)
    flags.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    flags.start(args)
    from qurious.training.loop import train

    train(flags.given(args))
