"""Each kind of sharding, on eight simulated devices."""

import itertools
import json
import re
import types

import pytest

STEPS = 4
MESHES = {
    "data": [],
    "fsdp": ["Hardware.fsdp=8"],
    "mixed": [f"Hardware.{each}" for each in ("fsdp=2", "tensor=2", "accumulation=2", "remat=True", "scan=True")],
}


@pytest.fixture(scope="module")
def eight(job, train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eight")
    ended = job(*(train(folder / name, STEPS, *mesh) for name, mesh in MESHES.items()), devices=8).succeeded()
    return types.SimpleNamespace(folder=folder, job=ended)


@pytest.mark.parametrize("mesh", MESHES)
def test_batches_and_losses_are_those_of_one_device(mesh, eight, reference, losses):
    assert list(eight.job.batches(eight.folder / mesh).items()) == list(reference.batches.items())[:STEPS]
    assert losses(eight.folder / mesh) == pytest.approx(reference.losses[:STEPS], abs=1e-4)


def test_fully_sharded_each_device_holds_an_eighth_as_planned(eight, qurious, sample):
    held = eight.job.compiled(eight.folder / "fsdp")["held"]
    for item in ("weights", "optimizer"):
        assert len(held[item]["devices"]) == 8
        assert all(1 / 8 <= own / held[item]["whole"] < 1.6 / 8 for own in held[item]["devices"])  # biases stay whole
    settings = json.loads((eight.folder / "fsdp" / "run.json").read_text())["settings"]
    size = settings["models"]["Transformer"]["vocabulary_size"]
    settings = [f"--gin_file={sample}", "--gin.Hardware.fsdp=8", f"--gin.VOCABULARY_SIZE={size}"]
    (plan,) = qurious("plan", *settings, "--devices=8", "--json").lines
    assert plan["bytes_per_device"]["weights"] == held["weights"]["devices"][0]


@pytest.mark.parametrize(("mesh", "shards", "columns"), [("fsdp", 8, 1), ("mixed", 4, 2)])
def test_no_device_ever_holds_more_logits_than_its_own(mesh, shards, columns, eight):
    step = eight.job.compiled(eight.folder / mesh)
    words, tokens, width = step["shapes"]["encoder.words"][0], step["targets"], 16
    shapes = {tuple(map(int, shape.split(","))) for shape in re.findall(r"f32\[([\d,]+)\]", step["program"])}
    assert (tokens // shards, words // columns) in shapes
    gathered = {(tokens, words), (tokens, words // columns), (tokens // shards, words)}
    gathered -= {(tokens // shards, words // columns), (width, words)}
    assert not {tuple(sorted(shape)) for shape in gathered} & {tuple(sorted(shape)) for shape in shapes}


def test_fiqg_shards_too(job, losses, tmp_path):
    things = ["river", "castle", "bridge", "forest", "island", "market", "garden", "valley"]
    records = (
        {"question": f"where is the {a} ?", "fact": f"the {a} lies by a {b}", "rewrite": f"where is the {a} by a {b} ?"}
        for a, b in itertools.permutations(things, 2)
    )
    (tmp_path / "train.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    sizes = [f"FIQG.{part}width=16" for part in ("", "word_", "attention_", "readout_")]
    settings = [*sizes, f"DATA={tmp_path}/train.jsonl", "BATCH_SIZE=8", "TRAIN_STEPS=4", "LOG_PERIOD=1"]
    settings += ["VALIDATION_SIZE=0", "PRECISION=float32"]
    command = ["train", "--gin_file=tasks/firs.gin", *(f"--gin.{setting}" for setting in settings)]
    job([*command, f"--gin.MODEL_DIR={tmp_path}/one"]).succeeded()
    mesh = ["--gin.Hardware.fsdp=4", "--gin.Hardware.tensor=2"]
    held = job([*command, f"--gin.MODEL_DIR={tmp_path}/eight", *mesh], devices=8).succeeded()
    weights = held.compiled(tmp_path / "eight")["held"]["weights"]
    assert max(weights["devices"]) < weights["whole"] / 2
    assert losses(tmp_path / "eight") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
