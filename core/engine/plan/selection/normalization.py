"""Instruction selection for BatchNorm, which goes over its input twice each way."""

import numpy as np

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.normalization import (
    BatchStatistics,
    Moments,
    Normalize,
    NormalizeGradient,
    NormalizeSums,
)
from gradloom.core.engine.plan.selection.dispatch import Selected, result_buffer, select
from gradloom.core.engine.plan.selection.splits import split_count, sum_of_splits
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.batch_norm import BatchNorm, BatchNormGradient
from gradloom.core.ir.program import Op

_MIN_SPLIT_ROWS = 32


@select.register
def _(primitive: BatchNorm, e: Emitter, op: Op, x: View, *vectors: View) -> Selected:
    rows = _input_rows(e, op, x)
    moments, statistics = _partial(e, rows, 3), result_buffer(e, op.results[-1])
    updated, out = e.temporary((2, x.shape[1]), x.dtype), e.temporary(rows.shape, x.dtype)
    weight, bias, mean, variance = map(e.dense, vectors)
    with np.errstate(over="ignore"):
        settings = e.constant(np.array([primitive.momentum, primitive.eps]), x.dtype)
    e.emit(Moments(moments, rows))
    e.emit(
        BatchStatistics(
            statistics, updated, moments, weight, bias, mean, variance, settings, rows.shape[0]
        )
    )
    e.emit(Normalize(out, rows, statistics, e.origin))
    return _shaped_like(e, out, x), *_both_rows(e, updated), statistics


@select.register
def _(
    primitive: BatchNormGradient, e: Emitter, op: Op, upstream: View, x: View, statistics: View
) -> Selected:
    upstream = _as_rows(e, upstream)
    rows = e.reusable.get((BatchNorm, op.operands[2])) or _as_rows(e, x)
    partial, out = _partial(e, rows, 2), e.temporary(rows.shape, x.dtype)
    e.emit(NormalizeSums(partial, upstream, rows, statistics))
    sums = sum_of_splits(e, partial)
    if op.result in e.used:
        e.emit(NormalizeGradient(out, upstream, rows, statistics, sums))
    return _shaped_like(e, out, x), *_both_rows(e, sums)


def _input_rows(e: Emitter, op: Op, x: View) -> View:
    """x as rows. If that takes a copy, the gradient finds it by the statistics."""
    rows = e.reusable[BatchNorm, op.results[-1]] = _as_rows(e, x)
    return rows


def _channels_last(x: View) -> tuple[int, ...]:
    return 0, *range(2, x.rank), 1


def _as_rows(e: Emitter, x: View) -> View:
    return e.dense(x.transposed(_channels_last(x)), (x.size // x.shape[1], x.shape[1]))


def _shaped_like(e: Emitter, rows: View, x: View) -> View:
    order = _channels_last(x)
    return e.dense(rows, [x.shape[axis] for axis in order]).untransposed(order)


def _partial(e: Emitter, rows: View, sums: int) -> View:
    count, channels = rows.shape
    splits = split_count(e, count // _MIN_SPLIT_ROWS, rows.size)
    return e.temporary((splits, sums, channels), rows.dtype)


def _both_rows(e: Emitter, pair: View) -> list[View]:
    return [e.dense(pair.sliced(0, row, 1), pair.shape[1:]) for row in (0, 1)]
