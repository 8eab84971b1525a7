"""What every kernel call needs: addresses, side tables and rough costs."""

from collections.abc import Sequence
from functools import lru_cache, singledispatch
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.compiler import Kernel, loaded_address
from gradloom.core.engine.cpu.jit.intrinsics import NULL, WORD_BYTES, Address
from gradloom.core.engine.cpu.jit.machine_code import MachineCode
from gradloom.core.engine.cpu.memory_pool import address_of
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.epilogue import Epilogue
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.engine.plan.views import Axes, Buffer, View

# Rough nanoseconds an element, which only decide whether a call is worth several threads.
CHEAP_COST, HIGH_COST, MULTIPLY_ADD_COST = 0.15, 0.6, 0.02

_CHEAP = frozenset({"add", "subtract", "multiply", "negate", "relu", "relu_gradient", "select"})

# Handing work to another core, and fetching its results, takes a microsecond or two.
_MIN_NANOSECONDS_PER_THREAD = 2000

_PAGE_WORDS = 2048
_MAX_SHARED_OFFSETS = 1024


class HostMemory:
    """Bytes in this process, and their address."""

    __slots__ = ("__weakref__", "address", "data")

    def __init__(self, data: Array) -> None:
        self.data = data
        self.address = Address(address_of(data))


class KernelCall(NamedTuple):
    kernel: Kernel | MachineCode
    arguments: tuple[int, ...]
    units: int = 1
    nanoseconds: float = 0
    """An estimate of the time that all of its units take."""


class Linker:
    """Resolves views, kernels and side tables to addresses.

    It owns the side tables and code that calls point into, so it must live as long as they do.
    """

    def __init__(self, placement: Placement[HostMemory], threads: int) -> None:
        self._placement, self._threads = placement, threads
        self.faults = placement.faults.address
        self.missing: dict[Kernel, None] = {}
        """Kernels that are not loaded yet. The calls are void until there are none."""
        self._kernels: dict[Kernel, Address] = {}
        self._starts: dict[Buffer, Address] = {}
        self._offsets: dict[tuple[Axes, int], HostMemory] = {}
        self._pages = [HostMemory(np.empty(_PAGE_WORDS, np.int64))]
        self._used = 0
        self._machine_code: set[MachineCode] = set()

    def threads_for(self, nanoseconds: float) -> int:
        return max(min(self._threads, int(nanoseconds / _MIN_NANOSECONDS_PER_THREAD)), 1)

    def address(self, view: View | None) -> Address:
        if view is None:
            return NULL
        buffer = view.buffer
        if (start := self._starts.get(buffer)) is None:
            start = self._starts[buffer] = self._placement.memory_of(buffer).address + buffer.start
        return start + view.offset * buffer.itemsize if view.offset else start

    def kernel(self, kernel: Kernel | MachineCode) -> Address:
        """Its entry point; or NULL, and it is noted as missing."""
        if isinstance(kernel, MachineCode):
            self._machine_code.add(kernel)
            return Address(kernel.address)
        if not (address := self._kernels.get(kernel, NULL)):
            address = self._kernels[kernel] = loaded_address(kernel)
            if not address:
                self.missing[kernel] = None
        return address

    def records(self, *records: Sequence[int]) -> Address:
        """Stores these few words one after another in a side table."""
        words = [word for record in records for word in record]
        if self._used + len(words) > _PAGE_WORDS:
            self._pages.append(HostMemory(np.empty(_PAGE_WORDS, np.int64)))
            self._used = 0
        page, start = self._pages[-1], self._used
        self._used += len(words)
        page.data[start : self._used] = words
        return page.address + WORD_BYTES * start

    def epilogue(self, epilogue: Epilogue) -> Address:
        """A record of EpilogueArgs."""
        stages = [self.address(s) if isinstance(s, View) else int(bool(s)) for s in epilogue]
        return self.records(stages)

    def offsets(self, axes: Axes, itemsize: int) -> Address:
        """A table of the offset of each entry of these axes, in bytes."""
        if (table := self._offsets.get((axes, itemsize))) is None:
            table_of = _shared_offsets if axes.size <= _MAX_SHARED_OFFSETS else _offsets
            table = self._offsets[axes, itemsize] = table_of(axes, itemsize)
        return table.address


def _offsets(axes: Axes, itemsize: int) -> HostMemory:
    return HostMemory(axes.offsets() * itemsize)


# After an edit, most tables are those of the plan before it.
_shared_offsets = lru_cache(512)(_offsets)


@singledispatch
def call_for(instruction: Instruction | list[Update], linker: Linker) -> KernelCall:
    raise NotImplementedError(f"{type(instruction).__name__} has no CPU kernel.")


def formula_cost(formula: str) -> float:
    return CHEAP_COST if formula in _CHEAP else HIGH_COST
