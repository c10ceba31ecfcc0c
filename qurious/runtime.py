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

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
ALIGNMENT_BYTES = 96  # what glibc adds to a request for memory on a cache line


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


def memory_bytes() -> int:
    """The machine's memory, or its container's."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if allowed == "max" else int(allowed)


def run_programs_in_this_thread() -> None:
    """A CPU program's scratch memory then comes from the main heap, the only one that can keep it."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)


def reuse_scratch_memory(size: int) -> None:
    """For before each CPU step. glibc would return the last one's gigabytes to the system, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
        end = libc.sbrk(0)
        libc.free(ctypes.c_size_t(libc.malloc(ctypes.c_size_t(size + ALIGNMENT_BYTES))))
        if libc.sbrk(0) - end > size // 4:  # the old place no longer holds it, and must not stay in memory
            release_freed_memory()


def release_freed_memory() -> None:
    """For around a compilation, a validation or a save, whose scratch memory no step will use again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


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
