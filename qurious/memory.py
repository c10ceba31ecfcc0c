"""The host's memory: how much there is, and how the process takes it and gives it back."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
ALIGNMENT_BYTES = 96  # what glibc adds to a request for memory on a cache line


def capacity() -> int:
    """The machine's memory, or its container's."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if allowed == "max" else int(allowed)


def restart_with_huge_pages() -> None:
    """On a CPU, the faults of 4 kB pages cost up to a third of a program that touches fresh memory.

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


def run_programs_in_this_thread() -> None:
    """A CPU program's scratch memory then comes from the main heap, the only one that can keep it."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)


def reuse_scratch(size: int) -> None:
    """For before each CPU step. glibc would return the last one's gigabytes to the system, to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
        end = libc.sbrk(0)
        libc.free(ctypes.c_size_t(libc.malloc(ctypes.c_size_t(size + ALIGNMENT_BYTES))))
        if libc.sbrk(0) - end > size // 4:  # the old place no longer holds it, and must not stay in memory
            release_freed()


def release_freed() -> None:
    """For around a compilation, a validation or a save, whose scratch memory no step will use again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
