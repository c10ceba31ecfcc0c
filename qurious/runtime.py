"""The process as a whole: its exit, and switches that must be set before JAX first uses a device."""

import atexit
import contextlib
import os
import sys
from pathlib import Path
from typing import NoReturn

from qurious import storage


def exit_at_once(status: int) -> NoReturn:
    """Skips the interpreter's teardown, which crashes under a library's thread that was cut off in mid-work."""
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def cache_compiled_programs() -> None:
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def compiler_options(device_kind: str) -> dict[str, str | int]:
    """By default XLA leaves AVX-512 half used, and orders a CPU program for concurrency, which takes gigabytes."""
    if device_kind != "cpu":
        return {}
    return {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED", "xla_cpu_prefer_vector_width": 512}


def ask_for_determinism() -> None:
    """GPUs add in whatever order is fastest unless told otherwise."""
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"


def best_precision() -> str:
    """bf16 products wherever the hardware has them; elsewhere they are slower than fp32."""
    import jax

    device = jax.local_devices()[0]
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        native = info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(info.read_text().split())
    else:
        generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
        native = not generation.isdigit() or int(generation) >= 8  # NVIDIA's have had it since Ampere
    return "bfloat16" if native else "float32"
