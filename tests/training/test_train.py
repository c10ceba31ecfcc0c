"""`qurious train` on one device."""

import json
import shutil

import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from tensorboardX.proto.event_pb2 import Event

import qurious as library
from qurious import families
from qurious.models.compute import Compute
from qurious.runs import origins

SIZES = ["width=16", "layers=2", "heads=2", "head_width=8", "mlp_width=32"]
MODEL = ["--gin_file=models/tiny.gin", *(f"--gin.Transformer.{size}" for size in SIZES), "--gin.VOCABULARY_SIZE=400"]
TASK = ["--gin_file=tasks/xsum.gin", "--gin.TASK_FEATURE_LENGTHS={'inputs':32,'targets':12}"]
RUN = ["--gin.BATCH_SIZE=6", "--gin.LOG_PERIOD=1", "--gin.WARMUP_STEPS=2", "--gin.ATTENTION_DROPOUT_RATE=0.1"]
RUN += ["--gin.BEST_METRIC=loss", "--gin.Optimizer.schedule=constant", "--gin.LABEL_SMOOTHING=0.1"]


def write(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for split, numbers in [("train", range(60)), ("validation", range(60, 70)), ("test", range(70, 75))]:
        records = (
            {"document": f"Mill {n} opened." + " It ran." * (n % 5), "summary": f"Mill {n}" + " ran" * (n % 4)}
            for n in numbers
        )
        write(folder / f"{split}.jsonl", records)
    return folder


@pytest.fixture(scope="module")
def train(qurious, data):
    def run(folder, *more, steps=6, fails=False):
        place = [f"--gin.DATA={data}", f"--gin.MODEL_DIR={folder}", f"--gin.TRAIN_STEPS={steps}"]
        return qurious("train", *MODEL, *TASK, *RUN, *place, *more, fails=fails)

    return run


@pytest.fixture(scope="module")
def unbroken(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("run"))
    return folder


def log(folder, key):
    return [line[key] for line in map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()) if key in line]


def weights(checkpoint):
    origin = origins.trained(str(checkpoint))
    model = families.family(origin.settings).model(Compute(mesh=Mesh(np.array(jax.devices()[:1]), ("data",))))
    return np.concatenate([np.ravel(value) for _, value in sorted(origin.weights(model, 0).items())])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_raising_train_steps_continues_bit_for_bit(train, unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train("relative/run", steps=2)
    assert "Resuming at step 2" in train("relative/run").err
    folder = tmp_path / "relative/run"
    assert np.array_equal(weights(folder / "checkpoint_6"), weights(unbroken / "checkpoint_6"))
    assert (log(folder, "step"), log(folder, "loss")) == ([1, 2, 3, 4, 5, 6], log(unbroken, "loss"))
    assert "has finished at step 6" in train("relative/run").err


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [(["Hardware.accumulation=4", "Hardware.scan=True", "Hardware.remat=True"], 1e-5), (["PRECISION=bfloat16"], 1e-2)],
)
def test_the_way_of_computing_leaves_loss_and_gradient_alone(train, tmp_path, settings, tolerance):
    train(tmp_path / "plain", "--gin.PRECISION=float32", "--gin.VALIDATION_SIZE=0")
    train(
        tmp_path / "other",
        "--gin.PRECISION=float32",
        "--gin.VALIDATION_SIZE=0",
        *(f"--gin.{each}" for each in settings),
    )
    for key in ("loss", "grad_norm"):
        assert log(tmp_path / "other", key) == pytest.approx(log(tmp_path / "plain", key), rel=tolerance)


def test_tensorboard_holds_the_same_losses(unbroken):
    content, losses = next(unbroken.glob("events.out.tfevents*")).read_bytes(), []
    while content:
        size = int.from_bytes(content[:8], "little")
        losses += [
            each.simple_value for each in Event.FromString(content[12 : 12 + size]).summary.value if each.tag == "loss"
        ]
        content = content[16 + size :]
    assert losses == pytest.approx(log(unbroken, "loss"))


def test_config_gin_and_a_cache_alone_repeat_the_run(qurious, data, unbroken, tmp_path):
    assert (
        qurious("prepare", *MODEL, *TASK, f"--gin.DATA={data}", f"--gin.CACHE={tmp_path}/cache").out
        == f"{tmp_path}/cache\n"
    )
    again = ["--gin.DATA=None", f"--gin.CACHE={tmp_path}/cache", f"--gin.MODEL_DIR='{tmp_path}/run'"]
    qurious("train", f"--gin_file={unbroken}/config.gin", *again)
    assert log(tmp_path / "run", "loss") == log(unbroken, "loss")


def test_the_latest_the_best_and_milestones_are_kept_and_patience_stops_the_run(train, tmp_path):
    periods = [
        "--gin.EVAL_PERIOD=1",
        "--gin.SAVE_PERIOD=1",
        "--gin.KEEP_LATEST=1",
        "--gin.KEEP_PERIOD=4",
        "--gin.PATIENCE=3",
    ]
    assert "Stopping early" in train(tmp_path, *periods, "--gin.LEARNING_RATE=0.7", steps=60).err
    losses = log(tmp_path, "validation_loss")
    best = int(np.argmin(losses)) + 1
    assert len(losses) == best + 3
    assert {int(path.name[11:]) for path in tmp_path.glob("checkpoint_*")} == {best, best + 3, *range(4, best + 4, 4)}
    assert library.load(tmp_path).step == best


