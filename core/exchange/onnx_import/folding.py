"""Constant folding: works out operators whose inputs are all known, mostly shape arithmetic."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.operation import Operation
from gradloom.core.exchange.onnx_import.values import StaticValue, UnsupportedError

_LARGEST_RESULT = 4096
_REARRANGING = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Split", "Cast"}
# What two trials prove about a varying length holds only for these; Min or Less could turn later.
_ON_LENGTHS = _REARRANGING | {"Gather", "Concat", "Add", "Sub", "Mul", "Div", "Neg", "Where"}
_ON_LENGTHS |= {"ReduceProd", "Equal"}
_FILLING = {"ConstantOfShape", "Expand", "Range"}
_ON_NUMBERS = _ON_LENGTHS | _FILLING | {"Mod", "Sqrt", "Pow", "Reciprocal", "Floor", "Ceil", "Abs"}
_ON_NUMBERS |= {"Min", "Max", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Not", "And"}
_ON_NUMBERS |= {"Or", "CastLike"}


def folded(o: Operation) -> list[StaticValue] | None:
    """The operator's results, or None if it is to become nodes."""
    known = [operand for operand in o.operands if isinstance(operand, StaticValue)]
    if not known or len(known) < len(o.operands) or not _folds(o, known):
        return None
    first = _evaluate(o, [operand.trials[0] for operand in known])
    varies = any(operand.varies for operand in known)
    second = _evaluate(o, [operand.trials[1] for operand in known]) if varies else first
    if any(a.shape != b.shape for a, b in zip(first, second, strict=True)):
        return None
    has_open_range = o.node.op_type == "Slice" and any(bound.varies for bound in known[1:])
    if has_open_range and np.array_equal(first[0], second[0]):
        return None  # a table, as of positions, that is shorter than either trial's length
    is_weight = _is_weight(known[0])
    name = known[0].name if is_weight else "constant"
    return [StaticValue(pair, name, is_weight) for pair in zip(first, second, strict=True)]


def _is_weight(operand: StaticValue) -> bool:
    return operand.is_weight and bool(operand.shape)


def _folds(o: Operation, known: Sequence[StaticValue]) -> bool:
    operator, varies = o.node.op_type, any(operand.varies for operand in known)
    if any(map(_is_weight, known)):  # one that is read twice stays one Parameter
        return operator in _REARRANGING and o.owns(0) and not varies
    if operator not in (_ON_LENGTHS if varies else _ON_NUMBERS):
        return False
    arrays = [operand.trials[0] for operand in known]
    if varies and operator == "Equal":  # exporters look for -1, which no length ever is
        return any(not operand.varies and (operand.array < 0).all() for operand in known)
    if varies and operator == "Cast" and o.get("to") == TensorProto.BOOL:
        return False
    if varies and operator == "Div" and arrays[0].dtype.kind == "i":
        return all(not (a % b).any() for a, b in zip(*(k.trials for k in known), strict=True))
    return operator in _REARRANGING or _size_bound(operator, arrays) <= _LARGEST_RESULT


def _size_bound(operator: str, arrays: Sequence[Array]) -> float:
    if operator == "Range":
        start, limit, step = (float(array.item()) for array in arrays)
        return abs((limit - start) / step)
    if operator in _FILLING:
        return math.prod(arrays[-1].ravel().tolist()) * (arrays[0].size if arrays[1:] else 1)
    sizes = [array.size for array in arrays]
    return sum(sizes) if operator == "Concat" else math.prod(sizes)


def _evaluate(o: Operation, arrays: Sequence[Array]) -> list[Array]:
    feeds = dict(zip(filter(None, o.node.input), arrays, strict=True))
    inputs, outputs = (
        [helper.make_empty_tensor_value_info(name) for name in names]
        for names in (feeds, o.node.output)
    )
    graph = helper.make_graph([o.node], "fold", inputs, outputs)
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={o.node.domain: o.opset}).run(None, feeds)
    except Exception as error:  # the evaluator's errors on bad operands are of any type
        raise UnsupportedError(f"its constant inputs do not fit it ({error!s:.120})") from None
    return [np.asarray(result) for result in results]
