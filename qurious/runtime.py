"""The process as a whole: its memory, its exit, and switches that must be set before JAX first uses a device."""

import atexit
import contextlib
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path
from typing import NoReturn

from qurious import storage


def restart_with_huge_pages() -> None:
    """XLA maps each step's scratch memory anew, and on a CPU the faults of 4 kB pages then cost up to a third.

    glibc reads its switch only when a process starts, so this replaces the process with itself.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] == "glibc" and "hugetlb" not in tunables:
        tunables = ":".join(filter(None, [tunables, "glibc.malloc.hugetlb=1"]))
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"GLIBC_TUNABLES": tunables})


def collect_garbage_rarely() -> None:
    """Importing and tracing make millions of objects that live on. Searching them for cycles would take a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor does the interpreter search them as it exits


def exit_at_once(status: int) -> NoReturn:
    """Skips the interpreter's teardown, which crashes under a library's thread that was cut off in mid-work."""
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def release_freed_memory() -> None:
    """For around a compilation, a validation or a save, whose scratch memory no step will use again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def cache_compiled_programs() -> None:
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_home() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def compiler_options(device_kind: str) -> dict[str, str]:
    """By default XLA orders a CPU program for concurrency, which takes gigabytes and gains no time."""
    return {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"} if device_kind == "cpu" else {}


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
