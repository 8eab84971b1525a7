"""Puts filters into the order that the engine keeps, several times as fast as NumPy does."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.bytecode import Bytecode
from gradloom.core.engine.cpu.calls import HostMemory
from gradloom.core.engine.plan.faults import empty_fault_table
from gradloom.core.engine.plan.instructions.elementwise import Copy
from gradloom.core.engine.plan.views import Buffer, View, merge_axes

_MIN_SIZE = 1 << 16
"""NumPy copies less than this sooner than the kernel's call is assembled."""


def upload_transposed(memory: HostMemory, array: Array) -> bool:
    """Copies a large transpose of a row-major array, and says whether it was one."""
    if array.size < _MIN_SIZE or not array.flags.aligned:
        return False
    order = np.argsort(array.strides)[::-1].tolist()
    if not (stored := array.transpose(order)).flags.c_contiguous:
        return False
    dtype = array.dtype.name
    out = View.dense(Buffer(dtype, array.size), array.shape)
    source = View.dense(Buffer(dtype, array.size, constant=stored), stored.shape)
    faults = HostMemory(empty_fault_table([]))
    placement = Placement(memory, HostMemory(stored), faults, lambda _: memory)
    Bytecode([Copy(*merge_axes([out, source.untransposed(order)]))], placement).run(1)
    return True
