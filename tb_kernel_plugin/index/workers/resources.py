"""How much of the machine there is, and how much of it a trace will take."""

import contextlib
import math
import os
from pathlib import Path

from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.logdir.formats import is_gzip
from tb_kernel_plugin.logdir.remote import is_url

_GZIP_RATIO = 14
"""Typical of profiler JSON."""
_WORKER_BYTES = 300_000_000
_MEMORY_PER_TEXT_BYTE = 0.5
_ASSUMED_MEMORY_BYTES = 8_000_000_000
_CGROUP = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Count the cores that this process may use, under an affinity mask or a container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        count = min(count or 1, math.ceil(quota / period))
    return count or 1


def memory_budget() -> int:
    """Return what concurrent jobs may take together: half the machine, or of its container."""
    total = _ASSUMED_MEMORY_BYTES
    with contextlib.suppress(AttributeError, OSError, ValueError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int((_CGROUP / limit).read_text()))
    return total // 2


def text_bytes(trace: TraceFile) -> int:
    """Estimate a trace's size once decompressed."""
    compressed = trace.url.endswith(".gz")
    if not is_url(trace.url):
        with contextlib.suppress(OSError), Path(trace.url).open("rb") as file:
            compressed = is_gzip(file)
    return trace.size * (_GZIP_RATIO if compressed else 1)


def peak_bytes(text_size: int, parsers: int) -> int:
    """Estimate the memory that indexing so much JSON takes."""
    return _WORKER_BYTES * parsers + int(text_size * _MEMORY_PER_TEXT_BYTE)
