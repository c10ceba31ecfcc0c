"""transformers at its best, on the model, examples, dropout and optimiser of one of our runs.

Its batches are sorted by length and cut at our number of real tokens, which pads less than the Trainer's
`group_by_length`. They lie on the device before the clock starts. Its weights are random, which costs nothing.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import measuring
from benchmarks.measuring import Result

MODES = ("eager", "compiled-layers", "compiled", "cuda-graphs")
STEPS_SORTED_TOGETHER = 50


def _model(settings: Any, pad: int) -> Any:
    import transformers

    from qurious.families import family
    from qurious.runs.export import describe

    config, training = family(settings).config, settings.training
    description = describe(config, pad)
    if config.t5:
        model = transformers.T5ForConditionalGeneration(
            transformers.T5Config(**description, dropout_rate=training.dropout)
        )
        for module in model.modules():
            if type(module).__name__ == "T5Attention":
                module.dropout = training.attention_dropout
        return model
    rates = {"hidden_dropout_prob": training.dropout, "attention_probs_dropout_prob": training.attention_dropout}
    first, second = (transformers.AutoConfig.for_model(**description[side], **rates) for side in ("encoder", "decoder"))
    encoder = transformers.AutoModel.from_config(first, add_pooling_layer=False)
    decoder = transformers.AutoModelForCausalLM.from_config(second)
    for name, weight in encoder.named_parameters() if config.shared else ():
        owner, _, leaf = name.rpartition(".")
        setattr(decoder.base_model.get_submodule(owner), leaf, weight)
    decoder.get_output_embeddings().weight = decoder.get_input_embeddings().weight
    return transformers.EncoderDecoderModel(encoder=encoder, decoder=decoder)


def _groups(split: Any, tokens: float, count: int) -> list[np.ndarray]:
    """`count` batches that stand evenly from the shortest to the longest."""
    sizes = split.lengths["inputs"] + split.lengths["targets"]
    pool = np.random.default_rng(0).integers(len(sizes), size=int(STEPS_SORTED_TOGETHER * tokens / sizes.mean()))
    pool = pool[np.lexsort((split.lengths["targets"][pool], split.lengths["inputs"][pool]))]
    numbers = sizes[pool].cumsum() // tokens
    return [pool[numbers == int((index + 0.5) / count * numbers[-1])] for index in range(count)]


def _batch(examples: list[dict[str, np.ndarray]], start: int, pad: int, multiple: int, device: str) -> dict[str, Any]:
    import torch

    def stack(rows: list[np.ndarray], fill: int) -> Any:
        width = -(-max(map(len, rows)) // multiple) * multiple
        return (
            torch.tensor(np.stack([np.pad(row, (0, width - len(row)), constant_values=fill) for row in rows]))
            .long()
            .to(device)
        )

    return {
        "input_ids": stack([each["inputs"] for each in examples], pad),
        "attention_mask": stack([np.ones_like(each["inputs"]) for each in examples], 0),
        "decoder_input_ids": stack([np.append(start, each["targets"][:-1]) for each in examples], pad),
        "labels": stack([each["targets"] for each in examples], -100),
    }


def measure(folder: str, tokens: float, batches: int, mode: str) -> Result:
    import torch

    from qurious.data.cache import Cache
    from qurious.runs.directory import RunDirectory

    run = RunDirectory(folder).describe()
    assert run is not None
    vocabulary: Any = RunDirectory(folder).vocabulary(run)
    gpu = torch.cuda.is_available()
    device, split = "cuda" if gpu else "cpu", Cache(Path(run.cache)).splits["train"]
    torch.set_float32_matmul_precision("high" if gpu else "highest")
    model = _model(run.settings, vocabulary.pad).to(device).train()
    weights = list(model.parameters())
    optimizer = torch.optim.AdamW(weights, lr=1e-5, weight_decay=0.01, fused=True)

    def loss_of(labels: Any, **inputs: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=run.settings.training.precision == "bfloat16"):
            logits = model(**inputs, use_cache=False).logits
            return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())

    torch._dynamo.config.recompile_limit = 256
    for module in model.modules() if mode == "compiled-layers" else ():
        if type(module).__name__ in ("RobertaLayer", "BertLayer", "T5Block"):
            module.compile(dynamic=True)
    if mode in ("compiled", "cuda-graphs"):
        loss_of = torch.compile(loss_of, dynamic=True, mode="reduce-overhead" if mode == "cuda-graphs" else None)

    def step(batch: dict[str, Any]) -> None:
        torch.compiler.cudagraph_mark_step_begin()
        loss_of(**batch).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    # It first sees every shape, so that it is timed with its kernels compiled and tuned, and its memory in hand.
    groups = _groups(split, tokens, min(batches, 16))
    ready = [
        _batch([split[i] for i in group], vocabulary.start, vocabulary.pad, 8 if gpu else 1, device) for group in groups
    ]
    for batch in ready * (3 if gpu else 1):
        step(batch)
    real = [int(batch["attention_mask"].sum() + (batch["labels"] >= 0).sum()) for batch in ready]
    windows = [range(len(ready))] * (batches // len(ready)) if gpu else [[index] for index in range(len(ready))]
    counts, seconds = [sum(real[index] for index in window) for window in windows], []
    for window in windows:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for index in window:
            step(ready[index])
        torch.get_device_module(device).synchronize()
        seconds.append(time.perf_counter() - start)
    return {
        "rate": sum(counts) / sum(seconds),
        **measuring.spread([count / time for count, time in zip(counts, seconds, strict=True)]),
        "tokens_per_step": sum(real) / len(real),
        "parameters": sum(weight.numel() for weight in weights),
        "device_gb": torch.cuda.max_memory_allocated() / 1e9 if gpu else 0,
    }
