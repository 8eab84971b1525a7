"""Keeps a large table's gradient as the few rows that were looked up.

The gradient of a Gather is zero in every other row. It can stay so through a change of dtype, a
scaling, a square, a sum of everything and an optimizer's step, which is all that training and
clipping do with it. Any other reader gets the whole gradient.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gradloom.core.base.dtypes import HALVES
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.elementwise import Cast, Elementwise
from gradloom.core.ir.primitives.indexing import ScatterAdd
from gradloom.core.ir.primitives.reductions import Sum
from gradloom.core.ir.primitives.storage import OptimizerStep
from gradloom.core.ir.program import NonDifferentiable, Op, Value, live_ops
from gradloom.core.ir.types import TensorType


@dataclass(frozen=True)
class RowSums(NonDifferentiable):
    """[values, indices]: a ScatterAdd into `table`, as sums and the indices in rising order.

    The first of some equal indices has their sum, and the others have zeros.
    """

    table: TensorType

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        count = operands[1].size
        sums = TensorType((count, *self.table.shape[1:]), self.table.dtype)
        return sums, TensorType((count,), "int64")


@dataclass(frozen=True)
class RowOptimizerStep(OptimizerStep):
    """[sums, rows, coefficients]: the same step, for a gradient that is given as RowSums."""


class _ByRows(NamedTuple):
    sums: Value
    rows: Value


def with_row_gradients(ops: Sequence[Op], outputs: Collection[Value]) -> Sequence[Op]:
    """The same work, without the whole gradients that it can do without."""
    if not any(map(_fills_few_rows, ops)):
        return ops
    b, known = Builder(), dict[Value, _ByRows]()
    for op in ops:
        b.origin, primitive = op.origin, op.primitive
        given = next((known[value] for value in op.operands if value in known), None)
        if _fills_few_rows(op):
            known[op.result] = _ByRows(*b.emit_all(RowSums(op.result.type), *op.operands))
        elif given is None:
            pass
        elif _keeps_zeros(op, known):
            operands = (given.sums if value in known else value for value in op.operands)
            known[op.result] = given._replace(sums=b.emit(primitive, *operands))
        elif type(primitive) is Sum and len(primitive.axes) == given.sums.rank:
            op = replace(op, operands=(given.sums,))
        elif type(primitive) is OptimizerStep and _takes_rows(primitive):
            step = RowOptimizerStep(primitive.rule, primitive.weight, primitive.moments)
            op = replace(op, primitive=step, operands=(*given, op.operands[1]))
        b.ops.append(op)
    return live_ops(b.ops, list(outputs))


def _fills_few_rows(op: Op) -> bool:
    if not isinstance(op.primitive, ScatterAdd) or op.primitive.axis:
        return False
    return 0 < op.operands[0].type.size < op.result.type.size


def _keeps_zeros(op: Op, known: dict[Value, _ByRows]) -> bool:
    if isinstance(op.primitive, Elementwise) and op.primitive.function.name == "multiply":
        tables = {value for value in op.operands if value.rank}
        return len(tables) == 1 and tables <= known.keys()
    return isinstance(op.primitive, Cast)


def _takes_rows(step: OptimizerStep) -> bool:
    return step.weight.type.dtype not in HALVES and not step.weight.order
