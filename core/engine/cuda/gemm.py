"""Says a planned product in BLAS's terms, where that can be done. This needs no GPU."""

from typing import NamedTuple

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.plan.instructions import Chain, Link, MatrixProduct
from gradloom.core.engine.plan.views import Axes, View

_LARGEST_INT = 2**31 - 1


class Matrices(NamedTuple):
    """Column-major, as BLAS has them."""

    start: View
    is_transposed: bool
    leading: int
    batch_stride: int


class Gemm(NamedTuple):
    """c (m, n) = a (m, k) x b (k, n). Read column-major, out is right x left."""

    m: int
    n: int
    k: int
    batches: int
    a: Matrices
    b: Matrices
    c: Matrices

    @property
    def work(self) -> int:
        return self.m * self.n * self.k * self.batches


def gemm_for(product: MatrixProduct) -> Gemm | None:
    """None unless rows, depth and batch each have one stride, as a convolution's have not."""
    out, axes = product.out, product.axes
    parts, columns, depth = out.shape[0], product.right.axes(-1, None), product.part_depth
    if out.dtype not in FLOATS or not out.is_dense or parts * depth != axes.left_depth.size:
        return None
    if parts > 1 and axes.out_batch.size > 1:
        return None

    def matrices(view: View, batch: Axes, down: Axes, across: Axes, along: Axes) -> Matrices | None:
        if down.step is None or across.step is None or along.step is None or batch.step is None:
            return None
        stride = along.step * depth if parts > 1 else batch.step
        if down.step == 1 and down.size <= across.step <= _LARGEST_INT:
            return Matrices(view, False, across.step, stride)
        if across.step == 1 and across.size <= down.step <= _LARGEST_INT:
            return Matrices(view, True, down.step, stride)
        return None

    a = matrices(product.right, axes.right_batch, columns, axes.right_depth, axes.right_depth)
    b = matrices(product.left, axes.left_batch, axes.left_depth, axes.left_rows, axes.left_depth)
    sizes = m, n, _, _ = columns.size, axes.out_rows.size, depth, parts * axes.out_batch.size
    if a is None or b is None or max(sizes) > _LARGEST_INT:
        return None
    return Gemm(*sizes, a, b, Matrices(out, False, m, m * n))


def epilogue_of(product: MatrixProduct) -> Chain | None:
    """What finishes the sums in place."""
    out = product.out
    bias = product.bias and product.bias.broadcast(out.shape)
    operands = [view for view in (out, bias, product.addend, product.gate) if view is not None]
    others = iter(range(1, len(operands)))
    links: list[Link] = []
    latest = 0
    for formula, stage in (
        ("add", bias),
        ("add", product.addend),
        ("relu", product.rectifies),
        ("relu_gradient", product.gate),
    ):
        if stage:
            taken = (latest, next(others)) if isinstance(stage, View) else (latest,)
            latest = len(operands) + len(links)
            links.append(Link(formula, taken, out.dtype, out.buffer.origin))
    return Chain((out,), tuple(operands), tuple(links), (latest,)) if links else None
