"""The matrix product's instruction."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.epilogue import WithEpilogue
from gradloom.core.engine.plan.views import Axes, View
from gradloom.core.ir.program import Origin


class GemmAxes(NamedTuple):
    """The axes of a GEMM's views, by their meaning. Columns are always the last one."""

    out_batch: Axes
    out_rows: Axes
    left_batch: Axes
    left_rows: Axes
    left_depth: Axes
    right_batch: Axes
    right_depth: Axes


@dataclass(frozen=True)
class Gemm(WithEpilogue):
    """(splits, batch, rows, columns) = (batch, rows, depth) x (batch, depth, columns).

    Batch, rows and depth may each be several axes. Strides are free, but out's columns are
    adjacent, and only those of right's depth may be negative. With several splits (split-K), each
    holds the sums over its own `split_depth` of the depth.
    """

    left: View
    right: View
    batch_rank: int
    row_rank: int
    origin: Origin | None

    @property
    def takes_epilogue(self) -> bool:
        return self.out.shape[0] == 1

    @property
    def axes(self) -> GemmAxes:
        batch, rows = self.batch_rank, self.batch_rank + self.row_rank
        return GemmAxes(
            self.out.axes(1, 1 + batch),
            self.out.axes(1 + batch, 1 + rows),
            self.left.axes(0, batch),
            self.left.axes(batch, rows),
            self.left.axes(rows, None),
            self.right.axes(0, batch),
            self.right.axes(batch, -1),
        )

    @property
    def split_depth(self) -> int:
        return math.ceil(self.right.axes(self.batch_rank, -1).size / self.out.shape[0])
