"""Runs each contestant in a process of its own, so that neither time nor memory leaks between them."""

import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Result = dict[str, Any]
# What a PyTorch user can set to avoid page faults. Qurious gets no such help from outside.
TUNED_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736"
}


def apart(function: Callable[..., Result], environment: dict[str, str] | None = None, **arguments: Any) -> Result:
    """The function's result, with the peak memory of its process and that process's workers."""
    command = [sys.executable, "-m", __name__, function.__module__, function.__name__, json.dumps(arguments)]
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])])
    finished = subprocess.run(
        command,
        env=os.environ | {"PYTHONPATH": paths} | (environment or {}),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])


def spread(rates: Sequence[float]) -> Result:
    return {"median": statistics.median(rates), "low": min(rates), "high": max(rates)}


def show(name: str, result: Result, unit: str) -> None:
    memory = result.get("device_gb") or result["memory_gb"]
    detail = (
        f" (median {result['median']:,.1f}, {result['low']:,.1f} to {result['high']:,.1f})"
        if "median" in result
        else ""
    )
    print(f"{name:<34}{result['rate']:>12,.1f} {unit}{detail}, peak {memory:.1f} GB", flush=True)


def verdict(ours: Result, peers: dict[str, Result]) -> Result:
    best = max(peers, key=lambda name: peers[name]["rate"])
    figures = {"ours": ours["rate"], "peer": peers[best]["rate"], "ratio": ours["rate"] / peers[best]["rate"]}
    return figures | {"best_peer": best, "runs": {"qurious": ours, **peers}}


def command(*argv: object) -> None:
    """Runs `qurious`, just as its entry point does."""
    from qurious.cli.main import main

    if status := main([str(word) for word in argv]):
        sys.exit(status)


def device() -> Result:
    """The device, its best precision, and the FLOP/s that a large matrix product reaches on it."""
    import jax

    from qurious import runtime
    from qurious.models.compute import Compute

    compute = Compute(runtime.best_precision(), jax.default_backend())
    size = 2048 if jax.default_backend() == "cpu" else 8192
    x = jax.random.normal(jax.random.key(0), (size, size), compute.precision)
    product, seconds = jax.jit(lambda x: compute.einsum("ij,jk->ik", x, x, compute.dtype)), []
    for _ in range(8):
        start = time.perf_counter()
        jax.block_until_ready([product(x) for _ in range(3)])
        seconds.append((time.perf_counter() - start) / 3)
    name = jax.devices()[0].device_kind
    return {
        "device": name,
        "platform": compute.platform,
        "precision": compute.precision,
        "flops": 2 * size**3 / min(seconds),
    }


def device_memory() -> Result:
    import jax

    return {"device_gb": (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9}


if __name__ == "__main__":
    result = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])(**json.loads(sys.argv[3]))
    kilobytes = sum(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps(result | {"memory_gb": kilobytes * 1024 / 1e9}))
