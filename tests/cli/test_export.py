import json
import re

import jax
import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import qurious as library
from qurious.families import family
from qurious.models.pretrained import fetch
from qurious.runs import model_card

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "initializer_range": 0.5,
}
SMALL_T5 = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 1}


def assert_transformers_agrees(generator, folder, records, length):
    """On the ids of the model card's format, on logits, and on greedy text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    peer, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()) and tokenizer.unk_token in ("<unk>", "[UNK]")
    texts = [model_card.input_text(family(generator.settings), record, tokenizer.eos_token) for record in records]
    examples = generator.decoder.formatter.encode(records, generator.tally)
    assert tokenizer(texts).input_ids == [example["inputs"].tolist() for example in examples]

    batch = generator.decoder.layout.for_training(
        examples[:1], 0, 1, (len(examples[0]["inputs"]), len(examples[0]["targets"]))
    )
    ours = jax.jit(lambda weights: generator.decoder.model.bind(weights).logits(batch))(generator.replicas[0])
    ids = {"input_ids": batch["inputs"], "decoder_input_ids": batch["previous"]}
    theirs = peer(**{name: torch.tensor(value[None]).long() for name, value in ids.items()}).logits[0].detach()
    np.testing.assert_allclose(ours[:, : theirs.shape[1]], theirs, atol=1e-4)

    ids = peer.generate(**tokenizer(texts, padding=True, return_tensors="pt"), num_beams=1, max_new_tokens=length)
    expected = [" ".join(text.split()) for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]
    assert generator.generate(records, beams=1, max_length=length) == expected


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setattr("qurious.runtime.best_precision", lambda: "float32")


def test_a_model_from_nothing_goes_out_and_comes_back(qurious, demo, tuned, unseen, tmp_path, monkeypatch, capsys):
    qurious("export", tuned, folder := tmp_path / "exported")
    assert_transformers_agrees(library.load(tuned), folder, unseen, 24)
    assert "already holds files" in qurious("export", tuned, folder, fails=True).err

    assert family(library.load(folder).settings).config.shared
    data = ["--data", demo[0] / "sample/squad", "--no-meteor", "--json"]
    ours, exported = qurious("eval", tuned, folder, *data).lines
    assert exported["bleu4"] == ours["bleu4"]

    monkeypatch.chdir(folder)
    exec(re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.endswith("?\n")


def small_checkpoint(name, folder):
    """A random model of a few thousand weights, with a real vocabulary."""
    config = transformers.AutoConfig.from_pretrained(name, **(SMALL_T5 if "t5" in name else SMALL))
    torch.manual_seed(0)
    kind = transformers.AutoModelForSeq2SeqLM if "t5" in name else transformers.AutoModelForMaskedLM
    model = kind.from_config(config)
    if "flan" in name:
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes((fetch(name, weights=False) / "tokenizer.json").read_bytes())
    return folder


@pytest.mark.parametrize(
    ("name", "shared"),
    [("FacebookAI/roberta-base", True), ("google-bert/bert-base-uncased", False), ("google/flan-t5-small", False)],
)
def test_each_family_trains_and_exports(qurious, real_data, tmp_path, name, shared):
    rows = qurious("read", "squad", real_data / "squad/dev-v1.1.json").lines
    records = [record for record in rows if len(record["context"]) < 300 and record["context"].isascii()][:100]
    (tmp_path / "train.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    start = [f"--gin.PRETRAINED={small_checkpoint(name, tmp_path / 'start')}", f"--gin.Transformer.shared={shared}"]
    run = [f"--gin.DATA={tmp_path}/train.jsonl", f"--gin.MODEL_DIR={tmp_path}/run", "--gin.VALIDATION_SIZE=0"]
    run.append("--gin.TASK_FEATURE_LENGTHS={'inputs': 128}")
    qurious("train", "--gin_file=tasks/squad.gin", *start, *run, "--gin.TRAIN_STEPS=1", "--gin.BATCH_SIZE=1")
    qurious("export", tmp_path / "run", tmp_path / "exported")
    assert_transformers_agrees(library.load(tmp_path / "run"), tmp_path / "exported", records, 4)
    ours, back = (library.load(tmp_path / folder).replicas[0] for folder in ("run", "exported"))
    assert ours.keys() == back.keys()
    assert all(np.array_equal(ours[key][:30000], back[key][:30000]) for key in ours)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors, config: tensors.pop("lm_head.dense.weight"), "lm_head.dense.weight is missing"),
        (lambda tensors, config: config.update(intermediate_size=32), "but the model needs"),
        (lambda tensors, config: config.update(model_type="gpt2"), "'gpt2' is not supported"),
        (lambda tensors, config: config.update(hidden_act="silu"), "activation cannot be 'silu'"),
    ],
)
def test_a_bad_checkpoint_is_named(qurious, demo, tmp_path, damage, message):
    folder = small_checkpoint("FacebookAI/roberta-base", tmp_path / "start")
    tensors, config = (
        safetensors.numpy.load_file(folder / "model.safetensors"),
        json.loads((folder / "config.json").read_text()),
    )
    damage(tensors, config)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    run = [f"--gin.PRETRAINED={folder}", f"--gin.DATA={demo[0]}/sample/squad", f"--gin.MODEL_DIR={tmp_path}/run"]
    assert message in qurious("train", "--gin_file=tasks/squad.gin", *run, fails=True).err
    assert not (tmp_path / "run").exists()
