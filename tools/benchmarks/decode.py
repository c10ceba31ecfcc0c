"""Sequences a second in beam search with a trained run, beside transformers and CTranslate2"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.measuring import Result

PEERS = ("transformers", "ctranslate2", "ctranslate2-int8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="its token cache gives the inputs")
    parser.add_argument("--inputs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=["transformers"], help="CTranslate2 reads T5 alone"
    )
    parser.add_argument("--batches", nargs="+", type=int, help="the peers' batch sizes; the fastest counts")


def run(args: argparse.Namespace) -> Result:
    device = measuring.apart(measuring.device)
    work = {"location": args.model, "count": args.inputs, "repeats": args.repeats}
    ours, peers = measuring.apart(qurious, **work), {}
    _show("qurious", ours)
    print(f"    {ours['first_pass']:,.1f} sequences/s in the first pass", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        measuring.apart(export, location=args.model, folder=folder)
        for peer in args.peers:
            for batch in args.batches or ([32] if device["platform"] == "cpu" else [256, 512]):
                precision = "int8" if peer.endswith("int8") else device["precision"]
                if peer == "ctranslate2" and device["platform"] == "cpu":
                    precision = "float32"  # it has bf16 only on a GPU
                function, name = transformers if peer == "transformers" else ctranslate2, f"{peer}, batch {batch}"
                arguments = work | {"folder": folder, "batch": batch, "precision": precision}
                peers[name] = measuring.apart(function, measuring.TUNED_MALLOC, **arguments)
                _show(name, peers[name])
    exact = {name: result for name, result in peers.items() if "int8" not in name}
    return measuring.verdict(ours, exact or peers) | {"runs": {"qurious": ours, **peers}, "device": device}


def _show(name: str, result: Result) -> None:
    measuring.show(name, result, "sequences/s")
    print(f"    BLEU-4 {result['bleu4']:.2f}, {result['words']:.1f} words a text", flush=True)


def _work(location: str, count: int) -> tuple[Any, list[dict], list[Any]]:
    """The run's description, and records with their tokens from evenly spaced places in its validation split."""
    from qurious.data.cache import Cache
    from qurious.runs.directory import RunDirectory

    run = RunDirectory(location).describe()
    assert run is not None
    split = Cache(Path(run.cache)).splits["validation"]
    places, records = range(0, len(split), max(len(split) // count, 1))[:count], list(split.records())
    return run, [records[place] for place in places], [split[place] for place in places]


def _timed(
    generate: Callable[[], list[str]], warm: Callable[[], object], run: Any, records: list[dict], repeats: int
) -> Result:
    from qurious.evaluation.protocols import PROTOCOLS
    from qurious.specs import SCHEMAS

    warm()
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        texts = generate()
        rates.append(len(texts) / (time.perf_counter() - start))
    task = run.settings.data.task
    scores = PROTOCOLS[task].score(texts, [record[SCHEMAS[task].target] for record in records], meteor=False).values
    quality = {"bleu4": scores["bleu4"], "words": sum(len(text.split()) for text in texts) / len(texts)}
    return {"rate": measuring.spread(rates)["median"], **measuring.spread(rates), **quality}


def export(location: str, folder: str) -> Result:
    measuring.command("export", location, folder)
    return {}


def qurious(location: str, count: int, repeats: int) -> Result:
    """From records to texts through `qurious.load`. The peers are given their tokens ready made."""
    import qurious

    run, records, _ = _work(location, count)
    generator = qurious.load(location)

    def generate() -> list[str]:
        return generator.generate(records, beams=4)

    start = time.perf_counter()
    generate()
    first = len(records) / (time.perf_counter() - start)  # with the weights to load, and programs to compile or load
    return _timed(generate, lambda: None, run, records, repeats) | measuring.device_memory() | {"first_pass": first}


def _by_length(examples: list[Any], size: int, generate: Callable[[list[list[int]]], list[str]]) -> list[str]:
    order = sorted(range(len(examples)), key=lambda index: -len(examples[index]["inputs"]))
    texts: dict[int, str] = {}
    for batch in (order[start : start + size] for start in range(0, len(order), size)):
        texts.update(zip(batch, generate([examples[index]["inputs"].tolist() for index in batch]), strict=True))
    return [texts[index] for index in range(len(examples))]


def transformers(location: str, count: int, repeats: int, folder: str, batch: int, precision: str) -> Result:
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    run, records, examples = _work(location, count)
    device, tokenizer = "cuda" if torch.cuda.is_available() else "cpu", AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=getattr(torch, precision)).to(device).eval()

    @torch.inference_mode()
    def generate(inputs: list[list[int]]) -> list[str]:
        padded = tokenizer.pad({"input_ids": inputs}, return_tensors="pt").to(device)
        return tokenizer.batch_decode(
            model.generate(**padded, num_beams=4, early_stopping=True).tolist(), skip_special_tokens=True
        )

    warming = examples if device == "cuda" else examples[:2]
    result = _timed(
        lambda: _by_length(examples, batch, generate),
        lambda: _by_length(warming, batch, generate),
        run,
        records,
        repeats,
    )
    return result | {"device_gb": torch.cuda.max_memory_allocated() / 1e9 if device == "cuda" else 0}


def ctranslate2(location: str, count: int, repeats: int, folder: str, batch: int, precision: str) -> Result:
    import os

    import ctranslate2
    from transformers import AutoTokenizer

    run, records, examples = _work(location, count)
    converted = ctranslate2.converters.TransformersConverter(folder).convert(f"{folder}/converted", force=True)
    # Its documentation advises a batch for each core, in place of all cores on one batch.
    threads = {"inter_threads": os.cpu_count(), "intra_threads": 1}
    translator = ctranslate2.Translator(converted, "auto", compute_type=precision, **threads)
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    settings = json.loads(Path(folder, "generation_config.json").read_text())
    options = {
        "beam_size": 4,
        "max_batch_size": batch,  # it sorts by length itself
        "length_penalty": settings["length_penalty"],
        "max_decoding_length": settings["max_new_tokens"],
    }

    def generate(inputs: list[list[int]]) -> list[str]:
        results = translator.translate_batch([tokenizer.convert_ids_to_tokens(ids) for ids in inputs], **options)
        return tokenizer.batch_decode([tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in results], True)

    inputs = [example["inputs"].tolist() for example in examples]
    return _timed(lambda: generate(inputs), lambda: generate(inputs[:2]), run, records, repeats)
