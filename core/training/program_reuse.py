"""Lets a plan outlive an edit that changes nothing but a number, or nothing that it computes."""

from collections.abc import Hashable

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.storage import Constant, Read, Variable
from gradloom.core.ir.program import Op, Primitive, Program, Value
from gradloom.core.nodes.settings import Number, Tensor


def lift_numbers(graph: GraphModel, ops: list[Op]) -> dict[Variable, Array]:
    """Turn the numbers that settings may give into variables, and return their values."""
    numbers: dict[Variable, Array] = {}
    for op in ops:
        constant = op.primitive
        if not isinstance(constant, Constant) or constant.array.ndim or op.origin is None:
            continue
        if constant.dtype in FLOATS and _has_numbers(graph.node(op.origin.path[-1])):
            variable = Variable(("number", len(numbers)), op.result.type)
            numbers[variable], op.primitive = constant.array, Read(variable)
    return numbers


def are_alike(first: Program, second: Program) -> bool:
    """Whether one plan serves both."""
    if len(first.ops) != len(second.ops) or first.outputs.keys() != second.outputs.keys():
        return False
    twins: dict[Value, Value] = {}
    for ours, theirs in zip(first.ops, second.ops, strict=True):
        if (
            _identity(ours.primitive) != _identity(theirs.primitive)
            or ours.origin != theirs.origin
            or tuple(map(twins.get, ours.operands)) != theirs.operands
        ):
            return False
        twins.update(zip(ours.results, theirs.results, strict=True))
    return all(twins[value] is second.outputs[key] for key, value in first.outputs.items())


def _has_numbers(node: NodeRecord) -> bool:
    settings = node.declaration.settings.values() if node.declaration else ()
    return any(isinstance(setting, Number | Tensor) for setting in settings)


def _identity(primitive: Primitive) -> Hashable:
    if isinstance(primitive, Constant):
        return primitive.dtype, primitive.array.shape, primitive.array.tobytes()
    return primitive
