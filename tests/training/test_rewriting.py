"""FIQG from records to written rewrites, on generated questions."""

import itertools
import json
from collections import Counter

import pytest

import qurious as library
from qurious.data import english, tagging

NAMES = ["Acme", "Borland", "Corvus", "Dunlop", "Eaton", "Fiat", "Gilson", "Hilti"]
KINDS = ["Swiss bank", "Dutch brewery", "small shipyard", "Danish dairy", "large bakery", "French airline"]


def record(name, kind, verb="founded"):
    return {
        "question": f"Who {verb} {name}?",
        "fact": f"{name} is a {kind}",
        "rewrite": f"Who {verb} {name}, the {kind}?",
    }


@pytest.fixture(scope="module")
def run(qurious, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fiqg")
    records = [record(*each) for each in itertools.product(NAMES, KINDS, ["founded", "bought", "sold"])]
    (folder / "data").mkdir()
    for split, rows in [
        ("train", records),
        ("dev", [record("Ikea", "Swiss dairy")]),
        ("test", [record("Jura", "large bank")]),
    ]:
        (folder / f"data/{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (folder / "glove.txt").write_text("who 1 0 0\nbank 0 1 0\nthe 0 0 1\n")
    files = [
        "--gin_file=models/fiqg.gin",
        "--gin_file=tasks/firs.gin",
        "--gin.FIQG.width=32",
        "--gin.FIQG.attention_width=32",
    ]
    paths = [f"--gin.DATA={folder}/data", f"--gin.GLOVE={folder}/glove.txt", f"--gin.MODEL_DIR={folder}/run"]
    short = ["--gin.TRAIN_STEPS=150", "--gin.EVAL_PERIOD=150", "--gin.BEST_METRIC=loss", "--gin.LEARNING_RATE=1e-2"]
    qurious("train", *files, *paths, *short)
    return folder / "run"


def test_unseen_words_are_copied_as_they_were_written_and_the_fact_matters(qurious, run):
    [line] = qurious(
        "infer", run, "--question", "Who sold McKinsey?", "--fact", "McKinsey is a Quebecois foundry"
    ).lines
    assert line["prediction"] == "Who sold McKinsey, the Quebecois foundry?"


def test_neighbours_and_order_change_no_rewrite(run):
    records = [record("Kodak", kind) for kind in KINDS]
    padded = [*records[::-1], {"question": "Who " * 90 + "?", "fact": "long " * 90}]
    generator = library.load(run)
    assert generator.generate(padded)[-2::-1] == [each["rewrite"] for each in records]
    assert generator.tally == Counter({"question cut": 1, "fact cut": 1})


def test_a_built_cache_needs_no_spacy_and_the_copy_baseline_stands_beside_it(qurious, run, monkeypatch):
    monkeypatch.delattr(english, "pipeline")
    [row] = qurious("eval", run, "--no-meteor", "--json").lines
    assert (row["split"], row["bleu4"]) == ("test", pytest.approx(100))
    assert row["baseline"]["system"] == "baseline: copy the question"


def test_glove_stays_frozen_and_only_training_words_are_known(run):
    generator = library.load(run)
    ids = generator.origin.vocabulary.ids
    assert generator.replicas[0]["words"][ids["bank"]].tolist() == [0, 1, 0]
    assert "acme" in ids and not {"ikea", "jura"} & set(ids)


def test_a_description_gives_variations_that_read_back_as_training_data(qurious, run, tmp_path):
    description = "Kodak is a Swiss bank. It is a Dutch brewery."
    qurious(
        "infer", run, "--question", "Who sold Kodak?", "--description", description, "--out", tmp_path / "train.jsonl"
    )
    rewrites = {row["rewrite"] for row in qurious("read", "firs", tmp_path / "train.jsonl").lines}
    assert {"Who sold Kodak, the Swiss bank?", "Who sold Kodak, the Dutch brewery?"} <= rewrites


def test_an_empty_fact_and_an_export_are_refused(qurious, run, tmp_path):
    assert "'fact' is empty" in qurious("infer", run, "--question", "Who?", "--fact", "", fails=True).err
    assert "no model like FIQG" in qurious("export", run, tmp_path / "out", fails=True).err


@pytest.mark.parametrize(
    ("fields", "question", "fact"),
    [
        ({"question": "Who owns Bank of Japan?", "fact": "Bank of Japan is old"}, "O O BN IN IN O", "BN IN IN O O"),
        (
            {"question": "Who loved England?", "fact": "Samuel Pepys served England", "answer": "samuel pepys"},
            "O O O O",
            "BA IA O O",
        ),
        ({"question": "Who led IBM?", "fact": "International Business Machines sells"}, "O O BN O", "BN IN IN O"),
        ({"question": "Who makes it?", "fact": "the firm IBM sells", "entity": "IBM"}, "O O O O", "O O BA O"),
    ],
)
def test_indicators_mark_the_facts_entity(fields, question, fact):
    [texts] = tagging.tag([fields])
    assert [" ".join(token.indicator for token in tokens) for tokens in texts] == [question, fact]
