"""Where each of our weights lies in a Hugging Face model. Import and export both read this one map."""

import re
from typing import Any, NamedTuple

from qurious.errors import UserError
from qurious.models.config import TransformerConfig

# RoBERTa numbers its positions from 2.
FIRST_POSITION = {"bert": 0, "roberta": 2}

_BERT_FIELDS = {
    "vocabulary_size": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
    "activation": "hidden_act",
    "norm_epsilon": "layer_norm_eps",
    "max_positions": "max_position_embeddings",
    "init_std": "initializer_range",
    "tied": "tie_word_embeddings",
}
_T5_FIELDS = {
    "vocabulary_size": "vocab_size",
    "width": "d_model",
    "layers": "num_layers",
    "decoder_layers": "num_decoder_layers",
    "heads": "num_heads",
    "head_width": "d_kv",
    "mlp_width": "d_ff",
    "norm_epsilon": "layer_norm_epsilon",
    "buckets": "relative_attention_num_buckets",
    "max_distance": "relative_attention_max_distance",
    "tied": "tie_word_embeddings",
}
FIELDS = {"bert": _BERT_FIELDS, "roberta": _BERT_FIELDS, "t5": _T5_FIELDS}

_BERT_MODULES = {
    r"(\w+)\.words": [r"\1.embeddings.word_embeddings"],
    r"(\w+)\.positions": [r"\1.embeddings.position_embeddings"],
    r"(\w+)\.norm": [r"\1.embeddings.LayerNorm"],
    r"(\w+)\.layers\.(\d+)\.attention\.query": [
        rf"\1.encoder.layer.\2.attention.self.{part}" for part in ("query", "key", "value")
    ],
    r"(\w+)\.layers\.(\d+)\.attention\.output": [r"\1.encoder.layer.\2.attention.output.dense"],
    r"(\w+)\.layers\.(\d+)\.attention\.norm": [r"\1.encoder.layer.\2.attention.output.LayerNorm"],
    r"(\w+)\.layers\.(\d+)\.feed_forward\.input": [r"\1.encoder.layer.\2.intermediate.dense"],
    r"(\w+)\.layers\.(\d+)\.feed_forward\.output": [r"\1.encoder.layer.\2.output.dense"],
    r"(\w+)\.layers\.(\d+)\.feed_forward\.norm": [r"\1.encoder.layer.\2.output.LayerNorm"],
    r"cross\.(\d+)\.query": [r"decoder.encoder.layer.\1.crossattention.self.query"],
    r"cross\.(\d+)\.memory": [rf"decoder.encoder.layer.\1.crossattention.self.{part}" for part in ("key", "value")],
    r"cross\.(\d+)\.output": [r"decoder.encoder.layer.\1.crossattention.output.dense"],
    r"cross\.(\d+)\.norm": [r"decoder.encoder.layer.\1.crossattention.output.LayerNorm"],
}
_HEADS = {
    "bert": ("cls.predictions", "transform.dense", "transform.LayerNorm"),
    "roberta": ("lm_head", "dense", "layer_norm"),
}


def _bert_modules(family: str) -> dict[str, list[str]]:
    head, transform, norm = _HEADS[family]
    return {
        "head": [f"decoder.{head}"],
        r"head\.transform": [f"decoder.{head}.{transform}"],
        r"head\.norm": [f"decoder.{head}.{norm}"],
        r"head\.words": [f"decoder.{head}.decoder"],
        **_BERT_MODULES,
    }


