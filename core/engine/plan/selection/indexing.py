"""Instruction selection for gathers and scatters."""

import math

import numpy as np

from gradloom.core.base.limits import require_memory
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.indexing import AddAt, Take
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.indexing import Gather, Iota, ScatterAdd, SetRow
from gradloom.core.ir.program import Op


@select.register
def _(primitive: Iota, e: Emitter, op: Op) -> View:
    subject = f"'{op.origin.name}'" if op.origin else "A list of positions"
    require_memory(3 * 8 * primitive.type.size, subject)  # three copies, of up to 8 bytes each
    return e.constant(np.arange(primitive.type.size), primitive.type.dtype)


@select.register
def _(primitive: Gather, e: Emitter, op: Op, source: View, indices: View) -> View:
    return take(e, source, indices, primitive.axis)


def _around(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def take(e: Emitter, source: View, indices: View, axis: int) -> View:
    outer, length, inner = _around(source.shape, axis)
    out = e.temporary(source.shape[:axis] + indices.shape + source.shape[axis + 1 :], source.dtype)
    e.emit(
        Take(
            e.dense(out, (outer, indices.size, inner)),
            e.dense(source, (outer, length, inner)),
            e.indices(indices),
            e.fault(FaultKind.INDEX, length),
        )
    )
    return out


@select.register
def _(primitive: ScatterAdd, e: Emitter, op: Op, values: View, indices: View) -> View:
    out = e.copy_of(e.zeros(op.result.type.lengths, values.dtype))
    outer, length, inner = _around(out.shape, primitive.axis)
    source = e.dense(values, (outer, indices.size, inner))
    e.emit(AddAt(e.dense(out, (outer, length, inner)), source, e.indices(indices)))
    return out


@select.register
def _(primitive: SetRow, e: Emitter, op: Op, source: View, row: View, index: View) -> View:
    out = e.copy_of(source)
    e.put_row(out, index, row)
    return out
