"""TFDS data is built here, with the features of TFDS's own builders."""

import importlib
import json
from pathlib import Path

import pytest

from qurious.data.cache import Cache
from qurious.tasks.libraries import tfds


def build(folder, features, splits, kind="tfrecord"):
    name, version = folder.parts[-2].replace(".", "_"), folder.name
    identity = tfds.core.DatasetIdentity(name, tfds.core.Version(version), str(folder), "generated")
    folder.mkdir(parents=True)
    writer = tfds.core.SequentialWriter(tfds.core.DatasetInfo(builder=identity, features=features), 1000, True, kind)
    writer.initialize_splits(list(splits))
    writer.add_examples(splits)
    writer.close_all()


def builder_module(name):
    return importlib.import_module(f"tensorflow_datasets.datasets.{name}.{name}_dataset_builder")


def squad(n):
    """The row of SQuAD 2.0's file, and TFDS's."""
    answers = [{"text": str(n), "answer_start": 11}] if n % 4 else []
    row = {"id": str(n), "context": f"Café opens {n}.", "question": f"When {n}?", "answers": answers}
    return row, row | {"title": "", "is_impossible": not answers, "plausible_answers": []}


def xsum(n):
    row = {"document": f"Mill {n} opened.\nIt shut.", "summary": f"Mill {n} is gone."}
    return row, row


def nq(n):
    """Usable; yes/no; in a table; unanswerable. The first annotation never has an answer."""
    tokens = ["<H1>", "Mill", "</H1>", "<Table>" if n % 4 == 2 else "<P>", "Mill", str(n), "in", "Åre", "</P>", "End"]

    def span(start, end):
        return {"start_token": start, "end_token": end, "start_byte": 0, "end_byte": 0}

    nothing = {"annotation_id": 1, "long_answer": span(-1, -1), "short_answers": [], "yes_no_answer": "NONE"}
    answer = {"long_answer": span(3, 9), "short_answers": [span(5, 6), span(7, 8)]}
    answer |= {"short_answers": [], "yes_no_answer": "NO"} if n % 4 == 1 else {}
    page = {
        "example_id": n,
        **dict.fromkeys(["document_title", "document_url", "document_html"], ""),
        "document_tokens": [{"token": token, "html_token": token[0] == "<"} for token in tokens],
        "question_text": f"where is mill {n}",
        "question_tokens": [],
        "annotations": [nothing, nothing if n % 4 == 3 else nothing | answer],
    }
    return page, builder_module("natural_questions").Builder._parse_example_default(json.dumps(page))[1]


CORPORA = {
    "squad": (squad, "squad/v2.0/3.0.0", lambda: builder_module("squad")._v2_features()),
    "xsum": (xsum, "xsum/1.1.0", lambda: tfds.features.FeaturesDict(dict.fromkeys(xsum(0)[0], tfds.features.Text()))),
    "nq": (nq, "natural_questions/default/0.1.0", lambda: builder_module("natural_questions")._features()["default"]),
}


@pytest.mark.parametrize("task", CORPORA)
def test_tfds_gives_what_the_corpus_files_give(task, qurious, small, write_records, tmp_path):
    make, folder, features = CORPORA[task]
    splits = {"train": [make(n) for n in range(24)], "validation": [make(n) for n in range(24, 32)]}
    build(tmp_path / "tfds" / folder, features(), {name: [pair[1] for pair in pairs] for name, pairs in splits.items()})
    for name, pairs in splits.items():
        write_records(tmp_path / "files" / f"{name}.jsonl", [pair[0] for pair in pairs])

    theirs, ours = (
        Cache(Path(qurious("prepare", *small, f"--gin_file=tasks/{task}.gin", flag).out.strip()))
        for flag in (f"--tfds_data_dir={tmp_path / 'tfds'}", f"--gin.DATA={tmp_path / 'files'}")
    )
    assert theirs.folder != ours.folder
    assert (theirs.manifest["files"], theirs.manifest["tally"]) == (ours.manifest["files"], ours.manifest["tally"])
    assert len(theirs.splits["validation"]) == {"squad": 6, "xsum": 8, "nq": 2}[task]


def test_eval_reads_the_newest_version_in_either_format(example, qurious, tmp_path):
    for version, count, kind in [("1.9.0", 2, "tfrecord"), ("1.10.0", 3, "array_record")]:
        build(tmp_path / "xsum" / version, CORPORA["xsum"][2](), {"test": [xsum(n)[1] for n in range(count)]}, kind)
    run = example[0] / "runs" / "titles"
    (row,) = qurious("eval", run, "--task=xsum", "--tfds_data_dir", tmp_path, "--json", "--no-meteor").lines
    assert (row["split"], row["count"]) == ("test", 3)


def test_nothing_is_downloaded(qurious, small, tmp_path):
    command = "prepare", *small, f"--tfds_data_dir={tmp_path}"
    assert "tfds build squad/v1.1" in qurious(*command, "--gin_file=tasks/squad.gin", fails=True).err
    assert "no dataset for the firs task" in qurious(*command, "--gin_file=tasks/firs.gin", fails=True).err
    assert not list(tmp_path.iterdir())


def test_a_users_tfds_source_is_read_from_the_data_dir(qurious, small, spiece, forget, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spiece.model").write_bytes(spiece)
    Path("my_tasks.py").write_text("""
import functools, seqio
feature = seqio.Feature(seqio.SentencePieceVocabulary("spiece.model"))
rekey = functools.partial(seqio.preprocessors.rekey, key_map={"inputs": "document", "targets": "summary"})
seqio.TaskRegistry.add(
    "news", seqio.TfdsDataSource("xsum:1.1.0"), {"inputs": feature, "targets": feature},
    [rekey, seqio.preprocessors.tokenize],
)
""")
    command = "prepare", *small, "--gin_bindings=import my_tasks", "--gin.MIXTURE_OR_TASK_NAME=news"
    assert "downloads nothing" in qurious(*command, "--tfds_data_dir=empty", fails=True).err
    forget()
    rows = [xsum(n)[1] for n in range(9)]
    splits = {"train": rows[:4], "validation": rows[4:7], "test": rows[7:]}
    build(tmp_path / "tfds/xsum/1.1.0", CORPORA["xsum"][2](), splits)
    assert "4 train, 3 validation, 2 test" in qurious(*command, "--tfds_data_dir=tfds").err
