"""What the rows of an instruction table are made with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.compiler import Kernel, loaded_address
from gradloom.core.engine.cpu.pointers import WORD_BYTES
from gradloom.core.engine.plan.views import Axes, View

# Handing work to another core, and fetching its results, takes a microsecond or two.
_LEAST_NANOSECONDS_A_THREAD = 2000
_ASIDE_WORDS = 2048


class HostBlock:
    """Bytes in this process, and their address."""

    __slots__ = ("__weakref__", "address", "data")

    def __init__(self, data: Array) -> None:
        self.data = data
        self.address: int = data.ctypes.data


class Row(NamedTuple):
    kernel: Kernel
    fields: tuple[int, ...]
    units: int = 1
    nanoseconds: float = 0
    """A guess at the time that all of its units take."""


class Encoder:
    """Rows point into its side tables, so it must live as long as they do."""

    def __init__(self, placement: Placement[HostBlock], threads: int) -> None:
        self._placement, self._threads = placement, threads
        self.faults = placement.faults.address
        self.missing: dict[Kernel, None] = {}
        """Kernels that are not loaded yet. The rows are void until there are none."""
        self._offsets: dict[tuple[Axes, int], HostBlock] = {}
        self._pages = [HostBlock(np.empty(_ASIDE_WORDS, np.int64))]
        self._used = 0

    def threads_for(self, nanoseconds: float) -> int:
        return max(min(self._threads, int(nanoseconds / _LEAST_NANOSECONDS_A_THREAD)), 1)

    def address(self, view: View | None) -> int:
        if view is None:
            return 0
        return self._placement.block_of(view.buffer).address + view.byte_offset

    def entry(self, kernel: Kernel) -> int:
        """Its address; or 0, and it is noted as missing."""
        if not (address := loaded_address(kernel)):
            self.missing[kernel] = None
        return address

    def aside(self, *records: Sequence[int]) -> int:
        """Stores these few words one after another in a side table, and gives their address."""
        words = [word for record in records for word in record]
        if self._used + len(words) > _ASIDE_WORDS:
            self._pages.append(HostBlock(np.empty(_ASIDE_WORDS, np.int64)))
            self._used = 0
        page, start = self._pages[-1], self._used
        self._used += len(words)
        page.data[start : self._used] = words
        return page.address + WORD_BYTES * start

    def offsets(self, axes: Axes, itemsize: int) -> int:
        """The address of a table of them, in bytes."""
        if (axes, itemsize) not in self._offsets:
            self._offsets[axes, itemsize] = HostBlock(axes.offsets() * itemsize)
        return self._offsets[axes, itemsize].address
