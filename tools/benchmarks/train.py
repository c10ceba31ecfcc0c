"""Real tokens a second in training, beside transformers"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks import measuring, train_peer
from benchmarks.measuring import Result
from qurious import memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data")
    source.add_argument("--cache", help="a token cache from `qurious prepare`")
    parser.add_argument("--model", default="roberta_base")
    parser.add_argument("--task", default="community_qa")
    parser.add_argument("--rows", type=int, help="default: 10 on a CPU and 40 on an accelerator")
    parser.add_argument("--windows", type=int, help="timed windows, of 1 step on a CPU and 10 elsewhere")
    parser.add_argument("--dropout", choices=("everywhere", "default", "none"), default="everywhere")
    parser.add_argument("--peers", nargs="*", choices=train_peer.MODES, default=["eager", "compiled-layers"])
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="more gin, for both sides")


def run(args: argparse.Namespace) -> Result:
    device = measuring.apart(measuring.device)
    cpu = device["platform"] == "cpu"
    period, warm, windows = (1, 2, args.windows or 4) if cpu else (10, 2, args.windows or 8)
    print(f"{device['device']}: {device['flops'] / 1e9:,.0f} GFLOP/s in {device['precision']} products", flush=True)
    settings = [
        f"DATA={args.data}" if args.data else f"CACHE={args.cache}",
        f"BATCH_SIZE={args.rows or (10 if cpu else 40)}",
        f"DROPOUT_RATE={0.0 if args.dropout == 'none' else 0.1}",
        f"ATTENTION_DROPOUT_RATE={0.1 if args.dropout == 'everywhere' else 0.0}",
        f"TRAIN_STEPS={period * (windows + warm)}",
        f"LOG_PERIOD={period}",
        "SAVE_PERIOD=1000",
        "VALIDATION_SIZE=0",
        *args.set,
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"--gin_file=models/{args.model}.gin", f"--gin_file=tasks/{args.task}.gin"]
        argv = [*files, *(f"--gin.{each}" for each in settings)]
        ours = measuring.apart(qurious, argv=argv, folder=folder, warm=warm)
        measuring.show("qurious", ours, "tokens/s")
        useful = ours["rate"] * ours["flops_per_token"]
        print(f"    {useful / 1e9:,.0f} useful GFLOP/s, {useful / device['flops']:.0%} of the product rate", flush=True)
        peers = {}
        for mode in args.peers:
            arguments = {"folder": folder, "tokens": ours["tokens_per_step"], "batches": period * windows, "mode": mode}
            peers[f"transformers, {mode}"] = measuring.apart(train_peer.measure, measuring.TUNED_MALLOC, **arguments)
            measuring.show(f"transformers, {mode}", peers[f"transformers, {mode}"], "tokens/s")
    return (measuring.verdict(ours, peers) if peers else ours) | {"useful_flops": useful, "device": device}


def qurious(argv: list[str], folder: str, warm: int) -> Result:
    """Runs `qurious train`, and reads the speed from the run's own log."""
    memory.restart_with_huge_pages()  # as the entry point does
    measuring.command("train", *argv, f"--gin.MODEL_DIR={folder}")
    from qurious.data.cache import Cache
    from qurious.families import family
    from qurious.models.compute import Compute
    from qurious.runs.directory import RunDirectory

    run = RunDirectory(folder).describe()
    assert run is not None
    lines = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
    timed, lengths = lines[warm:], Cache(Path(run.cache)).splits["train"].lengths
    tokens = sum(line["tokens"] for line in timed)
    return {
        "rate": tokens / sum(line["tokens"] / line["tokens_per_second"] for line in timed),
        **measuring.spread([line["tokens_per_second"] for line in timed]),
        "tokens_per_step": sum(line["tokens"] for line in lines) / lines[-1]["step"],
        "flops_per_token": family(run.settings).model(Compute()).flops(lengths)
        / sum(int(x.sum()) for x in lengths.values()),
        **measuring.device_memory(),
    }
