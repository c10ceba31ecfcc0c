"""The built-in tasks as seqio Tasks: the readers, formatter and protocols that `qurious train` uses, wrapped."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from qurious.console import report
from qurious.corpora import files, reading
from qurious.corpora.records import Example
from qurious.data import holdout
from qurious.data.formatting import SubwordFormatter
from qurious.errors import UserError
from qurious.evaluation.protocols import PROTOCOLS
from qurious.specs import SCHEMAS, SPECS
from qurious.specs.base import Record
from qurious.tasks.libraries import seqio, tf
from qurious.tasks.vocabulary import Vocabulary

Reader = Callable[[Counter[str]], Iterator[Example]]


def register(
    task: str,
    data: files.Data,
    vocabulary: Vocabulary | str | os.PathLike[str],
    *,
    name: str | None = None,
    rates: Mapping[str, float] | None = None,
    language: str | None = "en",
    columns: Mapping[str, str] | None = None,
    labelled: bool = False,
) -> Any:
    """Registers a built-in task on these files as `name`, and returns its seqio Task.

    Several community-QA sources give a Mixture of `<name>.<source>` Tasks, at `rates` or else by size.
    `labelled` leads each field with its name, as runs that start from T5 do.

    >>> register("squad", "squad/", "runs/qurious").get_dataset({"inputs": 512, "targets": 64}, "validation")
    """
    adapter = vocabulary if isinstance(vocabulary, Vocabulary) else Vocabulary.load(vocabulary)
    name, named = name or task, holdout.named_splits(files.find(task, data))

    def read(tally: Counter[str]) -> Iterator[Example]:
        return holdout.hold_out(reading.read(task, data, language=language, columns=columns, tally=tally), named)

    tally: Counter[str] = Counter()
    sizes: dict[str, Counter[str]] = {}
    for example in read(tally):
        sizes.setdefault(example.source, Counter())[example.split] += 1
    report(tally)
    if not sizes:
        raise UserError(f"{data}: there is no usable {task} record")
    if rates is not None and rates.keys() != sizes.keys():
        raise UserError(f"rates needs a rate for each of {', '.join(sizes)}, and no other")
    members = {
        source: seqio.TaskRegistry.add(
            name if len(sizes) == 1 else f"{name}.{source}",
            source=seqio.FunctionDataSource(functools.partial(_records, task, read, source), list(counts), counts),
            output_features={"inputs": seqio.Feature(adapter), "targets": seqio.Feature(adapter)},
            preprocessors=[functools.partial(_tokenise, task, adapter, labelled)],
            metric_fns=[functools.partial(_score, task)],
        )
        for source, counts in sizes.items()
    }
    if len(members) == 1:
        return members.popitem()[1]
    rates = rates or {source: counts["train"] for source, counts in sizes.items()}
    return seqio.MixtureRegistry.add(name, [(member.name, rates[source]) for source, member in members.items()])


def _records(task: str, read: Reader, source: str, split: str, shuffle_files: bool, seed: int | None = None) -> Any:
    blank: Record = {field: -1 if field == "answer_start" else "" for field in SCHEMAS[task].fields}

    def generate() -> Iterator[Record]:
        for example in read(Counter()):
            if (example.source, example.split) == (source, split):
                yield {field: example.record.get(field, default) for field, default in blank.items()}

    signature = {field: tf.TensorSpec([], tf.constant(default).dtype) for field, default in blank.items()}
    return tf.data.Dataset.from_generator(generate, output_signature=signature)


def _tokenise(
    task: str, adapter: Vocabulary, labelled: bool, dataset: Any, sequence_length: Mapping[str, int] | None
) -> Any:
    spec, schema = SPECS[task], SCHEMAS[task]
    lengths = {"inputs": spec.inputs, "targets": spec.targets} | dict(sequence_length or {})
    formatter = SubwordFormatter(adapter.subwords, spec, lengths, labelled)

    def encode(*values: Any) -> tuple[Any, ...]:
        plain = (value.decode() if isinstance(value, bytes) else int(value) for value in values)
        record = dict(zip(schema.fields, plain, strict=True))
        (example,) = formatter.encode([record], Counter())
        text = " ".join(
            piece for part in spec.parts(record, Counter()) for piece in (part.before, part.text, part.after)
        )
        return adapter.swap(example["inputs"]), adapter.swap(example["targets"]), " ".join(text.split()).encode()

    def tokenise(record: Record) -> Record:
        values = [record[field] for field in schema.fields]
        inputs, targets, text = tf.numpy_function(encode, values, [tf.int32, tf.int32, tf.string], stateful=False)
        return record | {
            "inputs": tf.ensure_shape(inputs, [None]),
            "targets": tf.ensure_shape(targets, [None]),
            "inputs_pretokenized": tf.ensure_shape(text, []),
            "targets_pretokenized": record[schema.target],
        }

    return dataset.map(tokenise)


def _score(task: str, targets: Sequence[str], predictions: Sequence[str]) -> dict[str, float]:
    return PROTOCOLS[task].score(predictions, targets, meteor=False).values
