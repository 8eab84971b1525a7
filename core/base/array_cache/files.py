"""The files that hold large arrays. The system can drop their pages, so they cost no memory."""

import errno
import math
import mmap
import os
import secrets
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gradloom.core.base.array_cache import folder as folders
from gradloom.core.base.dtypes import Array
from gradloom.core.base.limits import require_memory
from gradloom.core.base.mapped import MappedFile

LEAST_BYTES_ON_DISK = 32 * 1024**2


class WritableMap(mmap.mmap):
    """A file of the cache that is mapped for writing. It is locked while an array uses it."""

    path: Path
    removal: "weakref.finalize[Any, Any]"
    """Deletes the file, unless an entry has kept it."""


def new_array(
    shape: tuple[int, ...],
    dtype: DTypeLike,
    subject: str = "Holding it",
    advice: Callable[[], str] = str,
) -> Array:
    """An array to fill: in a file of the cache if it is large and the disk allows, else in memory.

    The file goes with the array's last view, unless `cached` keeps it.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < max(LEAST_BYTES_ON_DISK, 1):
        return np.empty(shape, dtype)
    try:
        return np.ndarray(shape, dtype, new_file(size))
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
    require_memory(
        size,
        subject,
        lambda: (
            f"Nor can the data cache in '{folders.data_cache_folder()}' take it: {cause}. Make "
            f"room, or set GRADLOOM_DATA_CACHE_DIR to another folder. {advice()}"
        ),
    )
    return np.empty(shape, dtype)


def can_keep(size: int) -> bool:
    """Whether the cache can take so many bytes, and keep them for later runs."""
    try:
        folder = folders.made_folder()
        if size > folders.size_limit(folder) or not os.access(folder, os.W_OK):
            return False
        folders.make_room(folder, size)
        return size <= folders.free_space(folder)
    except OSError:
        return False


def new_file(size: int) -> WritableMap:
    folder = folders.made_folder()
    folders.make_room(folder, size)
    if size > folders.free_space(folder):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    path = folder / f"{folders.PREFIX}{secrets.token_hex(12)}{folders.ARRAY_SUFFIX}"
    descriptor = folders.open_own(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    try:
        try:
            folders.try_lock(descriptor, is_shared=True)
            # A disk that fills up under a mapped file kills the process, so take the room now.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(descriptor, 0, size)
            else:
                os.ftruncate(descriptor, size)
            file = WritableMap(descriptor, size)
        finally:
            os.close(descriptor)
    except BaseException:
        folders.delete_unused(path)
        raise
    file.path = path
    file.removal = weakref.finalize(file, _remove, path, os.getpid())
    return file


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        with suppress(OSError):  # on Windows, where the next `make_room` does it
            path.unlink()


def open_file(path: Path) -> MappedFile:
    """A file of the cache, for reading. It is locked while an array uses it."""
    descriptor = folders.open_own(path)
    folders.try_lock(descriptor, is_shared=True)
    return MappedFile(descriptor, path)


def place_in_cache(array: Array) -> tuple[WritableMap | MappedFile, int] | None:
    """The cache's file that an array lies in, and where it starts."""
    file = _owner(array)
    if not isinstance(file, WritableMap | MappedFile) or not array.size:
        return None
    if file.path is None or file.path.parent != folders.data_cache_folder():
        return None
    return file, array.ctypes.data - bytes_of(file).ctypes.data


def adjoined(pieces: Sequence[Array]) -> Array | None:
    """The pieces' rows as one view, if they follow each other in a file of the cache."""
    first = pieces[0]
    if (place := place_in_cache(first)) is None:
        return None
    rows = 0
    for piece in pieces:
        is_alike = (piece.dtype, piece.strides) == (first.dtype, first.strides)
        expected = place[0], place[1] + rows * first.strides[0]
        if not is_alike or piece.shape[1:] != first.shape[1:] or place_in_cache(piece) != expected:
            return None
        rows += len(piece)
    shape = rows, *first.shape[1:]
    return np.ndarray(shape, first.dtype, bytes_of(place[0]), place[1], first.strides)


def bytes_of(file: WritableMap | MappedFile) -> Array:
    return (
        np.ndarray(len(file), np.uint8, file) if isinstance(file, WritableMap) else np.asarray(file)
    )


def release_pages(array: Array) -> None:
    """Hands what has been written to a new array over to the system, if it lies in a file."""
    if isinstance(file := _owner(array), WritableMap) and hasattr(mmap, "MADV_DONTNEED"):
        file.madvise(mmap.MADV_DONTNEED)


def is_on_disk(array: Array) -> bool:
    """Whether it is a view of a file, such as one of the cache's or a user's `numpy.memmap`."""
    return isinstance(_owner(array), mmap.mmap | MappedFile)


def _owner(array: object) -> object:
    while isinstance(array, np.ndarray):
        array = array.base
    return array