def _t5_modules(gated: bool) -> dict[str, list[str]]:
    modules = {
        r"encoder\.words": ["shared"],
        r"head\.words": ["lm_head"],
        r"(\w+)\.positions": [r"\1.block.0.layer.0.SelfAttention.relative_attention_bias"],
        r"(\w+)\.norm": [r"\1.final_layer_norm"],
        r"(\w+)\.layers\.(\d+)\.attention\.query": [rf"\1.block.\2.layer.0.SelfAttention.{part}" for part in "qkv"],
        r"(\w+)\.layers\.(\d+)\.attention\.output": [r"\1.block.\2.layer.0.SelfAttention.o"],
        r"(\w+)\.layers\.(\d+)\.attention\.norm": [r"\1.block.\2.layer.0.layer_norm"],
        r"cross\.(\d+)\.query": [r"decoder.block.\1.layer.1.EncDecAttention.q"],
        r"cross\.(\d+)\.memory": [rf"decoder.block.\1.layer.1.EncDecAttention.{part}" for part in "kv"],
        r"cross\.(\d+)\.output": [r"decoder.block.\1.layer.1.EncDecAttention.o"],
        r"cross\.(\d+)\.norm": [r"decoder.block.\1.layer.1.layer_norm"],
    }
    dense = {"input": "wi_0" if gated else "wi", "linear": "wi_1", "output": "wo"}
    parts = {ours: f"DenseReluDense.{theirs}" for ours, theirs in dense.items()} | {"norm": "layer_norm"}
    for stack, index in (("encoder", 1), ("decoder", 2)):
        for ours, theirs in parts.items():
            modules[rf"{stack}\.layers\.(\d+)\.feed_forward\.{ours}"] = [rf"{stack}.block.\1.layer.{index}.{theirs}"]
    return modules


class Place(NamedTuple):
    tensors: list[str]  # several are fused by head
    transposed: bool


def locate(config: TransformerConfig, name: str) -> Place:
    """The tensors of T5ForConditionalGeneration or EncoderDecoderModel that make one of our weights."""
    module, _, leaf = name.rpartition(".")
    module = name if leaf in ("words", "positions") else module
    modules = _t5_modules(config.gated) if config.t5 else _bert_modules(config.family)
    match, templates = next((m, found) for pattern, found in modules.items() if (m := re.fullmatch(pattern, module)))
    tensors = [f"{match.expand(template)}.{'bias' if leaf == 'bias' else 'weight'}" for template in templates]
    if not config.t5:
        tensors = [re.sub(r"^decoder\.(?=embeddings|encoder)", f"decoder.{config.family}.", each) for each in tensors]
    return Place(tensors, transposed=leaf == "kernel")


def architecture(theirs: dict[str, Any], source: str) -> dict[str, Any]:
    """The fields of a `TransformerConfig`, from a `config.json`."""
    if theirs.get("model_type") == "encoder-decoder":
        encoder, decoder = (architecture(theirs[stack], source) for stack in ("encoder", "decoder"))
        if differing := [key for key in encoder if encoder[key] != decoder[key] and key not in ("layers", "tied")]:
            raise UserError(f"{source}: the encoder and decoder differ in {differing[0]}, which is not supported")
        depths = {"layers": encoder["layers"], "decoder_layers": decoder["layers"]}
        return decoder | depths | {"shared": False}
    family = theirs.get("model_type")
    if family not in FIELDS or theirs.get("position_embedding_type", "absolute") != "absolute":
        kind = family if family not in FIELDS else theirs["position_embedding_type"]
        raise UserError(f"{source}: the architecture {kind!r} is not supported; use BERT, RoBERTa or T5")
    found = {ours: theirs[key] for ours, key in FIELDS[family].items() if theirs.get(key) is not None}
    if missing := [
        key for ours, key in FIELDS[family].items() if ours in ("width", "layers", "heads") and ours not in found
    ]:
        raise UserError(f"{source}: config.json lacks {missing[0]}")
    if family != "t5":
        positions = found.get("max_positions", 512) - FIRST_POSITION[family]
        sizes = {"head_width": found["width"] // found["heads"], "max_positions": positions}
        return {"family": family, "norm_epsilon": 1e-12} | found | sizes
    projection = theirs.get("feed_forward_proj", "relu")
    return {
        "family": "t5",
        "shared": False,
        "norm_epsilon": 1e-6,
        "gated": projection.startswith("gated-"),
        "activation": "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-"),
        "scaled_output": theirs.get("scale_decoder_outputs", found.get("tied", True)),
    } | found
