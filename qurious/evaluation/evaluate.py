"""Decodes one split with each of several runs, and scores them side by side."""

import dataclasses
import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qurious import hosts, storage
from qurious.console import progress, report, say
from qurious.corpora.records import SPLITS, Record
from qurious.data.cache import Cache
from qurious.data.formatting import Example
from qurious.decoding.options import Search
from qurious.errors import UserError
from qurious.evaluation.comparison import compare
from qurious.evaluation.protocols import PROTOCOLS
from qurious.runs import families, origins, preparation
from qurious.runs.corpus import Corpus, key
from qurious.runs.generator import Generator


@dataclasses.dataclass(frozen=True)
class Request:
    task: str | None = None
    data: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # fields of `Data`, if not the run's own
    split: str | None = None
    every: int = 1
    pooled: bool = False
    meteor: bool | None = None
    search: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Selection:
    split: str
    records: list[Record]
    examples: list[Example] | None = None  # the first run's tokens, where its cache has them


def evaluate(locations: Sequence[str], request: Request) -> list[dict[str, Any]]:
    """A row of `compare` for each run, and then the baseline's. Only the first host gets them."""
    found = [origins.trained(location) for location in locations]
    if not request.task and len(tasks := {origin.settings.data.task for origin in found}) > 1:
        raise UserError(f"these runs have different tasks ({', '.join(sorted(tasks))}); choose one with --task")
    generators = [Generator(origin, request.task) for origin in found]
    searches = [generator.search(**request.search) for generator in generators]
    selection = _select(generators[0], request)
    outputs = {}
    for number, (location, search) in enumerate(zip(locations, searches, strict=True)):
        generator = generators.pop(0)  # its weights go once it has decoded
        name = location if location not in outputs else f"{location} ({number + 1})"
        outputs[name] = _predict(generator, selection.records, None if number else selection.examples, search)
    if not hosts.is_leader():
        return []

    task, records = generator.task, selection.records
    protocol, target = PROTOCOLS[task], generator.schema.target
    outputs[f"baseline: {protocol.baseline_name}"] = [protocol.baseline(record) for record in records]
    references = [record[target] for record in records]
    sources = [record[generator.schema.inputs[0]] for record in records] if request.pooled else None
    rows = compare(
        {
            name: protocol.score(texts, references, sources=sources, meteor=request.meteor)
            for name, texts in outputs.items()
        }
    )
    for row, origin, search in zip(rows, found, searches, strict=False):
        row |= {"task": task, "split": selection.split, "step": origin.step, "baseline": rows[-1]}
        row["search"] = dataclasses.asdict(search)
        if origin.run:
            _keep(origin.run[0].path / "inference_eval", row, records, target, outputs[row["system"]])
    return rows


def _predict(generator: Generator, records: list[Record], examples: list[Example] | None, search: Search) -> list[str]:
    if hosts.is_leader():
        say(f"Decoding {len(records):,} examples with {generator.origin.name}.")
    examples = examples or generator.encode(records)
    with progress("Decoding", total=len(records), unit=" examples") as bar:
        found = generator.decoder(generator.replicas, examples, search, finished=bar.update)
    if hosts.is_leader():
        report(generator.tally)
    return [texts[0][0] for texts in found]


def _select(generator: Generator, request: Request) -> Selection:
    own = generator.origin.settings.data
    if request.data:
        elsewhere = {
            "paths": None,
            "cache": None,
            "tfds_data_dir": None,
            "columns": None,
            "language": own.language,
        }
        corpus = Corpus(generator.settings.updated({"data": elsewhere | dict(request.data)}).data)
        return _from_corpus(corpus, request, trained_on=own.task == generator.task and corpus.overlaps(own))
    if generator.origin.run is None or own.task != generator.task:
        raise UserError(f"{generator.origin.name} has no {generator.task} data of its own; name some with --data")
    if request.split == "train":
        return _from_corpus(Corpus(own), request, trained_on=True)
    cache = Cache(Path(hosts.on_leader(lambda: _own_cache(generator))))
    split = cache.splits[name := _choose(request.split, cache.splits.keys() - {"train"})]
    if name == cache.selection and hosts.is_leader():
        say(f"The checkpoint was chosen on {name}, so these scores flatter it.")
    records = list(itertools.islice(split.records(), 0, None, request.every))
    return Selection(name, records, [split[index] for index in range(0, len(split), request.every)])


def _own_cache(generator: Generator) -> str:
    assert generator.origin.run is not None
    last_seen = generator.origin.run[1].cache
    try:
        return preparation.prepare(families.family(generator.settings), generator.origin.vocabulary)
    except UserError as error:
        if not (storage.path(last_seen) / "manifest.json").exists():
            raise UserError(f"{error}. Name the data to score with --data") from error
        say(f"{error}. Using the run's token cache instead.")
        return last_seen


def _from_corpus(corpus: Corpus, request: Request, trained_on: bool) -> Selection:
    """New files whose names give no split are scored whole. The run's own keep their hashed splits."""
    whole = not (corpus.named_splits or request.split or trained_on)
    tally: Counter[str] = Counter()
    splits: dict[str, list[Record]] = {}
    for example in corpus.read(tally):
        if whole or example.split != "train" or request.split == "train":
            splits.setdefault("all" if whole else example.split, []).append(example.record)
    if hosts.is_leader():
        report(tally)
    name = _choose(request.split, set(splits))
    return Selection(name, splits[name][:: request.every])


def _choose(asked: str | None, present: set[str]) -> str:
    name = asked or next((name for name in ("test", "validation", "all") if name in present), "test or validation")
    if name not in present:
        others = [each for each in (*SPLITS, "heldout") if each in present]
        raise UserError(
            f"the {name} split is empty; " + "".join(f"use --split {each} or " for each in others) + "give --data"
        )
    return name


def _keep(folder: storage.AnyPath, row: dict[str, Any], records: list[Record], target: str, texts: list[str]) -> None:
    """Writes T5X's two files. Another split, data or search gets a file of its own; a repeat replaces itself."""
    log, identity = (
        folder / f"{row['task']}-metrics.jsonl",
        key(row["step"], records, row["search"], row["signature"]),
    )
    earlier = [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []
    earlier = [line for line in earlier if line.get("identity") != identity]
    stem, taken = f"{row['task']}-{row['step']:06}", {line.get("predictions") for line in earlier}
    endings = itertools.chain(["", f"-{row['split']}"], (f"-{row['split']}-{n}" for n in itertools.count(2)))
    name = next(name for ending in endings if (name := f"{stem}{ending}.jsonl") not in taken)
    examples = (
        {
            "inputs": {k: v for k, v in record.items() if k != target},
            "target": record[target],
            "prediction": text,
        }
        for record, text in zip(records, texts, strict=True)
    )
    line = {k: v for k, v in row.items() if k != "p_values"} | {"predictions": name, "identity": identity}
    try:
        storage.write(folder / name, "".join(f"{json.dumps(example)}\n" for example in examples))
        storage.write(log, "".join(f"{json.dumps(each)}\n" for each in [*earlier, line]))
    except OSError as error:
        say(f"The predictions could not be kept in {folder}: {error}")
