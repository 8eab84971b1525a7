"""Checks that a subgraph can be called with the values at hand."""

from collections.abc import Sequence

from gradloom.core.base.errors import suggestion
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import DtypeError, ShapeError, format_shape, shapes_match
from gradloom.core.nodes.declaration import NodeError


def find_subgraph(caller: GraphModel, name: str) -> GraphModel:
    if not name:
        raise NodeError("has no subgraph chosen")
    if name not in caller.subgraphs:
        hint = suggestion(name, caller.subgraphs).removesuffix("?")
        raise NodeError(f"names the subgraph '{name}', which does not exist{hint and '.' + hint}")
    if not caller.subgraphs[name].of_type("Output"):
        raise NodeError(f"runs the subgraph '{name}', which has no Output", "unconnected-input")
    return caller.subgraphs[name]


def check_arguments(subgraph: GraphModel, values: Sequence[Value]) -> dict[int, Value]:
    """The values by the id of the Argument that each one fills."""
    arguments = subgraph.of_type("Argument")
    if len(values) != len(arguments):
        names = ", ".join(f"'{argument.name}'" for argument in arguments) or "none"
        raise NodeError(
            f"passes {len(values)} of the {len(arguments)} values that '{subgraph.name}' takes "
            f"(its Arguments: {names})",
            "unconnected-input" if len(values) < len(arguments) else "shape-mismatch",
        )
    for argument, value in zip(arguments, values, strict=True):
        shape, dtype = argument.settings["shape"], argument.settings["dtype"]
        subject = f"the Argument '{argument.name}' of '{subgraph.name}' takes"
        if shape is not None and not shapes_match(shape, value.shape):
            raise ShapeError(f"{subject} the shape {format_shape(shape)}")
        if dtype is not None and value.dtype not in (None, dtype):
            raise DtypeError(f"{subject} {dtype}")
    return {argument.id: value for argument, value in zip(arguments, values, strict=True)}
