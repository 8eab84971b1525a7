"""Instruction selection for gathers and scatters."""

import math

import numpy as np

from gradloom.core.base.limits import require_memory
from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.indexing import (
    RUN_CHUNK,
    SORT_DIGITS,
    SortIndices,
    SumRuns,
    Take,
    TakeSum,
)
from gradloom.core.engine.plan.instructions.optimizers import UpdateRows
from gradloom.core.engine.plan.selection.dispatch import Selected, result_buffer, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.pooled_lookups import GatherSum
from gradloom.core.ir.primitives.indexing import Gather, Iota, ScatterAdd, SetRow
from gradloom.core.ir.program import Op
from gradloom.core.ir.row_gradients import RowOptimizerStep, RowSums

_MAX_SORTING_BLOCKS = 256
"""Each of a GPU's blocks reads the counts of all the others."""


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
def _(primitive: GatherSum, e: Emitter, op: Op, table: View, indices: View) -> View:
    out, (_, length, width) = result_buffer(e, op.result), _around(table.shape, 0)
    bags = e.dense(e.indices(indices), (out.size // width, indices.shape[-1]))
    rows, fault = e.dense(table, (length, width)), e.fault(FaultKind.INDEX, length)
    e.emit(TakeSum(e.dense(out, (bags.shape[0], width)), rows, bags, fault))
    return out


@select.register
def _(primitive: ScatterAdd, e: Emitter, op: Op, values: View, indices: View) -> View:
    out = e.copy_of(e.zeros(op.result.type.lengths, values.dtype))
    if values.size and out.size:
        outer, length, inner = _around(out.shape, primitive.axis)
        _sum_runs(e, e.dense(out, (outer, length, inner)), values, indices, length, False)
    return out


@select.register
def _(primitive: RowSums, e: Emitter, op: Op, values: View, indices: View) -> Selected:
    sums, length = result_buffer(e, op.result), primitive.table.lengths[0]
    keys = _sum_runs(e, e.dense(sums, _around(sums.shape, 0)), values, indices, length, True)
    return sums, keys


def _sum_runs(
    e: Emitter, out: View, values: View, indices: View, length: int, is_compact: bool
) -> View:
    """Adds up the values of equal indices, and gives the sorted indices."""
    order, keys = (e.temporary([indices.size], "int64") for _ in range(2))
    (outer, _, inner), counts, spare, chunk_sums = out.shape, None, None, None
    if e.tuning.many_threads:
        blocks = min(math.ceil(indices.size / SORT_DIGITS), _MAX_SORTING_BLOCKS)
        counts, spare = (e.temporary(s, "int64") for s in ([blocks, SORT_DIGITS], order.shape))
        chunk_sums = e.temporary((outer, indices.size // RUN_CHUNK, inner), out.dtype)
    e.emit(SortIndices(order, keys, e.indices(indices), length, counts, spare))
    # The gradient of a mean over tokens is a broadcast, which needs no copy.
    source = e.reshape(values, (outer, *indices.shape, inner))
    source = source if inner == 1 or source.strides[-1] == 1 else e.dense(source)
    e.emit(SumRuns(out, source, order, keys, length, is_compact, chunk_sums))
    return keys


@select.register
def _(
    primitive: RowOptimizerStep, e: Emitter, op: Op, sums: View, keys: View, row: View
) -> Selected:
    gradient, weight, *moments = (
        e.dense(view, _around(view.shape, 0)[1:])
        for view in (sums, *map(e.variable, (primitive.weight, *primitive.moments)))
    )
    fault = e.fault(FaultKind.NON_FINITE)
    e.emit(UpdateRows(primitive.rule, weight, gradient, tuple(moments), e.dense(row), fault, keys))
    return ()


@select.register
def _(primitive: SetRow, e: Emitter, op: Op, source: View, row: View, index: View) -> View:
    out = e.copy_of(source)
    e.put_row(out, index, row)
    return out