def test_fine_tuning_needs_only_the_checkpoint_and_then_stands_alone(qurious, data, unbroken, tmp_path):
    parent = shutil.copytree(unbroken, tmp_path / "parent")
    start = [f"--gin.INITIAL_CHECKPOINT_PATH={parent}", f"--gin.DATA={data}", f"--gin.MODEL_DIR={tmp_path}/child"]
    assert "leave the model file out" in qurious("train", "--gin_file=models/tiny.gin", *TASK, *start, fails=True).err
    qurious("train", *TASK, *RUN, *start, "--gin.TRAIN_STEPS=1", "--gin.LEARNING_RATE=1e-9")
    shutil.rmtree(parent)
    qurious("train", *TASK, *RUN, *start, "--gin.TRAIN_STEPS=2")
    np.testing.assert_allclose(weights(tmp_path / "child"), weights(unbroken), atol=1e-7)


def test_a_cold_start_from_a_run_takes_its_vocabulary_and_none_of_its_weights(qurious, data, unbroken, tmp_path):
    start = [f"--gin.INITIAL_CHECKPOINT_PATH={unbroken}", "--gin.WARM_START=False", "--gin.TRAIN_STEPS=6"]
    qurious("train", *TASK, *RUN, *start, f"--gin.DATA={data}", f"--gin.MODEL_DIR={tmp_path}")
    assert log(tmp_path, "loss") == log(unbroken, "loss")


def test_another_task_is_read_at_the_lengths_that_were_set_for_the_run(unbroken):
    model, text = library.load(unbroken, task="community_qa"), "Mill 7 opened." + " It ran." * 20
    assert model.generate([{"answer": text}]) == library.load(unbroken).generate([{"document": text}])
    assert model.tally == {"input cut": 1}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("--gin.TRAIN_STEP=5", "did you mean 'TRAIN_STEPS'"),
        ("--gin.Transformer.widht=5", "did you mean 'Transformer.width'"),
        ("--gin.Transfomer.width=5", "did you mean 'Transformer'"),
        ("--gin.Optimizer.learning_rate=1", "did you mean 'LEARNING_RATE'"),
        ("--gin_file=tasks/sqad.gin", "did you mean 'tasks/squad.gin'"),
        ("--gin_bindings=KEEP_LATEST = %KEEP", "KEEP is used but not set"),
        ("--gin_bindings=KEEP_LATEST = = 3", "gin:"),
        ("--gin_bindings=include 't5x/configs/runs/finetune.gin'", "finetune.gin is T5X's own"),
        ("--gin_bindings=from t5x import utils", "the import of t5x.utils, with what is bound in it, is T5X's own"),
        ("--gin.USE_CACHED_TASKS=False", "USE_CACHED_TASKS is T5X's own"),
        ("--gin.DROPOUT_RATE=1.5", "DROPOUT_RATE cannot be 1.5"),
        ("--gin.BATCH_SIZE=many", "BATCH_SIZE cannot be 'many'"),
        ("--gin.TASK_FEATURE_LENGTHS={'inputs':513}", "past the model's 512 positions"),
        ("--gin.TASK_FEATURE_LENGTHS={'input':64}", "did you mean 'inputs'"),
        ("--gin.DATA=nowhere", "nowhere: no such file or folder"),
        ("--gin.INITIAL_CHECKPOINT_PATH=nowhere", "nowhere does not exist"),
        ("--gin.PRETRAINED=./nowhere", "nowhere: no such folder"),
        ("--gin.VOCABULARY_SIZE=20", "VOCABULARY_SIZE=20"),
        ("--gin.BEST_METRIC=blue4", "did you mean 'bleu4'"),
        ("--gin.MIXTURE_RATES={'yahoo':1}", "unknown source"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_nothing(train, tmp_path, mistake, message):
    assert message in train(tmp_path / "run", mistake, fails=True).err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--gin.RANDOM_SEED=1", "RANDOM_SEED was 0 and is now 1"),
        ("--gin_file=tasks/squad.gin", "was 'xsum' and is now 'squad'"),
    ],
)
def test_another_runs_folder_is_refused_and_left_alone(train, unbroken, change, message):
    before = contents(unbroken)
    assert message in train(unbroken, change, steps=9, fails=True).err
    assert contents(unbroken) == before


def test_data_that_is_all_named_for_another_split_is_explained(train, data, tmp_path):
    assert "A file's name gives its split" in train(tmp_path, f"--gin.DATA={data}/test.jsonl", fails=True).err


def test_a_newer_format_and_a_foreign_folder_are_refused(train, tmp_path):
    (tmp_path / "config.gin").write_text("# T5X's")
    assert "is not a Qurious run" in train(tmp_path, fails=True).err
    (tmp_path / "run.json").write_text('{"format": 2}')
    assert "has format 2" in train(tmp_path, fails=True).err


def test_eight_pairs_are_learnt_by_heart_and_a_60_token_target_decodes_whole(qurious, tmp_path):
    words = ["red", "green", "blue", "black", "white", "grey", "pink", "brown"]
    long = " ".join(np.random.default_rng(0).choice(words, 60))
    records = [{"document": f"{word} {word}", "summary": f"{word} </s> it is"} for word in words[1:]]
    write(tmp_path / "train.jsonl", records := [*records, {"document": "red red", "summary": long}])
    sizes = ["--gin.Transformer.width=64", "--gin.Transformer.layers=1", "--gin.Transformer.shared=False"]
    run = ["--gin.TASK_FEATURE_LENGTHS={'inputs':64,'targets':96}", "--gin.DROPOUT_RATE=0", "--gin.LEARNING_RATE=4e-3"]
    place = [f"--gin.DATA={tmp_path}/train.jsonl", f"--gin.MODEL_DIR={tmp_path}/run", "--gin.TRAIN_STEPS=250"]
    qurious("train", *MODEL, *sizes, "--gin_file=tasks/xsum.gin", *run, *place, "--gin.SAVE_PERIOD=250")
    assert library.load(tmp_path / "run").generate(records) == [record["summary"] for record in records]
