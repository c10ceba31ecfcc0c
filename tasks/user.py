"""A user's own seqio Task or Mixture, read as examples and scored by its own metrics."""

import contextlib
import functools
import logging
import numbers
import os
import sysconfig
import traceback
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import qurious
from qurious.console import say
from qurious.corpora.files import split_of
from qurious.corpora.records import Example, digest
from qurious.errors import UserError, unknown
from qurious.specs.base import Record
from qurious.tasks import sources
from qurious.tasks.libraries import seqio, tf
from qurious.tasks.vocabulary import Vocabulary

FEATURES = ("inputs", "targets")
SEEDS_PER_DRAW = 10_000  # seqio numbers the seeds of a pipeline's steps from the one that it is given
_LIBRARIES = [*qurious.__path__, Path(__file__).parent, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
_NOT_THEIRS = ("<", *(f"{folder}{os.sep}" for folder in _LIBRARIES))
_say_once = functools.cache(say)


def names() -> set[str]:
    return {*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()}


@contextlib.contextmanager
def blamed(what: str) -> Iterator[None]:
    """A failure in a user's code is one message, with the line of theirs that raised it."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        files = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        theirs = [file for file in files if not file.startswith(_NOT_THEIRS)]
        place = f" at {theirs[-1]}" if theirs else ""
        reason = " ".join(str(getattr(error, "message", error)).split())[:600]
        raise UserError(f"{what} failed{place}: {type(error).__name__}: {reason}") from error


class Provider:
    """A Task, or a Mixture's tasks. Each is a source of the token cache."""

    def __init__(self, name: str, tfds_data_dir: str | None = None) -> None:
        if name not in names():
            raise unknown("task", name, names()) if names() else UserError(f"no seqio task {name!r} is registered")
        logging.getLogger("absl").setLevel(logging.ERROR)  # seqio's advice on shuffling and caching does not apply
        seqio.set_tfds_data_dir_override(tfds_data_dir)
        self.name, self._provider = name, seqio.get_mixture_or_task(name)
        self.tasks = {task.name: task for task in seqio.get_subtasks(self._provider)}
        for task in self.tasks.values():
            for feature in set(FEATURES) - task.output_features.keys():
                raise UserError(f"the seqio task {task.name} has no {feature!r} feature; an encoder-decoder needs it")

    @functools.cached_property
    def splits(self) -> dict[str, dict[str, str]]:
        """For each task, its own name of each of our splits."""
        found: dict[str, dict[str, str]] = {name: {} for name in self.tasks}
        for name, task in self.tasks.items():
            with blamed(f"the seqio task {name}"):
                # "validation" wins over "validation_matched".
                for theirs in sorted(sources.splits(task), key=lambda split: (len(split), split)):
                    if (ours := theirs if theirs == "heldout" else split_of(theirs)) and ours not in found[name]:
                        found[name][ours] = theirs
                    else:
                        _say_once(
                            f"The split {theirs!r} of {name} is left out: one train, validation and test are read."
                        )
        return found

    def rates(self) -> dict[str, float] | None:
        if not isinstance(self._provider, seqio.Mixture):
            return None
        with blamed(f"a rate of the seqio mixture {self.name}"):
            return {name: float(self._provider.get_rate(task)) for name, task in self.tasks.items()}

    def vocabulary(self, task: str, feature: str) -> Any:
        return self.tasks[task].output_features[feature].vocabulary

    def read(self, lengths: Mapping[str, int], draws: int, tally: Counter[str], train: bool) -> Iterator[Example]:
        """Every split once, and train `draws` times with other seeds."""
        for name, splits in self.splits.items():
            for ours, theirs in sorted(splits.items()):
                # Draws of one example differ in their text, so they are grouped by their place in the first.
                groups = array("Q")
                for draw in range(draws * train if ours == "train" else 1):
                    for place, record in enumerate(self._records(name, theirs, lengths, draw)):
                        if place == len(groups):
                            groups.append(digest(record["inputs"]))
                        if record["targets"].strip() or record["ids"].get("targets"):
                            yield Example(ours, name, str(groups[place]), record)
                        else:
                            tally["empty targets"] += 1

    def _records(self, name: str, split: str, lengths: Mapping[str, int], draw: int) -> Iterator[Record]:
        """The steps of `Task.get_dataset`, which cannot seed the preprocessors without seeding the source."""
        task, seed = self.tasks[name], draw * SEEDS_PER_DRAW
        with blamed(f"the {split} split of the seqio task {name}"):
            dataset = sources.open_split(task, split)
            tf.random.set_seed(seed)
            dataset = task.preprocess_postcache(task.preprocess_precache(dataset, seed), dict(lengths), seed)
            dataset = sources.finite(task._validate_preprocessing(dataset), task, split)
            for example in dataset.as_numpy_iterator():
                record: Record = {"task": name, "ids": {}, "example": _frozen(example)}
                for feature in FEATURES:
                    record[feature], ids = _text(example, feature, self.vocabulary(name, feature), lengths[feature])
                    record["ids"] |= {} if ids is None else {feature: ids}
                yield record

    def has_metrics(self, name: str) -> bool:
        task = self.tasks[name]
        if skipped := len(task.metric_objs) - len(task.predict_metric_fns):
            _say_once(f"{skipped} metric(s) of {name} are left out: only functions of (targets, predictions) are run.")
        return bool(task.predict_metric_fns)

    def score(self, name: str, records: Sequence[Record], texts: Sequence[str]) -> dict[str, float]:
        """As seqio's Evaluator does it: both sides are postprocessed, and then each metric function sees them all."""
        task, examples = self.tasks[name], [_thawed(record["example"]) for record in records]
        scores = {}
        with blamed(f"scoring the seqio task {name}"):
            targets, predictions = (
                [
                    task.postprocess_fn(text, example=each, is_target=flag)
                    for text, each in zip(side, examples, strict=True)
                ]
                for side, flag in [([_reference(record) for record in records], True), (texts, False)]
            )
            for function in task.predict_metric_fns:
                for key, value in function(targets=targets, predictions=predictions).items():
                    value = value.value if isinstance(value, seqio.metrics.Scalar) else value
                    if isinstance(value, numbers.Real) or getattr(value, "shape", None) == ():
                        scores[key] = float(value)
                    else:
                        _say_once(f"The metric {key} of {name} is left out: it is not a number.")
        return scores


def _text(example: Record, feature: str, vocabulary: Any, length: int) -> tuple[str, list[int] | None]:
    """A feature's text, and also its bare ids if they are not simply that text tokenised, as after span corruption."""
    ids = np.asarray(example.get(feature, ()), int).tolist()
    full = len(ids) >= length
    ids = ids[:-1] if ids[-1:] == [vocabulary.eos_id] else ids
    text = example.get(f"{feature}_pretokenized")
    if isinstance(text, bytes):
        encoded = list(vocabulary.encode(text.decode()))
        if ids == (encoded[: len(ids)] if full else encoded):
            return text.decode(), None
    if not ids:
        return "", None
    return str(vocabulary.decode(ids)), vocabulary.swap(ids).tolist() if isinstance(vocabulary, Vocabulary) else ids


def _reference(record: Record) -> str:
    text = _thawed(record["example"]).get("targets_pretokenized") if "targets" in record["ids"] else None
    return text.decode() if isinstance(text, bytes) else record["targets"]


def _frozen(value: Any) -> Any:
    """An example as JSON. Latin-1 gives each byte a character of its own."""
    if isinstance(value, dict):
        return {name: _frozen(each) for name, each in value.items()}
    values = np.asarray(value, object if isinstance(value, bytes) else None)
    if values.dtype == object and not all(isinstance(each, bytes) for each in values.flat):
        return ["rows", [_frozen(row) for row in value], []]  # ragged
    if values.dtype.kind in "OS":
        return ["object", [each.decode("latin-1") for each in values.flat], values.shape]
    return [values.dtype.name, values.ravel().tolist(), values.shape]


def _thawed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _thawed(each) for name, each in value.items()}
    kind, items, shape = value
    if kind == "rows":
        return [_thawed(row) for row in items]
    return np.array([each.encode("latin-1") for each in items] if kind == "object" else items, kind).reshape(shape)[()]
