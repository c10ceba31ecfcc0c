import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gin
import pytest
import sentencepiece

from qurious.data.cache import Cache
from qurious.tasks import Vocabulary

HEAD = """
import functools, gin, itertools, seqio, tensorflow as tf
from seqio.preprocessors import append_eos_after_trim, tokenize
from qurious.tasks import Vocabulary

def rows(split, shuffle_files):
    numbers = {"train": range(40), "validation": range(40, 44), "test": range(44, 47)}[split]
    return tf.data.Dataset.from_tensor_slices({
        "inputs": [f"The mill number {n} opened." for n in numbers],
        "targets": [f"Mill {n}" for n in numbers],
        "answers": [[b"\\xff", f"Mill {n}".encode()] for n in numbers],
    })

def add(name="mine", function=rows, steps=(tokenize, append_eos_after_trim), vocabulary=None,
        splits=("train", "validation", "test"), **options):
    feature = seqio.Feature(vocabulary or seqio.SentencePieceVocabulary("spiece.model"))
    source = seqio.FunctionDataSource(function, splits)
    return seqio.TaskRegistry.add(name, source, {"inputs": feature, "targets": feature}, steps, **options)

@seqio.map_over_dataset
def backwards(example):
    return {**example, "inputs": example["inputs"][::-1]}
"""


@pytest.fixture
def own(qurious, small, spiece, forget, tmp_path, monkeypatch):
    """Runs a command on the task "mine", of a module that is called `tasks.py` as many users' are."""
    monkeypatch.chdir(tmp_path)
    Path("spiece.model").write_bytes(spiece)

    def run(code, *flags, command="prepare", model=small, fails=False):
        forget()
        Path("tasks.py").write_text(HEAD + code)
        Path("mine.gin").write_text(
            "import tasks\nMIXTURE_OR_TASK_NAME = 'mine'\nTASK_FEATURE_LENGTHS = {'inputs': 32, 'targets': 16}\n"
        )
        done = qurious(command, *model, "--gin_file=mine.gin", *flags, fails=fails)
        return done.err if fails or command != "prepare" else Cache(Path(done.out.strip()))

    return run


