"""The Emitter, which collects a plan's instructions and offers the steps most primitives need."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gradloom.core.base.dtypes import FLOATS, HALVES, Array, numpy_dtype, working_dtype
from gradloom.core.engine.plan.faults import FaultKind, FaultSite
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.elementwise import Copy, Map
from gradloom.core.engine.plan.instructions.indexing import PutRow
from gradloom.core.engine.plan.views import Axes, Buffer, Layout, View, merge_axes
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Origin, Value


@dataclass(frozen=True)
class Tuning:
    """What a back end asks of the planner."""

    fuses: bool = True
    """Whether to fuse instructions. That changes no result."""
    min_chain_size: int = 8192
    """Formulas on fewer elements stay apart, since their chain would not repay its compiling."""
    winograd: bool = True
    """Whether it has the kernels for Winograd's convolutions."""
    many_threads: bool = False
    """Whether it needs tens of thousands of threads at work, as a GPU does, and so finer splits."""
    max_splits: int = 16
    """The most splits of a split-K GEMM or a two-stage reduction, which run side by side.

    It does not follow the number of threads, so that results do not either.
    """


class Emitter:
    def __init__(self, tuning: Tuning, frozen: frozenset[Variable] = frozenset()) -> None:
        self.tuning = tuning
        self.reusable: dict[Hashable, View] = {}
        """Copies that a later operation may use again. A loop has its own."""
        self.instructions: list[Instruction] = []
        self.fault_sites: list[FaultSite] = []
        self.origin: Origin | None = None
        self.used: set[Value] = set()
        """The values that something reads."""
        self._variables: dict[Variable, Buffer] = {}
        self._frozen = frozen
        self._varying: set[Buffer] = set()
        self._scalars: dict[tuple[str, bytes], Buffer] = {}

    def emit(self, instruction: Instruction) -> None:
        """Append an instruction, unless its output (its first view) is empty."""
        views = instruction.views()
        if views[0].size:
            self.instructions.append(instruction)
            if self._frozen and not all(map(self.is_frozen, views)):
                self._varying.update(view.buffer for view in instruction.written())

    def is_frozen(self, view: View) -> bool:
        """Whether work on it alone, such as packing, can be expected to move into the set-up."""
        if (variable := view.buffer.variable) is not None:
            return variable in self._frozen
        return bool(self._frozen) and view.buffer not in self._varying

    @contextmanager
    def collecting(self) -> Iterator[list[Instruction]]:
        """Gather the next instructions apart, as a part of a loop."""
        outer = self.instructions, self.reusable
        self.instructions, self.reusable = [], {}
        yield self.instructions
        self.instructions, self.reusable = outer

    def fault(self, kind: FaultKind, limit: int = 0) -> int:
        self.fault_sites.append(FaultSite(kind, self.origin, limit))
        return len(self.fault_sites)

    def temporary(self, shape: Sequence[int], dtype: str | None) -> View:
        return View.dense(Buffer(working_dtype(dtype), math.prod(shape), self.origin), shape)

    def variable(self, variable: Variable) -> View:
        """A variable's view. All share one buffer, so that later passes see who touches it."""
        if (buffer := self._variables.get(variable)) is None:
            buffer = Buffer(working_dtype(variable.type.dtype), variable.type.size, None, variable)
            self._variables[variable] = buffer
        shape, order = variable.type.lengths, variable.order
        if order is None:
            return View.dense(buffer, shape)
        return View.dense(buffer, [shape[axis] for axis in order]).untransposed(order)

    def constant(self, array: Array, dtype: str | None) -> View:
        dtype = working_dtype(dtype)
        array = np.asarray(array, numpy_dtype(dtype))
        buffer = Buffer(dtype, array.size, constant=array)
        if array.size == 1:
            buffer = self._scalars.setdefault((dtype, array.tobytes()), buffer)
        return View.dense(buffer, array.shape)

    def zeros(self, shape: tuple[int, ...], dtype: str) -> View:
        """A read-only view that takes no memory."""
        return self.constant(np.zeros(()), dtype).broadcast(shape)

    def copy(self, out: View, source: View) -> None:
        order = out.memory_order()
        self.emit(Copy(*merge_axes([out.transposed(order), source.transposed(order)])))

    def copy_of(self, view: View) -> View:
        """A dense temporary that holds the view's elements."""
        out = self.temporary(view.shape, view.dtype)
        self.copy(out, view)
        return out

    def put_row(self, table: View, index: View, row: View) -> None:
        length = table.shape[0]
        out, source = self.dense(table, (length, row.size)), self.dense(row, [row.size])
        self.emit(PutRow(out, source, self.indices(index), self.fault(FaultKind.INDEX, length)))

    def dense(self, view: View, shape: Sequence[int] | None = None) -> View:
        """The view's elements in row-major order, under `shape` if one is given."""
        view = view if view.is_dense else self.copy_of(view)
        return view if shape is None else View.dense(view.buffer, shape, view.offset)

    def reshape(self, view: View, shape: Sequence[int]) -> View:
        return view.reshaped(shape) or self.dense(view, shape)

    def map(self, formula: str, operands: Sequence[View], dtype: str | None) -> View:
        """Apply a formula to broadcast operands. The result keeps their order in memory."""
        result, out, *read = _map_layouts(tuple([o.layout for o in operands]))
        buffer = Buffer(working_dtype(dtype), math.prod(out.shape), self.origin)
        views = [View(o.buffer, *axes, o.offset) for o, axes in zip(operands, read, strict=True)]
        self.emit(Map(formula, View(buffer, *out), tuple(views)))
        return View(buffer, *result)

    def cast(self, view: View, dtype: str) -> View:
        if dtype in HALVES:
            return self.map(f"round_to_{dtype}", [self.cast(view, "float32")], "float32")
        if view.dtype == dtype:
            return view
        if dtype == "bool":
            return self.map("is_nonzero", [view], dtype)
        truncates = view.dtype in FLOATS and dtype not in FLOATS
        return self.map(f"truncate_to_{dtype}" if truncates else "identity", [view], dtype)

    def indices(self, view: View) -> View:
        """Positions as kernels take them: one dense run of int64."""
        return self.dense(self.cast(view, "int64"), [view.size])


@lru_cache(4096)
def _map_layouts(layouts: tuple[Layout, ...]) -> list[Axes]:
    """For operands of these shapes and strides: the result's axes, and those of the Map's views."""
    shapes, buffer = {shape for shape, _ in layouts}, Buffer("bool", 0)
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    operands = [View(buffer, *layout).broadcast(shape) for layout in layouts]
    whole = next((operand for operand in operands if not _repeats(operand)), None)
    order = list(range(len(shape))) if whole is None else whole.memory_order()
    out = View.dense(buffer, [shape[axis] for axis in order])
    merged = merge_axes([out, *(operand.transposed(order) for operand in operands)])
    return [view.axes(0, None) for view in (out.untransposed(order), *merged)]


def _repeats(view: View) -> bool:
    return 0 in view.strides and any(
        s == 0 and n > 1 for n, s in zip(view.shape, view.strides, strict=True)
    )
