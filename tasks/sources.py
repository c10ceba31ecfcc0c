"""What can be known of a seqio source before it is read: where its data lies, and whether it ends."""

import hashlib
import inspect
from collections.abc import Sequence
from typing import Any

from qurious.errors import UserError
from qurious.tasks.libraries import seqio, tf

MOST_GENERATED = 100_000  # examples of a Python generator whose size is not declared


def open_split(task: Any, split: str) -> Any:
    """The source's examples, in the same order each time."""
    source = task.source
    if isinstance(source, seqio.TfdsDataSource):
        _prepared(task, split)
    function = getattr(source, "_dataset_fn", None)
    seeded = function is None or "seed" in inspect.signature(function).parameters
    tf.random.set_seed(0)
    return finite(source.get_dataset(split=split, shuffle=False, seed=0 if seeded else None), task, split)


def splits(task: Any) -> list[str]:
    if isinstance(task.source, seqio.TfdsDataSource) and not task.source._splits:
        _prepared(task, "train")  # only prepared data lists its splits
    return [str(split) for split in task.splits]


def files(task: Any, split: str) -> Sequence[str] | None:
    """The files that hold a split, if the source says."""
    source = task.source
    if isinstance(source, seqio.TfdsDataSource):
        return sorted(str(path) for path in _prepared(task, split).data_path.iterdir() if path.is_file())
    if not isinstance(source, seqio.FileDataSource):
        return None
    if not (shards := source.list_shards(split)):
        raise UserError(f"the seqio task {task.name} finds no file at {source._split_to_filepattern[split]}")
    finite(source._reader(shards[0]), task, split)
    return [str(shard) for shard in shards]


def digest(task: Any, split: str) -> str:
    """Reads a source that names no files, since nothing else can tell whether its data has changed."""
    dataset, hashed = open_split(task, split), hashlib.sha256()
    declared = (task.source._num_input_examples or {}).get(split)
    generated = dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY and _has_generator(dataset)
    # A declared size is often a round figure.
    limit = max(2 * (declared or 0), MOST_GENERATED if declared is None else 1000) if generated else float("inf")

    def serialise(*parts: Any) -> Any:
        tensors = tf.nest.flatten(parts, expand_composites=True)
        return tf.strings.join([tf.io.serialize_tensor(tensor) for tensor in tensors])

    count = 0
    for batch in dataset.map(serialise).batch(1000).as_numpy_iterator():
        hashed.update(b"".join(batch))
        if (count := count + len(batch)) > limit:
            raise UserError(
                f"the {split} split of the seqio task {task.name} looks endless: its generator has passed {limit:,} "
                "examples. Bound it with take(), or give its FunctionDataSource its true num_input_examples"
            )
    return hashed.hexdigest()


def finite(dataset: Any, task: Any, split: str) -> Any:
    if _endless(dataset):
        raise UserError(
            f"the {split} split of the seqio task {task.name} is endless, and cannot be cached; remove its repeat(), "
            "since training repeats the data by itself, or bound it with take()"
        )
    return dataset


def _endless(dataset: Any) -> bool:
    """A filter hides the size of an endless dataset, so its inputs are asked too."""
    if (size := dataset.cardinality()) != tf.data.UNKNOWN_CARDINALITY:
        return bool(size == tf.data.INFINITE_CARDINALITY)
    inputs = dataset._inputs()
    return "Take" not in type(dataset).__name__ and bool(inputs) and all(map(_endless, inputs))


def _has_generator(dataset: Any) -> bool:
    graph = dataset._as_serialized_graph(external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE).numpy()
    return b"GeneratorDataset" in graph and b"TakeDataset" not in graph


def _prepared(task: Any, split: str) -> Any:
    """seqio downloads whatever is not prepared, so that is refused before it can."""
    builder = task.source.tfds_dataset._get_builder(split)
    if not builder.is_prepared():
        raise UserError(
            f"the seqio task {task.name} reads TFDS's {builder.name}, which is not prepared in {builder.data_dir}, and "
            f"Qurious downloads nothing unasked; run `tfds build {builder.name}`, or set --tfds_data_dir"
        )
    return builder
