"""Decodes one split with each of several runs, and scores them side by side."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from qurious import families, hosts, storage
from qurious.console import progress, report, say
from qurious.data.formatting import Example
from qurious.decoding.options import Search
from qurious.errors import UserError
from qurious.evaluation import meteor, selection
from qurious.evaluation.outputs import json_rows
from qurious.evaluation.scoring import Scorer
from qurious.evaluation.selection import Selection
from qurious.runs import origins, preparation
from qurious.runs.corpus import key
from qurious.runs.generator import Generator
from qurious.settings import Settings
from qurious.specs import SCHEMAS
from qurious.specs.base import Record


@dataclasses.dataclass(frozen=True)
class Request:
    task: str | None = None
    data: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # fields of `Data`, if not the run's own
    split: str | None = None
    every: int = 1
    pooled: bool = False
    meteor: bool | None = None
    search: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    modules: Sequence[str] = ()  # that register a seqio task, if not the run's own


def evaluate(locations: Sequence[str], request: Request) -> list[dict[str, Any]]:
    """A row for each run and then the baseline's; for a mixture, that for each task. Only the first host gets them."""
    if request.meteor and (missing := meteor.missing()):
        raise UserError(f"METEOR needs {missing}")
    found = [origins.trained(location) for location in locations]
    if not request.task and len(tasks := {origin.settings.data.task for origin in found}) > 1:
        raise UserError(f"these runs have different tasks ({', '.join(sorted(tasks))}); choose one with --task")
    task = request.task or found[0].settings.data.task
    # The data is that of the first run that has any for this task.
    owners = [n for n, origin in enumerate(found) if origin.run and origin.settings.data.task == task]
    owner = (owners or [n for n, origin in enumerate(found) if origin.settings.data.modules] or [0])[0]
    modules = {"data": {"modules": list(request.modules or found[owner].settings.data.modules)}}
    found = [dataclasses.replace(origin, settings=origin.settings.updated(modules)) for origin in found]
    generators = [Generator(origin, request.task) for origin in found]
    searches = [generator.search(**request.search) for generator in generators]

    settings, last = _with_data(generators[owner].settings, request, bool(owners)), selection.last_cache(found[owner])
    scorer = Scorer(settings.data, last.manifest if last else None)
    if owners and not request.data and request.split != "train":
        selections = selection.from_own_data(settings, found[owner], request.split, request.every)
    elif task in SCHEMAS and not request.data and not (owners and (settings.data.paths or settings.data.tfds_data_dir)):
        raise UserError(f"{found[owner].name} has no {task} files of its own; name some with --data")
    else:
        corpus = preparation.open_corpus(families.family(settings))
        selections = selection.from_corpus(corpus, generators, request.split, request.every)

    outputs: list[dict[str, list[str]]] = [{} for _ in selections]
    for number, (location, search) in enumerate(zip(locations, searches, strict=True)):
        generator = generators.pop(0)  # its weights go once it has decoded
        name = location if location not in outputs[0] else f"{location} ({number + 1})"
        for chosen, output in zip(selections, outputs, strict=True):
            examples = chosen.examples if number == owner else None
            output[name] = _predict(generator, chosen, examples or _encode(generator, settings, chosen), search)
    if not hosts.is_leader():
        return []

    table = []
    for chosen, output in zip(selections, outputs, strict=True):
        rows = scorer.rows(chosen.task, chosen.records, output, request.pooled, request.meteor)
        baseline = {"baseline": dict(rows[-1])} if len(rows) > len(found) else {}
        table += (rows := [row | {"task": chosen.task, "split": chosen.split} for row in rows])
        for row, origin, search in zip(rows, found, searches, strict=False):
            row |= {"step": origin.step, "search": dataclasses.asdict(search), **baseline}
            if origin.run:
                folder = origin.run[0].path / "inference_eval"
                _keep(folder, row, chosen.records, scorer.schema.target, output[row["system"]])
    return table


def _with_data(settings: Settings, request: Request, own: bool) -> Settings:
    if own and not request.data:
        return settings
    nowhere: dict[str, Any] = {"paths": None, "cache": None, "columns": None, "cache_epochs": 1}
    nowhere |= {"tfds_data_dir": None} if request.data else {}
    return settings.updated({"data": nowhere | dict(request.data)})


def _encode(generator: Generator, settings: Settings, chosen: Selection) -> list[Example]:
    if generator.task in SCHEMAS:
        return generator.encode(chosen.records)
    corpus = preparation.open_corpus(families.family(settings))
    return corpus.encode(generator.decoder.formatter, chosen.records, generator.tally)


def _predict(generator: Generator, chosen: Selection, examples: list[Example], search: Search) -> list[str]:
    count, what = len(examples), "" if chosen.split == "all" else f" {chosen.split}"
    hosts.say(f"Decoding {count:,}{what} examples of {chosen.task} with {generator.origin.name}.")
    selection.warn_if_seen(generator.origin, examples)
    with progress("Decoding", total=count, unit=" examples") as bar:
        found = generator.decoder(generator.replicas, examples, search, finished=bar.update)
    if hosts.is_leader():
        report(generator.tally)
    generator.tally.clear()
    return [texts[0][0] for texts in found]


def _keep(folder: storage.AnyPath, row: dict[str, Any], records: list[Record], target: str, texts: list[str]) -> None:
    """Writes T5X's two files. Another split, data or search gets a file of its own; a repeat replaces itself."""
    log = folder / f"{row['task']}-metrics.jsonl"
    identity = key(row["step"], row["split"], records, row["search"], row["signature"])
    earlier = [line for _, line in json_rows(log)] if log.exists() else []
    earlier = [line for line in earlier if line.get("identity") != identity]
    stem, taken = f"{row['task']}-{row['step']:06}", {line.get("predictions") for line in earlier}
    endings = itertools.chain(["", f"-{row['split']}"], (f"-{row['split']}-{n}" for n in itertools.count(2)))
    name = next(name for ending in endings if (name := f"{stem}{ending}.jsonl") not in taken)
    examples = (
        {
            "inputs": {k: v for k, v in record.items() if k not in (target, "example", "ids")},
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
