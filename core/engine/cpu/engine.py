"""The engine over host memory."""

import weakref
from collections import deque
from collections.abc import Callable

import numpy as np

from gradloom.core.base import limits
from gradloom.core.base.dtypes import Array, numpy_dtype, working_dtype
from gradloom.core.engine.base import Engine, Placement, as_bytes
from gradloom.core.engine.cpu.rows import HostBlock
from gradloom.core.engine.cpu.table import Table
from gradloom.core.engine.plan import Plan
from gradloom.core.engine.plan.memory import ALIGNMENT
from gradloom.core.ir.primitives.storage import Variable

_LEAST_ARENA_KEPT, _MOST_ARENA_KEPT = 1 << 20, 1 << 27
_spare_arena: deque[Array] = deque(maxlen=1)


class CpuEngine(Engine[HostBlock]):
    device = "cpu"

    def share(self, variable: Variable, array: Array) -> None:
        data = np.require(array, numpy_dtype(working_dtype(variable.type.dtype)), ["C", "ALIGNED"])
        if data.shape != variable.type.shape:
            raise AssertionError(f"{data.shape} does not fit {variable}.")
        self._variables[variable] = HostBlock(as_bytes(data))

    def free_memory(self) -> int:
        return limits.free_memory()

    def allocate(self, nbytes: int) -> HostBlock:
        room = np.zeros(nbytes + ALIGNMENT, np.uint8)
        start = -room.ctypes.data % ALIGNMENT
        return HostBlock(room[start : start + nbytes])

    def allocate_arena(self, nbytes: int) -> HostBlock:
        """Fresh pages are slow to touch, so the run after an edit takes over those of the last."""
        try:
            room = _spare_arena.pop()
        except IndexError:
            room = np.empty(0, np.uint8)
        if not nbytes <= len(room) <= 2 * nbytes:
            del room  # before the new one is made
            room = self.allocate(nbytes + min(nbytes, _MOST_ARENA_KEPT) // 8).data
        block = HostBlock(room[:nbytes])
        if _LEAST_ARENA_KEPT <= len(room) <= _MOST_ARENA_KEPT:
            weakref.finalize(block, _spare_arena.append, room).atexit = False
        return block

    def upload(self, block: HostBlock, data: Array) -> None:
        block.data[: data.size] = data

    def download(self, block: HostBlock, start: int, into: Array) -> None:
        into[:] = block.data[start : start + into.size]

    def link(self, plan: Plan, placement: Placement[HostBlock]) -> Callable[[int], None]:
        return Table(plan.instructions, placement).walk
