"""The matrix product's instruction."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.epilogue import WithEpilogue
from gradloom.core.engine.plan.views import Axes, Layout, View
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
        return _axes(self.out.layout, self.left.layout, self.right.layout, batch, rows)

    @property
    def split_depth(self) -> int:
        return math.ceil(math.prod(self.right.shape[self.batch_rank : -1]) / self.out.shape[0])


@lru_cache(1024)
def _axes(out: Layout, left: Layout, right: Layout, batch: int, rows: int) -> GemmAxes:
    def part(layout: Layout, start: int, stop: int | None) -> Axes:
        return Axes(layout[0][start:stop], layout[1][start:stop])

    return GemmAxes(
        part(out, 1, 1 + batch),
        part(out, 1 + batch, 1 + rows),
        part(left, 0, batch),
        part(left, batch, rows),
        part(left, rows, None),
        part(right, 0, batch),
        part(right, batch, -1),
    )
