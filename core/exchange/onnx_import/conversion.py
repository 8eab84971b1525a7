"""Turns the operators of an ONNX graph into nodes, or into placeholders where that cannot be."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gradloom.core.base.dtypes import DTYPES, FLOATS, Array, numpy_dtype
from gradloom.core.base.errors import DataError, GraphError, RunError
from gradloom.core.base.limits import MAX_PORTS
from gradloom.core.exchange.onnx_import.folding import folded
from gradloom.core.exchange.onnx_import.model_file import (
    STANDARD_DOMAINS,
    damaged,
    dtype_name,
    ordered_nodes,
    read_tensor,
)
from gradloom.core.exchange.onnx_import.modules import module_of
from gradloom.core.exchange.onnx_import.naming import names_a_statistic, operator_name, readable
from gradloom.core.exchange.onnx_import.operation import (
    CONVERTERS,
    Operation,
    ValueScope,
    qualified_name,
)
from gradloom.core.exchange.onnx_import.values import (
    TRIALS,
    DraftNode,
    Operand,
    StaticValue,
    UnsupportedError,
    in_trial,
    length_of,
)
from gradloom.core.exchange.onnx_wiring import names_read
from gradloom.core.ir.types import DtypeError, ShapeError
from gradloom.core.nodes.declaration import NodeError

_REFUSALS = (UnsupportedError, ShapeError, DtypeError, GraphError, DataError, RunError)
# What attributes of the wrong kind, number or size cause in a converter.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


def convert_graph(
    graph: onnx.GraphProto, scope: ValueScope, weights: Mapping[str, Array] = {}
) -> list[Operand]:
    """Converts a graph and gives its outputs. Its inputs must be in the scope already.

    `weights` are the initializers that have been read already.
    """
    nodes = ordered_nodes(graph)
    for tensor in graph.initializer:
        if (array := weights.get(tensor.name)) is None:
            array = read_tensor(tensor, scope.folder)
        is_weight = array.dtype.name in FLOATS and not names_a_statistic(tensor.name)
        known = StaticValue.of(array, readable(tensor.name), is_weight)
        scope.values.setdefault(tensor.name, known)
    outputs = [output.name for output in graph.output]
    scope.readers.update([*outputs, *(name for node in nodes for name in names_read(node))])
    # An Identity of a stored tensor makes a copy, and leaves the first to its own reader.
    stored = {tensor.name for tensor in graph.initializer}
    scope.readers.subtract(
        name
        for node in nodes
        if node.op_type == "Identity"
        for name in node.input
        if name in stored
    )
    for node in nodes:
        _require_values(list(names_read(node)), scope)
        scope.builder.name = operator_name(node)
        scope.builder.module = module_of(node, [name for name in node.input if name in stored])
        operation = Operation(node, scope)
        try:
            results = _convert(operation)
        except _REFUSALS as refusal:
            results = _placeholder(operation, str(refusal).rstrip("."))
        except NodeError as error:
            results = _placeholder(operation, f"it {error}")
        except _MALFORMED:
            results = _placeholder(operation, "its attributes do not fit its inputs")
        for name, result in zip(node.output, results, strict=False):
            if any(result is operand for operand in operation.operands):
                # Handed on as it is, so its readers are those of both names.
                scope.readers[name] += scope.readers[node.input[0]] - 1
            scope.values[name], scope.makers[name] = result, node
    _require_values(outputs, scope)
    return [scope.values[name] for name in outputs]


def _require_values(names: Sequence[str], scope: ValueScope) -> None:
    for name in names:
        if name not in scope.values:
            raise damaged(f"nothing in it gives the value {name!r:.80}")


def _convert(o: Operation) -> Sequence[Operand]:
    if (converter := CONVERTERS.get(qualified_name(o.node))) is None:
        raise UnsupportedError("Gradloom has no such operator")
    with np.errstate(all="ignore"):
        if (known := folded(o)) is not None:
            return known
        made = converter(o.scope.builder, o)
    results = [made] if isinstance(made, DraftNode | StaticValue) else made
    if o.unread:
        raise UnsupportedError(f"its attribute {min(o.unread)!r:.80} is not supported")
    if any(map(o.gives, range(len(results), len(o.node.output)))):
        raise UnsupportedError(f"only {len(results)} of its outputs can be computed")
    return results


def _placeholder(o: Operation, reason: str) -> list[Operand]:
    node, d = o.node, o.scope.builder
    parents = []
    for operand in o.operands[:MAX_PORTS]:
        try:
            parents.append(d.draft(operand))
        except _REFUSALS:
            continue  # a tensor that no node can hold
    domain = "onnx" if node.domain in STANDARD_DOMAINS else node.domain
    draft = DraftNode(readable(f"{domain}.{node.op_type}"), d.name, parents, refusal=reason)
    draft.module = d.module
    results = [draft]
    if len(node.output) > 1:
        results = [
            DraftNode("Element", d.name, [draft], {"index": i}) for i in range(len(node.output))
        ]
    for name, result in zip(node.output, results, strict=False):
        _infer_type(o, name, result)
    return list(results)


def _infer_type(o: Operation, output: str, draft: DraftNode) -> None:
    """Gives a placeholder its type if onnx knows it, so that the nodes after it can be made."""
    try:
        first, second = (_inferred(o, trial)[output].tensor_type for trial in TRIALS)
    except Exception:  # onnx raises many types for an operator that it does not know or accept
        return
    is_shaped = first.HasField("shape") and all(n.HasField("dim_value") for n in first.shape.dim)
    if is_shaped and first.elem_type and (dtype := dtype_name(first.elem_type)) in DTYPES:
        pairs = zip(first.shape.dim, second.shape.dim, strict=False)
        draft.dtype = dtype
        draft.lengths = tuple(length_of(a.dim_value, b.dim_value) for a, b in pairs)


def _inferred(o: Operation, trial: int) -> dict[str, onnx.TypeProto]:
    operands = dict(zip(filter(None, o.node.input), o.operands, strict=True))
    types = {
        name: helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(numpy_dtype(str(x.dtype))), in_trial(x.shape, trial)
        )
        for name, x in operands.items()
    }
    constants = {
        name: numpy_helper.from_array(x.trials[trial])
        for name, x in operands.items()
        if isinstance(x, StaticValue) and len(x.shape) <= 1
    }
    schema = onnx.defs.get_schema(o.node.op_type, o.opset, o.node.domain)
    return onnx.shape_inference.infer_node_outputs(schema, o.node, types, constants)
