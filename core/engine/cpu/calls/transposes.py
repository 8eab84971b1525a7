"""Calls of the kernel for copies that transpose."""

import math

from gradloom.core.engine.cpu.calls.linker import HIGH_COST, KernelCall, Linker
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES
from gradloom.core.engine.cpu.kernels import transposes
from gradloom.core.engine.cpu.kernels.transposes import BLOCK_COLUMNS, BLOCK_ROWS
from gradloom.core.engine.plan.instructions.elementwise import Copy

# Less than this gains too little to be worth a kernel's compiling, or the empty lanes of a square.
_MIN_SIZE, _MIN_MATRIX_SIZE = 2048, 64


def transposing_call(copy: Copy, linker: Linker) -> KernelCall | None:
    """The call for a copy whose views are adjacent along different axes; otherwise None."""
    out, source = copy.out, copy.source
    if out.size < _MIN_SIZE or out.buffer.itemsize != FLOAT_BYTES or out.strides[-1] != 1:
        return None
    if source.strides[-1] in (0, 1) or 1 not in source.strides:
        return None
    axis = source.strides.index(1)
    order = [*(n for n in range(out.rank - 1) if n != axis), axis, out.rank - 1]
    out, source = out.transposed(order), source.transposed(order)
    *outer, rows, columns = out.shape
    if rows * columns < _MIN_MATRIX_SIZE:
        return None
    arguments = transposes.TransposeArgs(
        out=linker.address(out),
        source=linker.address(source),
        matrices=math.prod(outer),
        out_matrices=linker.offsets(out.axes(0, -2), FLOAT_BYTES),
        source_matrices=linker.offsets(source.axes(0, -2), FLOAT_BYTES),
        rows=rows,
        columns=columns,
        out_pitch=out.strides[-2] * FLOAT_BYTES,
        source_pitch=source.strides[-1] * FLOAT_BYTES,
    )
    units = arguments.matrices * math.ceil(rows / BLOCK_ROWS) * math.ceil(columns / BLOCK_COLUMNS)
    return KernelCall(Kernel(transposes.transposing_copy), arguments, units, out.size * HIGH_COST)
