"""The memory that a Linux container or batch job has left, which psutil does not see."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class _Version(NamedTuple):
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
