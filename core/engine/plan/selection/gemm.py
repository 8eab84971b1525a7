"""Emits GEMMs, whose rows and depth may each span several axes of any strides."""

import math

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.instructions.reductions import Reduce
from gradloom.core.engine.plan.selection.dispatch import select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.program import Op

_MIN_SPLIT_DEPTH = 512
_MAX_PARTIAL_SUMS = 1 << 19
_LANES = 16
_MIN_GAIN = 1.2
"""A product that is made transposed has to repay the copy that turns it back."""

_GPU_SPLITS = (128, 1 << 19), (1024, 1 << 21)
"""A split's least depth, and the most partial sums. Short splits pay only until a GPU is full."""
_MIN_GPU_SPLIT_DEPTH = 1024
"""A shallower product does not repay a second launch and the loss of its epilogue."""


@select.register
def _(primitive: MatMul, e: Emitter, op: Op, left: View, right: View) -> View:
    shape = op.result.type.lengths
    if len(shape) == 2 and shape[1] == 1 < shape[0]:  # a row fills vectors, and a column does not
        transposed = contraction(e, right.transposed((1, 0)), left.transposed((1, 0)), 0, 1)
        return e.dense(transposed, shape)
    if e.is_frozen(right) and right.strides[-1] > 1:  # once, rather than a panel at a time
        right = e.dense(right)
    batch = shape[:-2] if right.rank > 2 else ()
    if batch:
        left, right = (view.broadcast(batch + view.shape[-2:]) for view in (left, right))
    return contraction(e, left, right, len(batch), len(shape) - 1 - len(batch))


def contraction(e: Emitter, left: View, right: View, batch_rank: int, row_rank: int) -> View:
    """(batch, rows, depth) by (batch, depth, columns), as a dense (batch, rows, columns)."""
    shape = (*left.shape[: batch_rank + row_rank], right.shape[-1])
    depth, size = math.prod(right.shape[batch_rank:-1]), math.prod(shape)
    if not depth or not size:
        return e.zeros(shape, left.dtype)
    if e.tuning.many_threads:
        splits = _gpu_split_count(depth, size, e.tuning.max_splits)
    elif depth >= _MIN_SPLIT_DEPTH and _is_faster_transposed(left, right, batch_rank, row_rank):
        return e.dense(_transposed_contraction(e, left, right, batch_rank), shape)
    else:
        splits = _split_count(depth, shape, e.tuning.max_splits)
        if splits == 1 and not batch_rank and _sums_many_examples(left, depth, shape):
            splits = 2
    out = e.temporary(shape, left.dtype)
    _emit_splits(e, e.dense(out, (1, *shape)), left, right, (batch_rank, row_rank), splits)
    return out


def _emit_splits(
    e: Emitter, out: View, left: View, right: View, ranks: tuple[int, int], splits: int
) -> None:
    """A GEMM, and the sum of its splits if it has several. `out` must then be dense."""
    partial = out if splits == 1 else e.temporary((splits, *out.shape[1:]), out.dtype)
    e.emit(Gemm(partial, left, right, *ranks, e.origin))
    if splits > 1:
        e.emit(Reduce("add", e.dense(out, (1, out.size)), e.dense(partial, (1, splits, out.size))))


def _is_faster_transposed(left: View, right: View, batch_rank: int, row_rank: int) -> bool:
    """Whether its rows lie side by side, and would fill the tiles better than its columns do."""
    rows = left.axes(batch_rank, batch_rank + row_rank)
    return rows.step == 1 and _tile_use(rows.size) > _MIN_GAIN * _tile_use(right.shape[-1])


def _tile_use(columns: int) -> float:
    """Roughly the share of the peak that so many columns reach. Narrow tiles wait for loads."""
    padded = math.ceil(columns / _LANES) * _LANES
    return columns / (padded + _LANES / 2)


def _transposed_contraction(e: Emitter, left: View, right: View, batch_rank: int) -> View:
    """The same product with its rows as one axis, made as the transpose of right' by left'."""
    batch, depth_rank = list(range(batch_rank)), right.rank - batch_rank - 1
    rows = math.prod(left.shape[batch_rank:-depth_rank])
    shape = (*right.shape[:-1], rows)
    strides = (*left.strides[:batch_rank], *left.strides[-depth_rank:], 1)
    turned = right.transposed([*batch, right.rank - 1, *range(batch_rank, right.rank - 1)])
    found = contraction(e, turned, View(left.buffer, shape, strides, left.offset), batch_rank, 1)
    return found.transposed([*batch, batch_rank + 1, batch_rank])


def _split_count(depth: int, shape: tuple[int, ...], limit: int) -> int:
    """The number of splits of the depth (split-K), a power of two."""
    # A deep GEMM with a small result, as a weight's gradient is, has little else to share out.
    splits = min(depth // _MIN_SPLIT_DEPTH, _MAX_PARTIAL_SUMS // math.prod(shape), limit)
    return 1 << (splits.bit_length() - 1) if splits >= 4 else 1


def _gpu_split_count(depth: int, size: int, limit: int) -> int:
    splits = min(max(min(depth // least, most // size) for least, most in _GPU_SPLITS), limit)
    return 1 << (splits.bit_length() - 1) if splits >= 4 and depth >= _MIN_GPU_SPLIT_DEPTH else 1


def _sums_many_examples(left: View, depth: int, shape: tuple[int, ...]) -> bool:
    """Whether it is a weight's gradient whose operands are much larger than it is.

    In halves, each core reads only the examples that it has in its cache.
    """
    rows, columns = math.prod(shape[:-1]), shape[-1]
    is_deep = depth >= _MIN_SPLIT_DEPTH and depth * (rows + columns) > 6 * rows * columns
    return is_deep and left.strides[-1] > 1


def contract_into(
    e: Emitter, out: View, left: View, right: View, batch_rank: int, row_rank: int
) -> None:
    """A contraction into `out`, whose columns alone must be adjacent. Only a GPU splits it."""
    depth, may_split = math.prod(right.shape[batch_rank:-1]), e.tuning.many_threads and out.is_whole
    splits = _gpu_split_count(depth, out.size, e.tuning.max_splits) if may_split else 1
    _emit_splits(e, out.broadcast((1, *out.shape)), left, right, (batch_rank, row_rank), splits)
