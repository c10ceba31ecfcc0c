"""Writes a run as a Hugging Face model folder, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import safetensors.numpy
from jax.sharding import Mesh

from qurious import families, storage
from qurious.data.subwords import Subwords
from qurious.errors import UserError
from qurious.models import huggingface
from qurious.models.compute import Compute
from qurious.models.config import TransformerConfig
from qurious.runs import model_card
from qurious.runs.origins import EXPORTED_SETTINGS, Origin

TYPICAL_LENGTH = 15  # transformers divides by n ** a, which is matched to our penalty's slope here


def export(origin: Origin, folder: Path) -> None:
    family = families.family(origin.settings)
    settings, config, vocabulary = family.settings, family.config, origin.vocabulary
    if not isinstance(config, TransformerConfig) or not isinstance(vocabulary, Subwords):
        raise UserError(f"transformers has no model like {family.name}; copy the run, and open it with qurious.load")
    if not config.t5 and (config.gated or config.heads * config.head_width != config.width):
        raise UserError("transformers' BERT has no gated layers, and its heads must add up to its width")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already holds files; choose a new or empty folder")
    model = family.model(Compute(mesh=Mesh(np.array(jax.local_devices()[:1]), ("data",))))
    weights, search = origin.weights(model, 0), settings.search
    tokens: dict[str, Any] = {
        "decoder_start_token_id": vocabulary.start,
        "eos_token_id": vocabulary.end,
        "pad_token_id": vocabulary.pad,
    }
    generation: dict[str, float] = tokens | {
        "max_new_tokens": search.max_length or family.lengths["targets"],
        "min_new_tokens": search.min_length,
        "no_repeat_ngram_size": search.no_repeat_ngram,
        "num_beams": search.beams,
    }
    if search.beams > 1:
        generation["length_penalty"] = round(search.length_penalty * TYPICAL_LENGTH / (5 + TYPICAL_LENGTH), 3)
    tokenizer, special = vocabulary.for_transformers()
    ours = {"data": {"task": settings.data.task, "lengths": family.lengths}, "search": msgspec.to_builtins(search)}
    described: dict[str, Any] = {
        "config.json": describe(config, vocabulary.pad) | tokens,
        "generation_config.json": generation,
        "tokenizer_config.json": special
        | {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": family.lengths["inputs"],
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
        },
        EXPORTED_SETTINGS: {"format": 1, "settings": ours},
    }
    with storage.atomic(folder) as scratch:
        scratch.mkdir()
        safetensors.numpy.save_file(_tensors(config, weights), scratch / "model.safetensors", {"format": "pt"})
        (scratch / "tokenizer.json").write_bytes(tokenizer)
        for name, content in described.items():
            storage.write(scratch / name, json.dumps(content, indent=2) + "\n")
        storage.write(scratch / "README.md", model_card.write(family, special["eos_token"], origin.step))


def describe(config: TransformerConfig, pad: int) -> dict[str, Any]:
    fields = {theirs: getattr(config, ours) for ours, theirs in huggingface.FIELDS[config.family].items()}
    fields |= {"model_type": config.family, "pad_token_id": pad}
    depth = config.decoder_layers or config.layers
    if config.t5:
        activation = "gelu" if config.gated and config.activation == "gelu_new" else config.activation
        return fields | {
            "architectures": ["T5ForConditionalGeneration"],
            "num_decoder_layers": depth,
            "feed_forward_proj": "gated-" * config.gated + activation,
            "scale_decoder_outputs": config.scaled_output,
            "is_encoder_decoder": True,
        }
    fields |= {"max_position_embeddings": config.max_positions + huggingface.FIRST_POSITION[config.family]}
    return {
        "architectures": ["EncoderDecoderModel"],
        "model_type": "encoder-decoder",
        "is_encoder_decoder": True,
        "encoder": fields | {"type_vocab_size": 1},
        "decoder": fields
        | {"type_vocab_size": 1, "num_hidden_layers": depth, "is_decoder": True, "add_cross_attention": True},
    }


def _tensors(config: TransformerConfig, weights: dict[str, Any]) -> dict[str, np.ndarray]:
    """transformers cannot share layers between the stacks, so a shared model is written twice."""
    if config.shared:
        twins = {name: x for name, x in weights.items() if name.startswith("encoder.")}
        twins = {name: x for name, x in twins.items() if not (config.t5 and name == "encoder.words")}
        weights = weights | {name.replace("encoder.", "decoder.", 1): x for name, x in twins.items()}
    tensors: dict[str, np.ndarray] = {}
    for name, weight in weights.items():
        names, transposed = huggingface.locate(config, name)
        value = np.asarray(weight)
        if name.endswith("words") or name == "head.bias":
            value = value[: config.vocabulary_size]
        if name.endswith("positions") and not config.t5:  # they include the embedding of token type 0
            tensors[names[0].replace("position_", "token_type_")] = np.zeros((1, config.width), np.float32)
            value = np.pad(value, [(huggingface.FIRST_POSITION[config.family], 0), (0, 0)])
        by_head = value.reshape(*value.shape[:-1], config.heads if len(names) > 1 else 1, len(names), -1)
        for index, theirs in enumerate(names):
            part = by_head[..., index, :].reshape(*value.shape[:-1], -1)
            tensors[theirs] = np.ascontiguousarray(part.T if transposed else part)
        if name == "head.bias" and not config.tied:
            tensors[names[0].removesuffix("bias") + "decoder.bias"] = tensors[names[0]]
    if not config.t5:  # never used, but transformers would warn of its absence
        tensors["encoder.pooler.dense.weight"] = np.zeros((config.width, config.width), np.float32)
        tensors["encoder.pooler.dense.bias"] = np.zeros(config.width, np.float32)
    return tensors
