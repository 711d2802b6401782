"""The memory and the cores that this process may use: in a container or under `ulimit`, less than the machine has."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")


class _MemoryFiles(NamedTuple):
    """Where one version of Linux's control groups keeps a group's figures."""

    folder: str
    limit: str
    usage: str
    file_cache: tuple[str, str]  # Lines of `memory.stat`.


# By the name in /proc/self/cgroup: empty for version 2, and `memory` for version 1.
_MEMORY_FILES = {
    "": _MemoryFiles("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _MemoryFiles(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
}


def usable_cores() -> int:
    """The machine's cores, or fewer if the process's affinity or its container's CPU quota says so."""
    import joblib

    return int(joblib.cpu_count())


def free_memory() -> int:
    """The bytes that this process can still take, under the tightest of its limits."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        free += [*_left_under_ulimit(), *_left_in_control_groups()]
    return max(0, min(free))


def _left_under_ulimit() -> Iterator[int]:
    process = psutil.Process()
    memory = process.memory_info()
    for resource, used in ((psutil.RLIMIT_AS, memory.vms), (psutil.RLIMIT_DATA, memory.data)):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            yield limit - used


def _left_in_control_groups() -> Iterator[int]:
    """Every group above the process's own limits it too. A container may see its own group as the topmost."""
    if not _OWN_GROUPS.exists():
        return
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if files := _MEMORY_FILES.get(controller):
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield from _left_in_group(_ALL_GROUPS / files.folder / group, files)


def _left_in_group(group: Path, files: _MemoryFiles) -> Iterator[int]:
    try:
        limit, usage, stat = ((group / name).read_text() for name in (files.limit, files.usage, "memory.stat"))
    except OSError:  # The group is hidden from this process, or does not count memory.
        return
    if limit.strip() != "max":
        figures = dict(line.split() for line in stat.splitlines())
        # Cached files count as used, but the kernel drops them to make room.
        yield int(limit) - int(usage) + sum(int(figures.get(name, 0)) for name in files.file_cache)
