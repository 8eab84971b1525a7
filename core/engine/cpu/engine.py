"""The CPU engine, whose tensors are NumPy arrays of bytes."""

import weakref
from collections import deque
from collections.abc import Callable

import numpy as np

from gradloom.core.base import limits
from gradloom.core.base.dtypes import HALVES, Array, numpy_dtype, working_dtype
from gradloom.core.engine.base import Engine, Placement, as_bytes
from gradloom.core.engine.cpu.bytecode import Bytecode
from gradloom.core.engine.cpu.calls import HostMemory
from gradloom.core.engine.cpu.uploads import upload_transposed
from gradloom.core.engine.plan import Plan
from gradloom.core.engine.plan.memory import ALIGNMENT
from gradloom.core.ir.primitives.storage import Variable

_MIN_ARENA_KEPT, _MAX_ARENA_KEPT = 1 << 20, 1 << 27
_spare_arena: deque[Array] = deque(maxlen=1)


class CpuEngine(Engine[HostMemory]):
    device = "cpu"
    _is_retired = False

    def retire(self) -> None:
        self._is_retired = True

    def fetch(self, memory: HostMemory, start: int, shape: tuple[int, ...], dtype: str) -> Array:
        if not self._is_retired or dtype in HALVES:
            return super().fetch(memory, start, shape, dtype)
        return np.ndarray(shape, numpy_dtype(dtype), memory.data, start)

    def share(self, variable: Variable, array: Array) -> None:
        data = np.require(array, numpy_dtype(working_dtype(variable.type.dtype)), ["C", "ALIGNED"])
        if data.shape != variable.type.shape:
            raise AssertionError(f"{data.shape} does not fit {variable}.")
        self._variables[variable] = HostMemory(as_bytes(data))

    def free_memory(self) -> int:
        return limits.free_memory()

    def allocate(self, nbytes: int) -> HostMemory:
        data = np.zeros(nbytes + ALIGNMENT, np.uint8)
        start = -data.ctypes.data % ALIGNMENT
        return HostMemory(data[start : start + nbytes])

    def allocate_arena(self, nbytes: int) -> tuple[int, HostMemory]:
        """Reuses the last engine's arena if it fits, since fresh pages are slow to touch."""
        try:
            data = _spare_arena.pop()
        except IndexError:
            data = np.empty(0, np.uint8)
        if not nbytes <= len(data) <= 2 * nbytes:
            del data  # before the new one is made
            data = self.allocate(nbytes + min(nbytes, _MAX_ARENA_KEPT) // 8).data
        memory = HostMemory(data)
        if _MIN_ARENA_KEPT <= len(data) <= _MAX_ARENA_KEPT:
            weakref.finalize(memory, _spare_arena.append, data).atexit = False
        return len(data), memory

    def upload(self, memory: HostMemory, data: Array) -> None:
        memory.data[: data.size] = data

    def upload_array(self, memory: HostMemory, array: Array) -> None:
        if array.flags.c_contiguous or not upload_transposed(memory, array):
            memory.data[: array.nbytes].view(array.dtype).reshape(array.shape)[...] = array

    def download(self, memory: HostMemory, start: int, into: Array) -> None:
        into[:] = memory.data[start : start + into.size]

    def link(self, plan: Plan, placement: Placement[HostMemory]) -> Callable[[int], None]:
        return Bytecode(plan.instructions, placement).run
