import contextlib
import json
import re
import shlex
import sys
from pathlib import Path

import jax
import pytest

from qurious.data.subwords import Subwords

MANUAL = (Path(__file__).parents[2] / "docs" / "seqio.md").read_text()
SMALL = [
    "--gin_file=models/tiny.gin",
    *(f"--gin.Transformer.{pair}" for pair in ["width=16", "layers=1", "heads=2", "head_width=8", "mlp_width=32"]),
    "--gin.VOCABULARY_SIZE=400",
    "--gin.BATCH_SIZE=8",
    "--gin.PACK=False",
    "--gin.Search.beams=1",
]


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def write_records():
    def write(path, records):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return path

    return write


@pytest.fixture(scope="session")
def spiece():
    texts = [f"The mill number {n} opened in {1800 + n}. Mill {n} opens" for n in range(60)]
    return Subwords.train(texts, 400).files["spiece.model"]


@pytest.fixture(scope="session")
def roberta(tmp_path_factory):
    """A model folder with RoBERTa's special ids: `<s>` is 0 and `<pad>` is 1."""
    import tokenizers

    folder = tmp_path_factory.mktemp("roberta")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(["The mill opened. When did the mill open?"] * 2, 300, 1, False, special)
    tokenizer.save_model(str(folder))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    rest = {"vocab_size": 300, "max_position_embeddings": 66, "type_vocab_size": 1, "pad_token_id": 1}
    config = {"model_type": "roberta", "hidden_act": "gelu", "layer_norm_eps": 1e-5, **sizes, **rest}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def forget():
    """Leaves this process as a new one would find it: no task is registered, and no user's module imported."""
    from qurious.tasks.libraries import seqio

    path = list(sys.path)

    def run():
        import gin

        gin.clear_config()
        seqio.TaskRegistry.reset()
        seqio.MixtureRegistry.reset()
        for name in ("my_tasks", "tasks", "helpers"):
            sys.modules.pop(name, None)
        sys.path[:] = [each for each in path if not Path(each, "tasks", "__init__.py").exists()]  # not our checkout

    return run


@pytest.fixture(scope="session")
def example(qurious, small, spiece, forget, tmp_path_factory):
    """The manual's example, trained by the manual's command."""
    folder = tmp_path_factory.mktemp("example")
    for name, text in re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        (folder / name).write_text(text)
    (folder / "spiece.model").write_bytes(spiece)
    for name, numbers in [("train", range(80)), ("dev", range(80, 86))]:
        lines = [f"The mill number {n} opened in {1800 + n}.\tMill opens\n" for n in numbers]
        (folder / f"{name}.tsv").write_text("".join(lines))
    train, *others = (shlex.split(line)[1:] for line in MANUAL.splitlines() if "runs/titles" in line)
    jax.config.update("jax_disable_most_optimizations", True)
    with contextlib.chdir(folder):
        qurious(*train, *small, "--gin.EPOCHS=6", "--gin.LEARNING_RATE=0.02")
    forget()
    return folder, others


@pytest.fixture(scope="module", autouse=True)
def quick_compiles():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True)
def clean(forget, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a module is edited within a second of its import
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget()
