"""The engine over host memory."""

from collections.abc import Callable

import numpy as np

from gradloom.core import limits
from gradloom.core.dtypes import Array, numpy_dtype, working_dtype
from gradloom.core.engine.base import Engine, Placement
from gradloom.core.engine.cpu.rows import HostBlock
from gradloom.core.engine.cpu.table import Table
from gradloom.core.engine.plan import Plan
from gradloom.core.engine.plan.memory import ALIGNMENT
from gradloom.core.ir.primitives.storage import Variable


class CpuEngine(Engine[HostBlock]):
    device = "cpu"

    def share(self, variable: Variable, array: Array) -> None:
        data = np.require(array, numpy_dtype(working_dtype(variable.type.dtype)), ["C", "ALIGNED"])
        if data.shape != variable.type.shape:
            raise AssertionError(f"{data.shape} does not fit {variable}.")
        self._variables[variable] = HostBlock(data.reshape(-1).view(np.uint8))

    def free_memory(self) -> int:
        return limits.free_memory()

    def allocate(self, nbytes: int) -> HostBlock:
        room = np.zeros(nbytes + ALIGNMENT, np.uint8)
        start = -room.ctypes.data % ALIGNMENT
        return HostBlock(room[start : start + nbytes])

    def upload(self, block: HostBlock, data: Array) -> None:
        block.data[: data.size] = data

    def download(self, block: HostBlock, start: int, into: Array) -> None:
        into[:] = block.data[start : start + into.size]

    def link(self, plan: Plan, placement: Placement[HostBlock]) -> Callable[[int], None]:
        return Table(plan.instructions, placement).walk
