"""The CPU engine, whose tensors are NumPy arrays of bytes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gradloom.core.base import limits
from gradloom.core.base.dtypes import HALVES, Array, numpy_dtype, working_dtype
from gradloom.core.base.errors import RunError
from gradloom.core.engine.base import Engine, Placement, Reader, Writer, as_bytes
from gradloom.core.engine.cpu.bytecode import Bytecode
from gradloom.core.engine.cpu.calls import HostMemory
from gradloom.core.engine.cpu.memory_pool import POOL
from gradloom.core.engine.cpu.uploads import upload_transposed
from gradloom.core.engine.plan import Plan
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.types import TensorType

# An arena has room for a slightly larger plan, such as that of a watched step.
_MAX_ARENA_SLACK = 1 << 24


class CpuEngine(Engine[HostMemory]):
    device = "cpu"
    _is_retired = False

    def retire(self) -> None:
        self._is_retired = True

    def fetch(self, memory: HostMemory, start: int, shape: tuple[int, ...], dtype: str) -> Array:
        if dtype in HALVES or 0 in shape:
            return super().fetch(memory, start, shape, dtype)
        held: Array = np.ndarray(shape, numpy_dtype(dtype), memory.data, start)
        return held if self._is_retired else held.copy()

    def reader(self, memory: HostMemory, start: int, shape: tuple[int, ...], dtype: str) -> Reader:
        if dtype in HALVES or 0 in shape:
            return super().reader(memory, start, shape, dtype)
        return np.ndarray(shape, numpy_dtype(dtype), memory.data, start).copy

    def writer(self, memory: HostMemory, tensor: TensorType) -> Writer:
        held: Array = np.ndarray(tensor.lengths, working_dtype(tensor.dtype), memory.data)
        return partial(held.__setitem__, ...)

    def share(self, variable: Variable, array: Array) -> None:
        if array.shape != variable.type.shape:
            raise AssertionError(f"{array.shape} does not fit {variable}.")
        data = array if variable.order is None else array.transpose(variable.order)
        dtype = numpy_dtype(working_dtype(variable.type.dtype))
        if data.dtype == dtype and data.flags.c_contiguous and data.flags.aligned:
            self._variables[variable] = HostMemory(as_bytes(data))
        else:
            self._variables.pop(variable, None)  # which may be an array that was shared before
            self.write(variable, array)

    def free_memory(self) -> int:
        return limits.free_memory()

    def _require(self, nbytes: int, subject: str, detail: Callable[[], str]) -> None:
        try:
            super()._require(nbytes, subject, detail)
        except RunError:
            POOL.clear()
            super()._require(nbytes, subject, detail)

    def allocate(self, nbytes: int) -> HostMemory:
        return HostMemory(POOL.take(nbytes, nbytes + nbytes // 4, zeroed=True)[:nbytes])

    def allocate_unzeroed(self, nbytes: int) -> HostMemory:
        return HostMemory(POOL.take(nbytes, nbytes + nbytes // 4, zeroed=False)[:nbytes])

    def allocate_arena(self, nbytes: int) -> tuple[int, HostMemory]:
        data = POOL.take(nbytes, 2 * nbytes, zeroed=False, slack=min(nbytes // 8, _MAX_ARENA_SLACK))
        return len(data), HostMemory(data)

    def upload(self, memory: HostMemory, data: Array) -> None:
        memory.data[: data.size] = data

    def upload_array(self, memory: HostMemory, array: Array) -> None:
        if array.flags.c_contiguous or not upload_transposed(memory, array):
            np.ndarray(array.shape, array.dtype, memory.data)[...] = array

    def download(self, memory: HostMemory, start: int, into: Array) -> None:
        into[:] = memory.data[start : start + into.size]

    def link(self, plan: Plan, placement: Placement[HostMemory]) -> Callable[[int], None]:
        return Bytecode(plan.instructions, placement).run
