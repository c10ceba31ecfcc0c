"""The driver of the papers' experiments, on a model of a few thousand weights."""

import json
import sys

import pytest

import reproduce
from experiments import stages

SIZES = {"width": 16, "layers": 1, "heads": 2, "head_width": 8, "mlp_width": 16}
SETTINGS = [*(f"Transformer.{name}={size}" for name, size in SIZES.items()), "PRETRAINED=None", "VOCABULARY_SIZE=330"]
SETTINGS += ["BATCH_SIZE=2", "PACK=False", "VALIDATION_SIZE=0", "TASK_FEATURE_LENGTHS={'inputs':8,'targets':4}"]
SETTINGS += ["ATTENTION_DROPOUT_RATE=0", "Optimizer.weight_decay=0"]  # so that both tests compile one step


@pytest.fixture
def drive(qurious, tmp_path, monkeypatch, capsys):
    """Gives the printed table's cells, and the commands that were run."""
    for name, fields in [("forum", ("answer", "question")), ("xsum", ("document", "summary"))]:
        (tmp_path / name).mkdir()
        for split, numbers in [("train", range(10)), ("test", range(10, 13))]:
            texts = [(f"The old mill in town opened in the year {n}.", "When did the mill open?") for n in numbers]
            rows = (json.dumps(dict(zip(fields, each, strict=True))) for each in texts)
            (tmp_path / name / f"{split}.jsonl").write_text("\n".join(rows))
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        commands = []
        monkeypatch.setattr(stages, "_qurious", lambda log, *words: commands.append((words[0], qurious(*words))))
        common = ["xsum", "--data=xsum", "--forums=forum", "--out=out", *(f"--set={each}" for each in SETTINGS)]
        monkeypatch.setattr(sys, "argv", ["reproduce.py", argv[0], *common, *argv[1:]])
        reproduce.main()
        rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
        return {row[0]: row[1:] for row in rows}, [name for name, _ in commands]

    return run


def test_a_tables_rows_share_their_pretraining_and_nothing_runs_twice(drive, qurious):
    argv = ["table", "--scale=0.00001", "--rows", "QURIOUS(24)", "QURIOUSZ(24)"]
    table, commands = drive(*argv)
    assert commands == ["train", "train", "eval", "eval"]
    [row] = qurious("eval", "out/qurious_24-xsum", "--no-meteor", "--json").lines
    ours = f"{row['rouge1']:.2f} / {row['rouge2']:.2f} / {row['rougeL']:.2f}"
    assert (row["step"], table["QURIOUS(24)"]) == (2, [ours, "42.53 / 19.88 / 34.93"])
    assert drive(*argv) == (table, [])


def test_the_sweep_gives_its_control_the_steps_of_both_stages(drive, tmp_path):
    sizes = ["--pretraining-steps=2", "--steps=1", "--fractions=0.5", "--seeds=1"]
    table, _ = drive("efficiency", "--model=models/tiny.gin", "--control", *sizes)
    assert table["the task's baseline"] == ["40.0 (40.0 to 40.0)"]  # 3 of 10 and 5 words
    gain, helped, plain = (
        float(table[row][0].split()[0]) for row in ("with less without", "with pretraining", "without pretraining")
    )
    assert gain == pytest.approx(helped - plain, abs=0.11)
    assert len({file.read_bytes() for file in tmp_path.glob("out/*/vocabulary/spiece.model")}) == 1
    found = {path.parent.name: path.name for path in tmp_path.glob("out/xsum-*/checkpoint_*")}
    assert found == {
        f"xsum-{arm}-0.5-0": f"checkpoint_{n}" for arm, n in [("plain", 1), ("questions", 1), ("control", 3)]
    }
    assert (tmp_path / "out/xsum-efficiency.png").read_bytes().startswith(b"\x89PNG")
