"""Warm starts in fp32 against transformers in fp64, whose own rounding then adds nothing."""

import functools

import jax
import numpy as np
import pytest
import torch
import transformers
from jax.sharding import Mesh

from qurious.data.layouts import Packed
from qurious.families import family
from qurious.models.compute import Compute
from qurious.models.huggingface import locate
from qurious.models.transformer import Transformer
from qurious.runs.origins import from_huggingface

PAIRS = [
    ("The Corliss engine was patented in 1849, in Providence.", "When was the engine patented?"),
    ("Steam engines turn heat into work. " * 90, "What do steam engines do with heat, and how?"),
    ("Naïve café ☕", "Où?"),
]


def reference(name, weights, config):
    if config.t5:
        return transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    model = transformers.EncoderDecoderModel.from_encoder_decoder_pretrained(name, name).eval()
    # Cross-attention is new on both sides, so transformers gets ours.
    theirs = model.state_dict()
    for key in (key for key in weights if key.startswith("cross.")):
        tensors, transposed = locate(config, key)
        value = np.asarray(weights[key])
        parts = value.reshape(*value.shape[:-1], config.heads, len(tensors), -1)
        for index, tensor in enumerate(tensors):
            part = parts[..., index, :].reshape(*value.shape[:-1], -1)
            theirs[tensor].copy_(torch.tensor(part.T if transposed else part))
    return model


@pytest.mark.parametrize(
    "name",
    [
        "FacebookAI/roberta-base",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
        "google/flan-t5-small",
    ],
)
def test_states_and_logits_match_transformers_packed_and_alone(name):
    origin = from_huggingface(name)
    config, vocabulary = family(origin.settings).config, origin.vocabulary
    model = Transformer(
        config, Compute(attention="whole", mesh=Mesh(np.array(jax.devices()[:1]), ("data",)), scan=True)
    )
    weights = origin.weights(model, 0)
    peer, tokenizer = reference(name, weights, config).double(), transformers.AutoTokenizer.from_pretrained(name)
    examples = [
        {
            "inputs": np.array(tokenizer(source.strip(), truncation=True, max_length=512).input_ids),
            "targets": np.array([*vocabulary.encode(target), vocabulary.end]),
        }
        for source, target in PAIRS
    ]
    assert len(examples[1]["inputs"]) == 512

    @jax.jit
    def ours(weights, batch):
        return model.bind(weights).encoder_states(batch), model.bind(weights).logits(batch)

    lay_out = functools.partial(Packed(vocabulary.start).for_training, first=0, rows=1, shape=(576, 48))
    packed, alone = ours(weights, lay_out(examples)), ours(weights, lay_out(examples[2:]))
    starts = np.zeros(2, int)
    for number, example in enumerate(examples):
        previous = torch.tensor([[vocabulary.start, *example["targets"][:-1]]])
        with torch.no_grad():
            out = peer(input_ids=torch.tensor(example["inputs"][None]), decoder_input_ids=previous)
        expected = out.encoder_last_hidden_state[0].numpy(), out.logits[0].numpy()
        for side, wanted in enumerate(expected):
            length, width = wanted.shape
            # RoBERTa's logits are at fp32's limit: transformers' own in fp32 are 1e-4 off.
            close = {"atol": 2e-4 if side and config.family == "roberta" else 1e-4, "rtol": 0}
            np.testing.assert_allclose(packed[side][starts[side] :][:length, :width], wanted, **close)
            if number == 2:
                np.testing.assert_allclose(alone[side][:length, :width], wanted, **close)
            starts[side] += length