def test_the_manuals_example(example, qurious, spiece, monkeypatch):
    folder, (evaluate, _) = example
    monkeypatch.chdir(folder)
    run = json.loads(Path("runs/titles/run.json").read_text())
    cache, logged = Cache(Path(run["cache"])), Path("runs/titles/metrics.jsonl").read_text().splitlines()
    assert Path("runs/titles/vocabulary/spiece.model").read_bytes() == spiece
    assert json.loads(logged[-1])["validation_exact"] == 100

    train, count = cache.splits["train"], len(cache.splits["train"]) // 3
    assert len(train) + len(cache.splits["heldout"]) == 3 * 80
    assert run["settings"]["job"]["steps"] == -(-6 * count // 8)
    assert len({tuple(tuple(train[draw * count + n]["inputs"]) for n in range(count)) for draw in range(3)}) == 3

    (row,) = qurious(*evaluate).lines
    assert (row["exact"], row["count"], row["split"], row["task"]) == (100, 6, "validation", "titles")
    kept = json.loads(next(Path("runs/titles/inference_eval").glob("titles-0*.jsonl")).read_text().splitlines()[0])
    assert kept["prediction"] == kept["target"] == "Mill opens"


def test_infer_needs_neither_tensorflow_nor_the_module(example, qurious, tmp_path, monkeypatch):
    folder, (_, infer) = example
    shutil.copytree(folder / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    for name in ("tensorflow", "seqio", "qurious.tasks", "my_tasks"):
        monkeypatch.setitem(sys.modules, name, None)  # which makes importing it an error
    assert qurious(*infer).lines[0]["prediction"] == "Mill opens"


def test_tensorflow_starts_in_silence_and_sees_no_gpu(example, small):
    script = (
        "from qurious.cli.main import main; main(); import tensorflow as tf; print(tf.config.get_visible_devices())"
    )
    command = [sys.executable, "-c", script, "prepare", *small, "--gin_file=titles.gin", "--gin.CACHE_EPOCHS=1"]
    done = subprocess.run(command, cwd=example[0], capture_output=True, text=True, check=True)
    assert [line for line in done.stderr.splitlines() if not line.startswith(("Examples", "Dropped"))] == []
    assert "CPU" in done.stdout
    assert "GPU" not in done.stdout


def test_a_mixture_trains_at_its_rates_and_each_task_has_its_metrics(own, qurious, forget):
    code = """
def ragged(data):
    return data.map(lambda example: {**example, "spans": tf.ragged.constant([[0.5], [1.0, 2.0]])})

def answers(text, example, is_target):
    assert [list(row) for row in example["spans"]] == [[0.5], [1.0, 2.0]]
    return list(example["answers"]) if is_target else text

@gin.configurable("bound")
def scale(factor=1):
    return factor

def size(targets, predictions):
    assert all(each[0] == b"\\xff" for each in targets) and all(isinstance(each, str) for each in predictions)
    return {"size": seqio.metrics.Scalar(scale() * len(targets)), "words": seqio.metrics.Text("no")}

add("first", steps=[ragged, tokenize], postprocess_fn=answers, metric_fns=[size, lambda targets, scores: {}])
add("second", steps=[tokenize, backwards], splits=["train", "validation"])
seqio.MixtureRegistry.add("mine", [("first", 3), ("second", 1)])
"""
    flags = "--gin.MODEL_DIR=run", "--gin.TRAIN_STEPS=1", "--gin.TEN=10", "--gin.bound.factor=%TEN"
    with gin.config.interactive_mode():
        assert "'size'" in own(code, *flags, "--gin.BEST_METRIC=sise", command="train", fails=True)
        assert not Path("run").exists()
        own(code, *flags, "--gin.BEST_METRIC=-first/size", command="train")
        run = json.loads(Path("run/run.json").read_text())
        assert run["settings"]["data"]["rates"] == {"first": 3, "second": 1}
        assert Cache(Path(run["cache"])).selection == "heldout"  # or `second` would report what chose the checkpoint

        forget()
        first, second = qurious("eval", "run", "--json", "--no-meteor").lines
    assert (first["task"], first["split"], first["size"]) == ("first", "test", 30)
    assert (second["task"], second["split"], second["count"]) == ("second", "validation", 4)
    assert second["signature"].startswith("text|")

    forget()
    Path("moved").mkdir()
    Path("tasks.py").rename("moved/tasks.py")
    assert "--module" in qurious("eval", "run", fails=True).err
    with gin.config.interactive_mode():
        flags = "--task=first", "--split=dev", "--module=moved/tasks.py"
        table = qurious("eval", "run", "run/checkpoint_1", *flags).out
    assert re.search(r"size\nrun +1 +40.00\nrun/checkpoint_1 +1 +40.00", table)


def test_a_warm_start_tokenises_the_text_again_or_refuses(own, roberta):
    model, ours = [f"--gin.PRETRAINED={roberta}", "--gin.WARM_START=False"], Vocabulary.load(roberta).subwords
    expected = ours.encode("The mill number 0 opened.").tolist()
    assert own("add()", model=model).splits["train"][0]["inputs"].tolist() == [0, *expected, 2]
    assert "another vocabulary" in own("add(steps=[tokenize, backwards])", model=model, fails=True)
    cache = own(f"add(steps=[tokenize, backwards], vocabulary=Vocabulary.load('{roberta}'))", model=model)
    assert cache.splits["train"][0]["inputs"].tolist() == [0, *expected[::-1], 2]


def test_a_model_from_nothing_adopts_sentencepiece_and_learns_from_other_text(own):
    with_sentinels = "seqio.SentencePieceVocabulary('spiece.model', extra_ids=2)"
    cache = own(f"add(steps=[tokenize, backwards, append_eos_after_trim], vocabulary={with_sentinels})")
    pieces = sentencepiece.SentencePieceProcessor(str(cache.folder / "vocabulary" / "spiece.model"))
    assert pieces.id_to_piece(len(pieces) - 1) == "▁<extra_id_0>"
    assert cache.splits["train"][0]["inputs"].tolist() == [3, *pieces.encode("The mill number 0 opened.")[::-1], 1]

    cache = own("add(vocabulary=seqio.ByteVocabulary())")
    assert Vocabulary.load(cache.folder).decode(cache.splits["train"][0]["targets"].tolist()) == "Mill 0"


def test_the_cache_follows_the_code_and_the_data(own, qurious, small):
    code = """
import helpers
add(function=lambda split, shuffle_files: rows(split, False).skip(int(open("skip.txt").read())))
"""
    Path("helpers.py").write_text("")
    Path("skip.txt").write_text("0")
    folders = [own(code).folder, own(code).folder]
    for name, text in [("helpers.py", "# changed"), ("skip.txt", "1")]:
        Path(name).write_text(text)
        folders.append(own(code).folder)
    assert folders[0] == folders[1]
    assert len(set(folders)) == 3

    assert "built from other data" in own(code, f"--gin.CACHE={folders[0]}", fails=True)
    alone = qurious("prepare", *small, "--gin.MIXTURE_OR_TASK_NAME=mine", f"--gin.CACHE={folders[0]}")
    assert Path(alone.out.strip()) == folders[0]


GENERATOR = """
def forever(split, shuffle_files):
    return tf.data.Dataset.from_generator(itertools.count, output_signature=tf.TensorSpec([], tf.int64))
feature = seqio.Feature(seqio.ByteVocabulary())
source = seqio.FunctionDataSource(forever, ["train"], {"train": 10})
seqio.TaskRegistry.add("mine", source, {"inputs": feature, "targets": feature})
"""


@pytest.mark.parametrize(
    ("code", "flags", "message"),
    [
        ("add(function=lambda split, shuffle_files: rows(split, False).repeat())", [], "is endless"),
        ("add(steps=[lambda data: data.repeat().filter(lambda _: True), tokenize])", [], "is endless"),
        (GENERATOR, [], "looks endless"),
        ("add('xsum')", ["--gin.MIXTURE_OR_TASK_NAME=xsum", "--gin.DATA=."], "also a built-in"),
        ("add('mines')", [], "did you mean 'mines'"),
        ("add()", ["--gin.DATA=."], "names its own data"),
        ("add(splits=['test'])", [], "train split is empty"),
        ("add(steps=[])", [], "incorrect type for feature"),
        ("add(steps=[lambda data: 1 / 0])", [], r"tasks.py:\d+: ZeroDivisionError"),
        ("nothing()", [], r"tasks.py:\d+: NameError"),
    ],
)
def test_mistakes_get_one_message(own, code, flags, message):
    assert re.search(message, own(code, *flags, fails=True))
