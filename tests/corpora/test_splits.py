from collections import Counter

import pytest

from qurious.corpora.files import find, split_of
from qurious.corpora.reading import read

ARTICLE = {"document": "Long.", "summary": "Short."}


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train-v1.1.json", "train"),
        ("nq-dev-00.jsonl.gz", "validation"),
        ("My_Validation.CSV", "validation"),
        ("test-00000-of-00001.parquet", "test"),
        ("contest.csv", None),
        ("train/part-0.jsonl", None),
        ("train_and_test.csv", None),
        ("devops.stackexchange.com.7z", None),
        ("test.stackexchange.com.7z", None),
    ],
)
def test_only_a_whole_word_of_the_files_own_name_gives_its_split(name, split):
    assert split_of(name) == split


def test_a_folder_a_glob_and_a_list_find_the_same_files(write, tmp_path):
    files = [write(name, [ARTICLE]) for name in ("a.jsonl", "b/c.jsonl")]
    write("README.md", "Notes"), write(".hidden.jsonl", "{"), write("dataset_infos.json", "{}")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find("xsum", str(tmp_path)) == find("xsum", f"{tmp_path}/*") == find("xsum", files + files) == files


def test_named_files_give_the_splits(qurious, write, tmp_path):
    write("train.jsonl", [ARTICLE]), write("dev.csv", "document,summary\nA,a\n")
    assert qurious("read", "xsum", tmp_path, "--split", "validation").lines == [{"document": "A", "summary": "a"}]
    assert "the test split is empty" in qurious("read", "xsum", tmp_path, "--split", "test", fails=True).err


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.jsonl", "more.jsonl"], "more.jsonl: its name gives no split"),
        (["train/a.jsonl", "test/a.jsonl"], "only a file's own name gives its split"),
        (["notes.md"], "holds no file for xsum"),
    ],
)
def test_an_unclear_folder_is_refused(qurious, write, tmp_path, names, message):
    for name in names:
        write(name, [ARTICLE])
    assert message in qurious("read", "xsum", tmp_path, fails=True).err


def test_a_missing_path_and_a_misspelt_task_are_named(qurious, tmp_path):
    assert "nowhere: no such file" in qurious("read", "xsum", tmp_path / "nowhere", fails=True).err
    assert "did you mean 'squad'" in qurious("read", "sqad", tmp_path, fails=True).err


def test_hashed_splits_keep_a_passage_together_whatever_the_order(write):
    records = [{"context": f"Passage {n % 1000}.", "answer": "Passage", "question": f"{n}?"} for n in range(2000)]

    def splits(records):
        examples = read("squad", write("all.jsonl", records), tally=Counter())
        return {(example.record["context"], example.split) for example in examples}

    sizes = Counter(split for _, split in splits(records))
    assert sizes.total() == 1000
    assert sizes == pytest.approx({"train": 900, "validation": 50, "test": 50}, abs=25)
    assert splits(records[::-1][:300]) <= splits(records)
