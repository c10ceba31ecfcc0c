import json
import shutil
from pathlib import Path

import jax
import pytest

from qurious.corpora.records import fraction
from qurious.data.cache import Cache

MODEL = [
    "--gin_file=models/tiny.gin",
    *(f"--gin.Transformer.{pair}" for pair in ["width=16", "layers=1", "heads=2", "head_width=8", "mlp_width=32"]),
    "--gin.VOCABULARY_SIZE=400",
    "--gin.Search.beams=1",
]
TASK = [
    "--gin_file=tasks/community_qa.gin",
    "--gin.LANGUAGE=any",
    "--gin.TASK_FEATURE_LENGTHS={'inputs':24,'targets':8}",
]


def pair(n):
    return {"answer": f"Mill {n} opened. It shut.", "question": f"When did mill {n} open?"}


def hashed(split):
    """Numbers of the pairs that an unnamed file puts in a split."""
    low, high = {"train": (0, 0.9), "validation": (0.9, 0.95), "test": (0.95, 1)}[split]
    return [n for n in range(100) if low <= fraction(pair(n)["question"].lower()) < high]


def write(path, numbers):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps([pair(n) | {"nbestanswers": []} for n in numbers]))
    else:
        path.write_text("".join(f"{json.dumps(pair(n))}\n" for n in numbers))
    return path


@pytest.fixture(scope="module", autouse=True)
def quick_compiles():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def trained(qurious, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    data = write(folder / "pairs.jsonl", range(100))
    steps = "--gin.TRAIN_STEPS=2", "--gin.SAVE_PERIOD=1", "--gin.BATCH_SIZE=8", "--gin.PACK=False"
    qurious("train", *MODEL, *TASK, *steps, f"--gin.DATA={data}", f"--gin.MODEL_DIR={folder / 'run'}")
    return folder / "run"


@pytest.fixture
def evaluate(qurious):
    return lambda *words, fails=False: qurious("eval", *words, "--no-meteor", "--json", fails=fails)


def rewritten(run, folder, data=None, **fields):
    """A copy of a run, as if it had been trained on other files."""
    description = json.loads((shutil.copytree(run, folder) / "run.json").read_text()) | fields
    description["settings"]["data"]["paths"] = data and [str(data)]
    (folder / "run.json").write_text(json.dumps(description))
    return folder


TRAIN, DEV, TEST = range(100), range(100, 104), range(104, 107)
LAYOUTS = {
    "train": ({"train.jsonl": TRAIN}, "heldout", None),
    "train, dev": ({"train.jsonl": TRAIN, "dev.jsonl": DEV}, "heldout", "validation"),
    "train, test": ({"train.jsonl": TRAIN, "test.jsonl": TEST}, "heldout", "test"),
    "all three": ({"train.jsonl": TRAIN, "dev.jsonl": DEV, "test.jsonl": TEST}, "validation", "test"),
    "unnamed": ({"a.jsonl": TRAIN}, "validation", "test"),
    "mixed": ({"nfL6.json": TRAIN, "train.jsonl": range(200, 220), "dev.jsonl": DEV}, "heldout", "test"),
    "no hashed test": ({"a.jsonl": hashed("train") + hashed("validation")}, None, "validation"),
    "no hashed validation": ({"a.jsonl": hashed("train") + hashed("test")}, None, "test"),
    "all of train would be held out": (
        {"train.jsonl": [n for n in TRAIN if fraction(pair(n)["question"].lower(), "held out") < 0.04]},
        None,
        None,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_checkpoint_is_chosen_on_the_reported_split(layout, trained, qurious, evaluate, tmp_path):
    files, chosen_on, reported = LAYOUTS[layout]
    for name, numbers in files.items():
        write(tmp_path / "data" / name, numbers)
    done = qurious("prepare", *TASK, f"--gin.INITIAL_CHECKPOINT_PATH={trained}", f"--gin.DATA={tmp_path / 'data'}")
    cache = Cache(Path(done.out.strip()))
    assert cache.selection == chosen_on
    assert sum(map(len, cache.splits.values())) == sum(map(len, files.values()))

    run = rewritten(trained, tmp_path / "run", tmp_path / "data", cache=str(cache.folder), tokens=cache.digest)
    done = evaluate(run, fails=reported is None)
    if reported:
        assert (done.lines[0]["split"], done.lines[0]["count"]) == (reported, len(cache.splits[reported]))
        assert "flatter" not in done.err
    else:
        assert "--data" in done.err


def test_several_runs_share_a_table(trained, qurious, evaluate):
    table = qurious("eval", trained, trained / "checkpoint_1", "--no-meteor").out
    assert [str(trained) in table, "checkpoint_1 " in table, "baseline: lead sentence" in table] == [True] * 3
    kept = [
        json.loads(line) for line in (trained / "inference_eval/community_qa-metrics.jsonl").read_text().splitlines()
    ]
    assert {(line["step"], line["count"]) for line in kept} >= {(1, len(hashed("test"))), (2, len(hashed("test")))}


def test_new_files_are_scored_whole_and_seen_inputs_are_counted(trained, evaluate, tmp_path):
    numbers = [*hashed("train")[:3], *hashed("validation")[:2], *range(300, 305)]
    done = evaluate(trained, "--data", write(tmp_path / "new.jsonl", numbers))
    assert (done.lines[0]["split"], done.lines[0]["count"]) == ("all", 10)
    assert "was trained on 3 of these 10" in done.err
    assert "chose its checkpoint on 2 of these 10" in done.err


def test_a_run_whose_data_has_moved(trained, evaluate, tmp_path):
    run = rewritten(trained, tmp_path / "run", tmp_path / "gone.jsonl")
    done = evaluate(run)
    assert "Using the run's token cache" in done.err

    # On another machine the cache is gone too, and the same records must still not be scored whole.
    run = rewritten(trained, tmp_path / "elsewhere", tmp_path / "gone.jsonl", cache=str(tmp_path / "no cache"))
    assert "--data" in evaluate(run, fails=True).err
    (row,) = evaluate(run, "--data", write(tmp_path / "renamed.jsonl", range(100))).lines
    assert (row["split"], row["count"], row["rougeL"]) == ("test", len(hashed("test")), done.lines[0]["rougeL"])


def test_zero_shot_summaries_keep_xsums_official_splits(trained, evaluate, tmp_path):
    assert "name some with --data" in evaluate(trained, "--task=xsum", fails=True).err
    for n in range(5):
        (tmp_path / f"{n}.summary").write_text(
            f"[SN]FIRST-SENTENCE[SN]\nMill {n}.\n[SN]RESTBODY[SN]\nMill {n}.\nOld.\n"
        )
    splits = {"train": ["0", "1"], "validation": ["2"], "test": ["3", "4"]}
    (tmp_path / "XSum-TRAINING-DEV-TEST-SPLIT-90-5-5.json").write_text(json.dumps(splits))
    (row,) = evaluate(trained, "--task=xsum", "--data", tmp_path).lines
    assert (row["task"], row["split"], row["count"], row["baseline"]["rouge1"]) == ("xsum", "test", 2, 100)
