"""Operators that the standard defines by others, which are converted in their place."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper

from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.conversion import convert_graph
from gradloom.core.exchange.onnx_import.model_file import opset_among
from gradloom.core.exchange.onnx_import.operation import Operation, ValueScope, converts
from gradloom.core.exchange.onnx_import.values import DynamicLength, Operand, UnsupportedError


def by_definition(d: DraftBuilder, o: Operation) -> Sequence[Operand]:
    function, defaults = _definition(o)
    given = {formal: o[index] for index, formal in enumerate(function.input) if o.has(index)}
    attributes = defaults | {attribute.name: attribute for attribute in o.node.attribute}
    o.unread -= defaults.keys()
    absent = set(function.input) - given.keys()
    nodes = [_bound(node, d.name, attributes, absent) for node in function.node]
    wanted = [name for index, name in enumerate(function.output) if index == 0 or o.gives(index)]
    graph = helper.make_graph(nodes, "", [], [*map(helper.make_empty_tensor_value_info, wanted)])
    opset = opset_among(function.opset_import) or o.opset
    scope = ValueScope(d, opset, o.scope.folder, given, given=o.scope.given)
    results = dict(zip(wanted, convert_graph(graph, scope), strict=True))
    return [results.get(name, results[wanted[0]]) for name in function.output]  # the rest go unread


converts("Attention", "RotaryEmbedding", "RMSNormalization", "GroupNormalization")(by_definition)
converts("Softsign", "Celu", "ThresholdedRelu", "MeanVarianceNormalization")(by_definition)


def _definition(o: Operation) -> tuple[onnx.FunctionProto, dict[str, onnx.AttributeProto]]:
    """Its body, and the default of each attribute."""
    types = [_type_of(o[n]) if o.has(n) else b"" for n in range(len(o.node.input))]
    try:
        schema: Any = onnx.defs.get_schema(o.node.op_type, o.opset)
        if schema.has_function:
            body = schema.function_body
        else:
            version = schema.context_dependent_function_opset_versions[0]
            body = onnx.FunctionProto.FromString(
                schema.get_context_dependent_function_with_opset_version(
                    version, o.node.SerializeToString(), types
                )
            )
    except Exception:  # onnx raises many types for an operator that it does not accept
        body = onnx.FunctionProto()
    if not body.node:
        raise UnsupportedError("its attributes do not fit its inputs")
    return body, {name: attribute.default_value for name, attribute in schema.attributes.items()}


def _type_of(x: Operand) -> bytes:
    shape = [None if isinstance(length, DynamicLength) else length for length in x.shape]
    element = helper.np_dtype_to_tensor_dtype(numpy_dtype(str(x.dtype)))
    return bytes(helper.make_tensor_type_proto(element, shape).SerializeToString())


def _bound(
    node: onnx.NodeProto, name: str, attributes: dict[str, onnx.AttributeProto], absent: set[str]
) -> onnx.NodeProto:
    inputs = ["" if value in absent else value for value in node.input]
    bound = helper.make_node(node.op_type, inputs, node.output, f"{name}.{node.op_type.lower()}")
    for attribute in node.attribute:
        value = attributes[attribute.ref_attr_name] if attribute.ref_attr_name else attribute
        if value.type:
            bound.attribute.append(value)
            bound.attribute[-1].name = attribute.name
    return bound
