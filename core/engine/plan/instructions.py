"""The instruction set that each back end implements.

A view is dense unless its instruction says otherwise. No instruction's output is empty.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.engine.plan.views import Axes, View
from gradloom.core.ir.primitives.windows import Window
from gradloom.core.ir.program import Origin

MAX_CHAIN_VALUES = 24
"""A chain's operands and links together."""


@dataclass(frozen=True)
class Instruction:
    def views(self) -> list[View]:
        """The views that it touches, of which those that it writes come first."""
        found: list[View] = []
        for member in vars(self).values():
            if type(member) is View:
                found.append(member)
            elif type(member) is tuple and member and type(member[0]) is View:
                found += member
        return found

    def written(self) -> Sequence[View]:
        return self.views()[:1]


@dataclass(frozen=True)
class Map(Instruction):
    """out = formula(*operands). The operands have out's shape and any strides."""

    formula: str
    out: View
    operands: tuple[View, ...]


class Link(NamedTuple):
    """One formula of a Chain."""

    formula: str
    operands: tuple[int, ...]
    """Numbers of the chain's values: first its operands, then the result of each link."""
    dtype: str
    origin: Origin | None


@dataclass(frozen=True)
class Chain(Instruction):
    """Fused Maps, run in one pass. All views have one shape, and the operands any strides."""

    outs: tuple[View, ...]
    operands: tuple[View, ...]
    links: tuple[Link, ...]
    stored: tuple[int, ...]
    """The number of the value that each of `outs` takes."""

    @staticmethod
    def of(step: Map) -> "Chain":
        count, out = len(step.operands), step.out
        link = Link(step.formula, tuple(range(count)), out.dtype, out.buffer.origin)
        return Chain((out,), step.operands, (link,), (count,))

    @property
    def dtypes(self) -> list[str]:
        """The dtype of each value."""
        return [view.dtype for view in self.operands] + [link.dtype for link in self.links]

    def written(self) -> Sequence[View]:
        return self.outs


@dataclass(frozen=True)
class Copy(Instruction):
    """A strided copy. Both views have one shape and any strides."""

    out: View
    source: View


@dataclass(frozen=True)
class Reduce(Instruction):
    """Reduces a source of (outer, length, inner) into (outer, inner) with a binary formula."""

    formula: str
    out: View
    source: View


@dataclass(frozen=True)
class ArgReduce(Reduce):
    """Finds the position along `length` whose element the formula prefers to all before it."""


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
class Gemm(Instruction):
    """(splits, batch, rows, columns) = (batch, rows, depth) x (batch, depth, columns).

    Batch, rows and depth may each be several axes. Strides are free, and never negative, but out's
    columns are adjacent. With several splits (split-K), each holds the sums over its own
    `split_depth` of the depth. With one, the last four members are an epilogue, applied in order.
    """

    out: View
    left: View
    right: View
    batch_rank: int
    row_rank: int
    origin: Origin | None
    bias: View | None = None
    """(columns,), added to every row."""
    addend: View | None = None
    """With out's shape and strides, as is `gate`."""
    relu: bool = False
    gate: View | None = None
    """A ReLU's gradient: the result is 0 where this is at most 0."""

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


@dataclass(frozen=True)
class SoftmaxRows(Instruction):
    out: View
    logits: View
    log: bool


@dataclass(frozen=True)
class CrossEntropyRows(Instruction):
    out: View
    logits: View
    labels: View
    fault: int
    """The row of the fault table in which to report a bad value."""


@dataclass(frozen=True)
class CrossEntropyGradientRows(Instruction):
    out: View
    logits: View
    labels: View
    upstream: View


@dataclass(frozen=True)
class Take(Instruction):
    """out[o, i, :] = source[o, indices[i], :]."""

    out: View
    source: View
    indices: View
    fault: int


@dataclass(frozen=True)
class AddAt(Instruction):
    """out[o, indices[i], :] += source[o, i, :], in the order of i. Bad indices are skipped."""

    out: View
    source: View
    indices: View


@dataclass(frozen=True)
class PutRow(Instruction):
    """out[index, :] = source."""

    out: View
    source: View
    index: View
    fault: int


@dataclass(frozen=True)
class Update(Instruction):
    """An optimizer's rule, applied in place. A weight that is not finite is a fault."""

    rule: str
    weight: View
    gradient: View
    moments: tuple[View, ...]
    coefficients: View
    fault: int

    def written(self) -> Sequence[View]:
        return self.weight, *self.moments


@dataclass(frozen=True)
class PoolForward(Instruction):
    """Pools an image (N, H, W, C) into each window's sum, (N, down, across, C).

    With `argmax` it is the window's maximum, and that gets the first tap that holds it.
    """

    pooled: View
    argmax: View | None
    image: View
    window: Window

    def written(self) -> Sequence[View]:
        return self.views()[:-1]


@dataclass(frozen=True)
class PoolBackward(Instruction):
    """Pooling's gradient: adds each pooled value to its whole window, or only at its `argmax`."""

    image: View
    pooled: View
    argmax: View | None
    window: Window


@dataclass(frozen=True)
class Assert(Instruction):
    """Reports a fault if any of these bools is true."""

    violations: View
    fault: int


@dataclass(frozen=True)
class Repeat(Instruction):
    """Runs `test`, then `body` if the bool `goes_on` holds and nothing has faulted, and so on."""

    goes_on: View
    carried: tuple[View, ...]
    """What the body writes that must outlive an iteration."""
    captured: tuple[View, ...]
    """What it reads from outside."""
    test: Sequence[Instruction]
    body: Sequence[Instruction]
    trips: int | None
    """The number of iterations, if it is known; `test` may then be left out."""
