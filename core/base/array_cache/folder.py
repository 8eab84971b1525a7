"""The data cache's folder, and its bound.

It holds array files, and a small index file for each entry that names them. A process keeps a
shared lock on each array file that it has mapped, which tells others that the file is in use.
"""

import json
import math
import os
import shutil
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gradloom.core.base.cache import cache_folder
from gradloom.core.base.errors import DataError

ARRAY_SUFFIX, INDEX_SUFFIX, LOCK_SUFFIX = ".array", ".index", ".lock"
PREFIX = "gradloom-"
"""Of every file, so that nothing else in a folder of the user's choice is ever deleted."""

_USUAL_LIMIT, _SHARE_OF_DISK = 50 * 10**9, 0.5
_MOST_ENTRIES = 1000
_LEFT_FREE = 200 * 10**6
"""On the disk, so that the cache never takes the room to save a model."""


def data_cache_folder() -> Path:
    chosen = os.environ.get("GRADLOOM_DATA_CACHE_DIR")
    return Path(chosen).absolute() if chosen else cache_folder().absolute() / "decoded"


def made_folder() -> Path:
    folder = data_cache_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def open_own(path: Path, flags: int = os.O_RDONLY) -> int:
    """Opens a file of this user's, and no link. A new one is for this user alone."""
    flags |= getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
    descriptor = os.open(path, flags, 0o600)
    if sys.platform != "win32" and os.fstat(descriptor).st_uid != os.geteuid():
        os.close(descriptor)
        raise PermissionError(f"{path} is another user's.")
    return descriptor


def try_lock(descriptor: int, is_shared: bool = False) -> bool:
    """Locks a file until it is closed, unless another process has.

    Windows needs none, as it deletes no open file. Nor does a disk without locks stop anything.
    """
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def delete_unused(path: Path) -> bool:
    """Deletes a file unless it is in use, and says whether it is gone."""
    with suppress(OSError):
        if _is_unused(path):
            path.unlink()
    return not os.path.lexists(path)


def _is_unused(path: Path) -> bool:
    try:
        descriptor = open_own(path)
    except OSError:
        return False
    try:
        return try_lock(descriptor)
    finally:
        os.close(descriptor)


def size_limit(folder: Path) -> int:
    """The most bytes to keep."""
    if not (chosen := os.environ.get("GRADLOOM_DATA_CACHE_GB")):
        room = shutil.disk_usage(folder).free + sum(_sizes(folder).values())
        return min(_USUAL_LIMIT, int(room * _SHARE_OF_DISK))
    with suppress(ValueError):
        if 0 <= float(chosen) < math.inf:
            return int(float(chosen) * 10**9)
    raise DataError(
        f"GRADLOOM_DATA_CACHE_GB is {chosen!r:.40}, but must be a number of gigabytes, such as 20."
    )


def free_space(folder: Path) -> int:
    """What the cache may still take of the disk."""
    return shutil.disk_usage(folder).free - _LEFT_FREE


class _Index(NamedTuple):
    used: int
    path: Path
    size: int
    files: set[str]


def make_room(folder: Path, needed: int = 0) -> None:
    """Deletes what killed processes left, and then the least recently used entries.

    It stops once `needed` more bytes fit both the limit and the disk.
    """
    sizes, indexes = _sizes(folder), _indexes(folder)
    uses = Counter(name for index in indexes for name in index.files)
    for path in list(folder.glob(f"{PREFIX}*")):
        is_stray = path.suffix == LOCK_SUFFIX or (path.name in sizes and not uses[path.name])
        if is_stray and delete_unused(path):
            sizes.pop(path.name, None)
    limit, free = size_limit(folder), free_space(folder)
    held = sum(sizes.values()) + sum(index.size for index in indexes)
    if needed > free + held:  # emptying the cache would not help
        return
    excess = max(held + needed * (needed <= limit) - limit, needed - free)
    for place, index in enumerate(sorted(indexes)):
        is_due = excess > 0 or len(indexes) - place > _MOST_ENTRIES
        is_whole = index.files <= sizes.keys()
        if is_whole and not (is_due and all(_is_unused(folder / n) for n in index.files)):
            continue
        if delete_unused(index.path):
            excess -= index.size
        uses.subtract(index.files)
        for name in index.files & sizes.keys():
            if not uses[name] and delete_unused(folder / name):
                excess -= sizes.pop(name)


def _sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for path in folder.glob(f"{PREFIX}*{ARRAY_SUFFIX}"):
        with suppress(OSError):  # another process has just deleted it
            sizes[path.name] = path.stat().st_size
    return sizes


def _indexes(folder: Path) -> list[_Index]:
    """An index file's first line lists its array files. A damaged one is deleted."""
    indexes = []
    for path in folder.glob(f"{PREFIX}*{INDEX_SUFFIX}"):
        try:
            with os.fdopen(open_own(path), "rb") as stream:
                files = set(json.loads(stream.readline()))
                status = os.fstat(stream.fileno())
                indexes.append(_Index(status.st_mtime_ns, path, status.st_size, files))
        except (OSError, ValueError, TypeError):
            delete_unused(path)
    return indexes
