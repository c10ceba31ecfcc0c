"""`qurious prepare`: builds the token cache, and prints where it is."""

import argparse

from qurious.cli import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_gin(parser)


def run(args: argparse.Namespace) -> None:
    from qurious.runs import preparation
    from qurious.training import setup

    cache = setup.inputs(flags.given(args)).cache
    preparation.summarise(cache)
    print(cache.folder)
