import argparse

from qurious.cli import flags
from qurious.console import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_gin(parser)


def run(args: argparse.Namespace) -> None:
    from qurious.runs import preparation
    from qurious.training import setup

    cache = setup.inputs(flags.given(args)).cache
    say(preparation.summary(cache))
    print(cache.folder)
