"""Streams records through a model, a chunk at a time, in their own order."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qurious import hosts
from qurious.console import progress, report, say
from qurious.facts.descriptions import Describer
from qurious.inference import modes
from qurious.inference.output import Output
from qurious.runs.corpus import key
from qurious.runs.generator import Generator
from qurious.specs.base import Record


def infer(
    generator: Generator,
    records: Iterator[Record],
    source: str,
    destination: Path | Callable[[Record], None],
    options: Mapping[str, Any],
    columns: Mapping[str, str],
    describer: Describer | None,
    lookup: object,
) -> None:
    """Every host reads the input, and the first writes. `lookup` stands for `describer` among the settings."""
    search = generator.search(**options)
    head = list(itertools.islice(records, 1))
    schema, mode = modes.choose(
        generator, head[0] if head else dict.fromkeys(generator.schema.inputs), options, describer
    )
    records = modes.complete(schema, itertools.chain(head, records), source)
    output: Output | None = None

    def resume() -> int:
        nonlocal output
        if not isinstance(destination, Path):
            return 0
        settings = key(
            generator.origin.identity(), generator.task, dataclasses.asdict(search), "n_best" in options, lookup
        )
        output = Output(destination, settings, schema.optional, columns)
        return output.skip_done(records)

    done = hosts.on_leader(resume)
    if not hosts.is_leader():
        records = itertools.islice(records, done, None)
    elif done:
        say(f"{done:,} records are already done.")
    with progress("Decoding", initial=done, unit=" records") as bar:
        while chunk := list(itertools.islice(records, generator.chunk)):
            lines = list(itertools.chain.from_iterable(mode(chunk, done)))
            if output:
                output.append(chunk, lines)
            elif callable(destination) and hosts.is_leader():
                for line in lines:
                    destination(line)
            done += len(chunk)
            bar.update(len(chunk))
    if output:
        output.finish()
    if hosts.is_leader():
        report(generator.tally)
