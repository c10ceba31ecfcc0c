"""`qurious plan`: prints the sharding, memory and FLOPs of a run, without its data or its devices."""

import argparse
import json
from typing import Any

from qurious.cli import flags
from qurious.console import say

GIB = 1 << 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--devices", type=flags.positive, default=1, metavar="N", help="over all hosts; default: 1")
    parser.add_argument("--platform", choices=("cpu", "gpu", "tpu"), default="gpu", help="default: gpu")
    parser.add_argument(
        "--memory", type=flags.positive, metavar="GIB", help="usable on one device; default: cpu 6, gpu 60, tpu 30"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    flags.add_gin(parser)


def run(args: argparse.Namespace) -> None:
    from qurious.training.planning import plan

    found = plan(flags.given(args), args.devices, args.platform, args.memory and args.memory * GIB)
    print(json.dumps(found) if args.json else _text(found))
    if found["bytes_per_device"]["total"] > found["bytes_per_device"]["available"]:
        say("This will not fit. Use more devices, or set Hardware.fsdp, Hardware.accumulation or Hardware.remat.")


def _text(plan: dict[str, Any]) -> str:
    def listed(values: dict[str, int]) -> str:
        return ", ".join(f"{name} {value}" for name, value in values.items())

    def row(name: str, count: object, shape: str, axes: str, piece: str) -> str:
        return f"{name:<46} {count:>5}  {shape:<14} {axes:<20} {piece}"

    lines = [
        f"Model  {plan['parameters'] / 1e6:,.1f}M parameters, {plan['precision']} products",
        f"Mesh   {plan['devices']} {plan['platform']} device(s): {listed(plan['mesh'])}",
        f"Batch  {plan['batch_size']:,} rows ({listed(plan['lengths'])}) in {plan['accumulation']} part(s)",
        f"Step   {plan['flops_per_step']:.3g} FLOPs, if each row is one example of full length",
        "",
        "Memory on one device, GiB (activations are an estimate)",
        *(f"  {name:<12} {size / GIB:8.2f}" for name, size in plan["bytes_per_device"].items()),
        "",
        row("Weights like", "Count", "Shape", "Split over", "On a device"),
    ]
    for group in plan["weights"]:
        shape, piece = (" x ".join(map(str, group[key])) for key in ("shape", "on_a_device"))
        axes = ", ".join("+".join(names) or "-" for names in group["split_over"])
        lines.append(row(group["example"], group["count"], shape, axes, piece))
    return "\n".join(lines)
