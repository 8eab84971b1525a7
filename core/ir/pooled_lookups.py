"""Turns a lookup followed by a sum or a mean over its tokens into one step, an embedding bag."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.primitives.reductions import Mean, Sum
from gradloom.core.ir.program import NonDifferentiable, Op, Value, live_ops
from gradloom.core.ir.types import TensorType

# A bag is summed in its own dtype, in which a longer sum would lose its small terms.
_MAX_TOKENS = 2048


@dataclass(frozen=True)
class GatherSum(NonDifferentiable):
    """[table, indices]: a Gather of rows, and then a Sum along the indices' last axis."""

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        table, indices = operands
        return (TensorType((*indices.shape[:-1], 1, *table.shape[1:]), table.dtype),)


def with_pooled_lookups(ops: Sequence[Op], outputs: Collection[Value]) -> Sequence[Op]:
    """The same work with GatherSums.

    One is made even if something else reads the lookup, so that watching a step changes no bit.
    """
    lookups = {op.result: op for op in ops if _looks_up_bags(op)}
    if not lookups:
        return ops
    b = Builder()
    for op in ops:
        lookup = lookups.get(op.operands[0]) if op.operands else None
        token_axis = lookup.operands[1].rank - 1 if lookup else None
        if not (lookup and isinstance(op.primitive, Sum) and op.primitive.axes == (token_axis,)):
            b.ops.append(op)
            continue
        b.origin = lookup.origin  # which a bad index is blamed on
        total = b.emit(GatherSum(), *lookup.operands)
        b.origin = op.origin
        if isinstance(op.primitive, Mean):
            b.apply("divide", total, lookup.operands[1].type.lengths[-1])
        b.ops[-1] = replace(b.ops[-1], results=op.results)
    return live_ops(b.ops, list(outputs))


def _looks_up_bags(op: Op) -> bool:
    if type(op.primitive) is not Gather or op.primitive.axis or not op.result.type.size:
        return False
    table, indices = op.operands
    return table.dtype in FLOATS and indices.rank > 1 and indices.type.lengths[-1] <= _MAX_TOKENS
