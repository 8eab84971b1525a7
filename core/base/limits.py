"""Size limits, and the check that an allocation fits in the free memory."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gradloom.core.base.errors import RunError


class _Version(NamedTuple):
    """The files in which one version of cgroups tells a container's memory, which psutil does not
    see.
    """

    folder: str
    limit: str
    usage: str
    cached: tuple[str, ...]
    """The entries of memory.stat that count as used, but are given up on demand."""


# By the controller that a line of /proc/self/cgroup names.
_VERSIONS = {
    "": _Version("sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _Version(
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def room_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each limit on this process's group and on those above it."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        controller, _, name = line.partition(":")[2].partition(":")
        if (version := _VERSIONS.get(controller)) is not None:
            # A container may be told the host's name for its group, yet have it at the top.
            group = PurePosixPath(name.lstrip("/"))
            for scope in (group, *group.parents):
                with suppress(OSError, ValueError):  # absent, or "max" for no limit
                    yield _room(root / version.folder / scope, version)


def _room(group: Path, version: _Version) -> int:
    limit, usage = (int((group / name).read_text()) for name in (version.limit, version.usage))
    counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
    return limit - usage + sum(int(counts.get(name, 0)) for name in version.cached)


MAX_NODES = 100_000
MAX_NESTING = 32
MAX_PORTS = 1024
MAX_RANK = 8
MAX_ELEMENTS = 2**53
"""In one tensor. Its size in bytes then fits 64 bits, and its count a float64."""
MAX_WINDOW = 65_536
MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 32 * 1024**2
MAX_FILE_BYTES = 2 * 1024**3

# Asking the system for its free memory costs more than a small allocation does.
_ALWAYS_FITS = 32 * 1024**2


def format_bytes(count: int) -> str:
    if count > 10**9 * 1024**4:
        return "over a billion TB"
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if count >= 1024**power:
            return f"{count / 1024**power:,.1f} {unit}"
    return f"{count} bytes"


def free_memory() -> int:
    """The least that the machine, a container's limit and a limit set by `ulimit` leave."""
    try:
        import psutil
    except ImportError:  # the GPU check also runs from a bare checkout
        if sys.platform != "linux":
            raise
        return min([os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *room_in_cgroups()])

    rooms = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append(limit - taken)
        rooms += room_in_cgroups()
    return max(min(rooms), 0)


def reachable_memory() -> int:
    """What is free and what this process holds, for judging things that it may hold already."""
    try:
        import psutil
    except ImportError:
        return free_memory()

    return free_memory() + psutil.Process().memory_info().rss


class GpuMemoryError(RunError):
    """Too little memory on the GPU, for something that may yet fit the host's."""


def require_gpu_memory(
    needed: int, subject: str, detail: Callable[[], str], free: Callable[[], int]
) -> None:
    if needed > _ALWAYS_FITS and needed > (available := free()):
        raise GpuMemoryError(_shortage(needed, "GPU memory", available, subject, detail()))


def require_memory(
    needed: int,
    subject: str,
    detail: Callable[[], str] = str,
    free: Callable[[], int] = free_memory,
) -> None:
    """Refuse an allocation that would not fit, before it is tried."""
    if needed > _ALWAYS_FITS and needed > (available := free()):
        raise RunError(_shortage(needed, "memory", available, subject, detail()))


def _shortage(needed: int, kind: str, available: int, subject: str, detail: str) -> str:
    return (
        f"{subject} needs {format_bytes(needed)} of {kind}, "
        f"but only {format_bytes(available)} is free. {detail}".strip()
    )
