"""The cores and the memory that this process may use."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# A process is slowed to a crawl above `memory.high`, and killed above the other two.
_CGROUP_LIMITS = ("memory.high", "memory.max", "memory.limit_in_bytes")
# The rest is left to other programs and to the page cache.
_SHARE_OF_FREE_MEMORY = 0.85


def usable_cores() -> int:
    """The cores that the CPU affinity and the container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def default_budget() -> int:
    """What the process has now, and most of what the machine and its limits leave free."""
    used = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        limits = (_numbers(folder / name) for name in _CGROUP_LIMITS)
        free += [limit[0] - _held_in(folder) for limit in limits if limit]
    if sys.platform == "linux":  # `ulimit -v`
        limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        free += [limit - used.vms] if limit != psutil.RLIM_INFINITY else []
    if limit := _slurm_memory():
        free.append(limit - resident_memory())
    return resident_memory() + int(_SHARE_OF_FREE_MEMORY * max(min(free), 0))


def _slurm_memory() -> int:
    """The job's `--mem` or `--mem-per-cpu`, or 0. Not every cluster enforces it by a cgroup."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpus) << 20


def resident_memory() -> int:
    return psutil.Process().memory_info().rss


def release_memory() -> None:
    """Return freed memory to the system. Allocators keep it, and it would count as in use."""
    # Another thread may still be importing it.
    if pool := getattr(sys.modules.get("pyarrow"), "default_memory_pool", None):
        pool().release_unused()
    _call_glibc("malloc_trim", 0)


def return_large_blocks() -> None:
    """Stop glibc from raising the size at which a freed block goes back to the system.

    That keeps the peak lower, at the price of more page faults.
    """
    trim_threshold, mmap_threshold = -1, -3
    _call_glibc("mallopt", trim_threshold, 16 << 20)
    _call_glibc("mallopt", mmap_threshold, 4 << 20)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in either version of the hierarchy."""
    for line in _text(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / level for level in (own, *own.parents))


def _held_in(folder: Path) -> int:
    """A cgroup's memory without its page cache, which the kernel gives up when asked."""
    fields = dict(line.split() for line in _text(folder / "memory.stat").splitlines())
    return sum(int(fields.get(name, 0)) for name in ("anon", "shmem", "total_rss", "total_shmem"))


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _numbers(path: Path) -> list[int]:
    """Empty if the file is absent or says `max`."""
    with suppress(ValueError):
        return [int(word) for word in _text(path).split()]
    return []
