"""Pairs a second from Stack Exchange XML to tokens, beside a plain seqio pipeline"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.measuring import Result
from grow_dump import grow

MODEL = "google-t5/t5-small"  # its SentencePiece vocabulary runs inside tf.data, which is seqio's fast case


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="real dumps, which are grown to the size wanted")
    parser.add_argument("--pairs", type=int, default=2_000_000)
    parser.add_argument("--peer-pairs", type=int, default=100_000, help="its rate does not depend on the size")


def run(args: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        dumps = {pairs: str(grow(args.data, f"{folder}/{pairs}", pairs)) for pairs in {args.pairs, args.peer_pairs}}
        home = {"QURIOUS_CACHE": f"{folder}/home"}
        small = measuring.apart(qurious, home, dump=dumps[args.peer_pairs], cache=f"{folder}/small")
        measuring.show(f"qurious, {args.peer_pairs:,} pairs", small, "pairs/s")
        ours = measuring.apart(qurious, home, dump=dumps[args.pairs], cache=f"{folder}/large")
        measuring.show(f"qurious, {args.pairs:,} pairs", ours, "pairs/s")
        peer = measuring.apart(seqio, dump=dumps[args.peer_pairs])
        measuring.show(f"seqio, {args.peer_pairs:,} pairs", peer, "pairs/s")
    return measuring.verdict(ours, {"seqio": peer}) | {"small": small}


def qurious(dump: str, cache: str) -> Result:
    """The whole command, with its start-up and the hashing of its input."""
    start = time.perf_counter()
    files = ["--gin_file=tasks/community_qa.gin", f"--gin.PRETRAINED={MODEL}"]
    measuring.command("prepare", *files, f"--gin.DATA={dump}", f"--gin.CACHE={cache}")
    from qurious.data.cache import Cache

    return {"rate": sum(Cache(Path(cache)).manifest["splits"].values()) / (time.perf_counter() - start)}


def seqio(dump: str) -> Result:
    """Our own reader feeds seqio's tokeniser. It is timed after its imports, and writes nothing."""
    os.environ.update(NO_GCE_CHECK="true", TF_CPP_MIN_LOG_LEVEL="2")
    import seqio
    import tensorflow as tf

    from qurious.corpora.reading import read
    from qurious.models.pretrained import fetch

    def pairs() -> Iterator[dict[str, list[str]]]:
        chunk: dict[str, list[str]] = {"inputs": [], "targets": []}
        for example in read("community_qa", dump, tally=Counter()):
            chunk["inputs"].append(example.record["answer"])
            chunk["targets"].append(example.record["question"])
            if len(chunk["inputs"]) == 512:
                yield chunk
                chunk = {"inputs": [], "targets": []}
        yield chunk

    def dataset(split: str, shuffle_files: bool, seed: int | None = None) -> Any:
        signature = dict.fromkeys(("inputs", "targets"), tf.TensorSpec([None], tf.string))
        return tf.data.Dataset.from_generator(pairs, output_signature=signature).unbatch()

    feature = seqio.Feature(seqio.SentencePieceVocabulary(str(fetch(MODEL, weights=False) / "spiece.model")))
    steps = [seqio.preprocessors.tokenize, seqio.preprocessors.append_eos_after_trim]
    task = seqio.Task(
        "plain", seqio.FunctionDataSource(dataset, ["train"]), {"inputs": feature, "targets": feature}, steps
    )
    start = time.perf_counter()
    batches = task.get_dataset({"inputs": 512, "targets": 64}, "train", shuffle=False).ragged_batch(512).prefetch(2)
    return {"rate": sum(batch["inputs"].shape[0] for batch in batches) / (time.perf_counter() - start)}
