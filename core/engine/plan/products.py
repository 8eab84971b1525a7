"""Emits matrix products, whose rows and depth may each span several axes of any strides."""

import math

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions import MatrixProduct, Reduce
from gradloom.core.engine.plan.views import View

_LEAST_DEPTH_A_PART = 512
_MOST_PARTIAL_SUMS = 1 << 19


def matrix_product(e: Emitter, left: View, right: View, shape: tuple[int, ...]) -> View:
    """As NumPy's matmul, whose result has this shape."""
    if len(shape) == 2 and shape[1] == 1 < shape[0]:  # a row fills vectors, and a column does not
        turned = contraction(e, right.transposed((1, 0)), left.transposed((1, 0)), 0, 1)
        return e.dense(turned, shape)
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
    parts = _part_count(depth, shape, bool(batch_rank), e.tuning.most_parts)
    partial = e.temporary((parts, *shape), left.dtype)
    e.emit(MatrixProduct(partial, left, right, batch_rank, row_rank, e.origin))
    if parts == 1:
        return e.dense(partial, shape)
    out = e.temporary((1, size), left.dtype)
    e.emit(Reduce("add", out, e.dense(partial, (1, parts, size))))
    return e.dense(out, shape)


def _part_count(depth: int, shape: tuple[int, ...], is_batched: bool, most: int) -> int:
    """Into how many stretches to cut the depth, a power of two."""
    # A deep product with a small result, as a weight's gradient is, has little else to share out.
    parts = min(depth // _LEAST_DEPTH_A_PART, _MOST_PARTIAL_SUMS // math.prod(shape), most)
    if parts >= 4:
        return 1 << (parts.bit_length() - 1)
    # Halves let the core that updates some rows of a large weight be the only one to read them.
    rows = math.prod(shape[:-1])
    return 2 if depth >= max(_LEAST_DEPTH_A_PART, 4 * rows) and not is_batched else 1


def contract_into(
    e: Emitter, out: View, left: View, right: View, batch_rank: int, row_rank: int
) -> None:
    """`out` may have any strides, but for its columns."""
    e.emit(
        MatrixProduct(out.broadcast((1, *out.shape)), left, right, batch_rank, row_rank, e.origin)
    )
