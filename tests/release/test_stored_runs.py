"""Runs of format 1, which every release must open and resume. They learnt `train.jsonl` by heart."""

import json

import pytest

import qurious as library

# Of steps 151 and 152, as the code that wrote the runs computed it.
LOSSES = {"bert": [0.01035, 0.052437], "t5": [0.054687, 0.12657], "fiqg": [0.0059514, 0.0054108]}


@pytest.mark.parametrize("kind", LOSSES)
def test_a_stored_run_opens_and_resumes(qurious, stored, kind):
    records = qurious("read", "firs", "train.jsonl").lines
    assert library.load(kind).generate(records) == [record["rewrite"] for record in records]

    more = ["--gin.DATA=train.jsonl", "--gin.TRAIN_STEPS=152", "--gin.LOG_PERIOD=1"]
    assert "Resuming at step 150" in qurious("train", f"--gin.MODEL_DIR={kind}", *more).err
    lines = [json.loads(line) for line in (stored / kind / "metrics.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines] == [75, 150, 151, 152]
    assert [line["loss"] for line in lines[2:]] == pytest.approx(LOSSES[kind], rel=1e-3)


@pytest.mark.parametrize("command", ["eval bert", "infer bert train.jsonl", "export bert out", "report bert"])
def test_a_newer_format_is_refused(qurious, stored, command):
    (stored / "bert/run.json").write_text('{"format": 2, "laid out": "anew"}')
    assert "has format 2, and this Qurious reads up to 1" in qurious(*command.split(), fails=True).err
