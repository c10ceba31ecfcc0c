"""Rows of a prepared TFDS dataset, in the shape of the corpus's own files, so that its reader's filters apply."""

from collections.abc import Iterator
from typing import Any

from qurious.corpora.records import Row
from qurious.errors import UserError
from qurious.specs.base import Record
from qurious.tasks.libraries import tf, tfds


def rows(folder: str, split: str) -> Iterator[Row]:
    """`folder` holds `dataset_info.json`. A builder made from it has no code that could download."""
    try:
        builder = tfds.builder_from_directory(folder)
        if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
            examples = builder.as_data_source(split=split)
        else:
            # TFDS would cache a small dataset in memory, and we read it once.
            dataset = builder.as_dataset(split=split, read_config=tfds.ReadConfig(try_autocache=False))
            examples = tfds.as_numpy(dataset)
        for number, example in enumerate(examples, 1):
            row = _page(example) if "annotations" in example else example
            yield f"{folder}, {split} example {number}", _plain(row)
    except (tf.errors.OpError, ValueError, KeyError) as error:
        reason = " ".join(str(getattr(error, "message", error)).split())[:300]
        raise UserError(f"{folder}: TFDS cannot read the {split} split ({reason}); prepare it again") from error


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value.decode() if isinstance(value, bytes) else value


def _page(example: Record) -> Record:
    """TFDS stores a list of records as a record of lists, and "no yes/no answer" as -1."""
    notes = example["annotations"]
    long, short = notes["long_answer"], notes["short_answers"]
    starts, ends = (_ragged(short[edge]) for edge in ("start_token", "end_token"))
    annotations = [
        {
            "long_answer": {edge: long[edge][index] for edge in ("start_token", "end_token")},
            "short_answers": [
                {"start_token": a, "end_token": b} for a, b in zip(starts[index], ends[index], strict=True)
            ],
            "yes_no_answer": {0: "NO", 1: "YES"}.get(int(label), "NONE"),
        }
        for index, label in enumerate(notes["yes_no_answer"])
    ]
    # Only the page's start, up to its last long answer, is ever read.
    tokens = example["document"]["tokens"]["token"][: max([0, *long["end_token"]])]
    return {
        "example_id": example["id"],
        "question_text": example["question"]["text"],
        "document_tokens": [{"token": token} for token in tokens],
        "annotations": annotations,
    }


def _ragged(rows: Any) -> Any:
    return rows.to_list() if hasattr(rows, "to_list") else rows
