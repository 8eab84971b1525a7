"""Large tensors, held as read-only arrays over a file that is mapped into memory.

Such an array is an ordinary `ndarray`. It costs no memory until it is read, and every process that
maps the file shares its pages. Its views, such as a transpose or a slice, are mapped too.
"""

import mmap
import os
import secrets
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

import numpy as np

from gradloom.core.base.cache import cache_folder
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError

LARGE_BYTES = 16 * 1024**2
"""Tensors that take more than this in all are kept in a file, and not copied about."""
ALIGNMENT = 64
"""The CPU engine reads a tensor in place if it starts on a cache line."""
CUT_SHORT = "Another program has cut short the file that holds the weights. Open the graph again."
_REWRITTEN = "Another program has rewritten the file that holds the weights. Open the graph again."

_SAMPLES, _SAMPLE_BYTES = 16, 64
_BLOCK_BYTES = 1 << 22
_MAPPED_TOGETHER = 1 << 21
"""Reading one page may bring in so much around it."""


class Region(NamedTuple):
    """Where an array's elements lie in a file."""

    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    """None for row-major order."""


class MappedFile:
    """An open file, mapped read-only for as long as any array over it lives.

    It outlives its name: the file may be renamed or deleted meanwhile.
    """

    def __init__(self, descriptor: int, path: Path | None = None, token: str = "") -> None:
        """It takes over the descriptor. The file must not be empty."""
        try:
            memory = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        except BaseException:
            os.close(descriptor)
            raise
        self.descriptor, self.path, self.size = descriptor, path, len(memory)
        self.token = token or secrets.token_hex(8)
        """Names this mapping in every process that it is handed to."""
        self.address: int = np.frombuffer(memory, np.uint8).ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.size,),
            "data": (self.address, True),
        }
        self._memory = memory
        self._changed, self._first_sample = os.fstat(descriptor).st_ctime_ns, self._sample()
        self._arrays: weakref.WeakValueDictionary[Region, Array] = weakref.WeakValueDictionary()
        weakref.finalize(self, _closing_queue().put, (memory, descriptor)).atexit = False

    @classmethod
    def open(cls, path: Path) -> "MappedFile":
        return cls(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), path.absolute())

    def _sample(self) -> list[bytes]:
        """Bytes from all over the file. Its times also change when it is only renamed."""
        if self.path is None or not hasattr(os, "pread"):  # nothing can be copied over it then
            return []
        starts = (self.size * place // _SAMPLES for place in range(1, _SAMPLES))
        return [os.pread(self.descriptor, min(_SAMPLE_BYTES, self.size - n), n) for n in starts]

    def require_intact(self) -> None:
        status = os.fstat(self.descriptor)
        if status.st_size < self.size:
            raise FileError(CUT_SHORT)
        if status.st_ctime_ns != self._changed and self._sample() != self._first_sample:
            raise FileError(_REWRITTEN)

    def release(self, start: int, end: int) -> None:
        """Take the pages between these offsets out of this process, until they are read again."""
        if hasattr(mmap, "MADV_DONTNEED"):
            start -= start % _MAPPED_TOGETHER
            end = min(end + -end % _MAPPED_TOGETHER, self.size)
            self._memory.madvise(mmap.MADV_DONTNEED, start, end - start)

    def array(self, region: Region) -> Array:
        """The array over a region. It is the same object each time, while anyone holds it."""
        if (array := self._arrays.get(region)) is None:
            offset, dtype, shape, strides = region
            array = np.ndarray(shape, dtype, np.asarray(self), offset, strides)
            self._arrays[region] = array
        return array


def location_of(array: Array) -> tuple[MappedFile, Region] | None:
    """The file and region that an array lies in; None if it is in ordinary memory."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, MappedFile) or not array.size:
        return None
    strides = None if array.flags.c_contiguous else array.strides
    return owner, Region(array.ctypes.data - owner.address, array.dtype, array.shape, strides)


def is_mapped(array: Array) -> bool:
    return location_of(array) is not None


def release_pages(array: Array) -> None:
    """Stop holding a mapped array in memory, now that it has been copied or checked."""
    if (location := location_of(array)) is not None:
        file = location[0]
        low, high = np.lib.array_utils.byte_bounds(array)
        file.release(low - file.address, high - file.address)


def is_transpose(array: Array) -> bool:
    """Whether it is the transpose of an array in row-major order, and not in that order itself."""
    return array.flags.f_contiguous and not array.flags.c_contiguous


def require_intact(arrays: Iterable[Array]) -> None:
    """Refuse arrays whose file has been cut short, which would crash a read, or copied over."""
    for file in {location[0] for location in filter(None, map(location_of, arrays))}:
        file.require_intact()


def mapped_copies(arrays: Sequence[Array]) -> list[Array]:
    """Copies of the arrays in one temporary file, which can raise OSError.

    The file has no name, so the system removes it with its last user, even one that is killed.
    """
    regions = []
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as stream:
        for array in arrays:
            stream.write(bytes(ALIGNMENT - stream.tell() % ALIGNMENT))
            # A transpose keeps its order in memory, which is quicker than rearranging it.
            strides = array.strides if is_transpose(array) else None
            regions.append(Region(stream.tell(), array.dtype, array.shape, strides))
            write_elements(stream, array.T if strides else array)
        stream.flush()
        file = MappedFile(os.dup(stream.fileno()))
    return [file.array(region) for region in regions]


def byte_blocks(array: Array) -> Iterator[Array]:
    """An array's bytes in row-major order, a few MB at a time, so that it is never copied whole.

    Arrays of one shape and dtype are cut at the same places.
    """
    if array.nbytes <= _BLOCK_BYTES:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    elif len(array) == 1:
        yield from byte_blocks(array[0])
    else:
        rows = max(1, _BLOCK_BYTES * len(array) // array.nbytes)
        for start in range(0, len(array), rows):
            yield from byte_blocks(array[start : start + rows])


def write_elements(stream: IO[bytes], array: Array) -> None:
    for block in byte_blocks(array):
        stream.write(block.data)
        release_pages(block)


@cache
def _closing_queue() -> SimpleQueue[tuple[mmap.mmap, int]]:
    """Files for a thread to close. Freeing a deleted one is slow enough to stall a window."""
    queue: SimpleQueue[tuple[mmap.mmap, int]] = SimpleQueue()

    def close_each() -> None:
        while True:
            memory, descriptor = queue.get()
            memory.close()
            os.close(descriptor)

    threading.Thread(target=close_each, name="unmapping", daemon=True).start()
    return queue
