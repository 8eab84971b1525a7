"""The checks that a node or a Call can be lowered, and the messages if it cannot."""

from collections.abc import Sequence

from gradloom.core.base.errors import suggestion
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import DtypeError, ShapeError, format_shape, shapes_match
from gradloom.core.lowering.lowered import Problem
from gradloom.core.nodes.declaration import NODE_TYPES, NodeError, Result
from gradloom.core.nodes.formula.node import fault_in


def malformation(graph: GraphModel, node: NodeRecord) -> NodeError | None:
    """What is wrong with a node whatever its operands are."""
    if node.is_bypassed:
        lacking = NodeError("is bypassed, but has no first input to hand on", "unconnected-input")
        return None if 0 in graph.edges.into(node.id) else lacking
    if node.declaration is None:
        if node.package:
            return NodeError(NODE_TYPES.plugins.absence(node.package), "unknown-node-type")
        if isinstance(reason := node.settings.get("reason"), str) and reason.isprintable():
            return NodeError(f"is a placeholder: {reason:.300}. Replace it", "unknown-node-type")
        return NodeError("is of a type that this version does not know", "unknown-node-type")
    if node.outdated:
        held = _listed([f"{name:.60} = {value!r:.60}" for name, value in node.outdated.items()])
        return NodeError(
            f"was saved with {held}, which the installed version of its type does not take"
        )
    if node.type == "Formula" and (
        fault := fault_in(node.settings, list(graph.edges.into(node.id)))
    ):
        return fault
    if empty := [f"'{name}'" for name in graph.empty_ports(node.id)]:
        inputs = "input" if len(empty) == 1 else "inputs"
        return NodeError(f"has no wire into its {inputs} {_listed(empty)}", "unconnected-input")
    for name, setting in node.declaration.settings.items():
        value = node.settings.get(name, setting.default)  # a script may have added the setting
        if (expected := setting.problem(value)) is not None:
            return NodeError(f"has {name} = {setting.format(value)}, which must be {expected}")
    return None


def find_subgraph(caller: GraphModel, name: str) -> GraphModel:
    if not name:
        raise NodeError("has no subgraph chosen")
    if name not in caller.subgraphs:
        hint = suggestion(name, caller.subgraphs).removesuffix("?")
        raise NodeError(f"names the subgraph '{name}', which does not exist{hint and '.' + hint}")
    if not caller.subgraphs[name].of_type("Output"):
        raise NodeError(f"runs the subgraph '{name}', which has no Output", "unconnected-input")
    return caller.subgraphs[name]


def lacking_part(graph: GraphModel, layer: Path, part: str, parts: Sequence[str]) -> NodeError:
    """Why a WeightOf finds no such part in the node that is wired to it."""
    node, name = graph.node(layer[-1]), graph.name_of(layer)
    if node.is_bypassed:
        cause = "is bypassed"
    elif part == "weight" and "weight" in graph.owner_of(node.id).ports(node.id):
        cause = "has no weight of its own. Wire it to the layer that owns that weight"
    elif parts:
        cause = f"has no {part!r:.60}, only {_listed([f'{own!r:.60}' for own in parts])}"
    else:
        cause = "has no weights. Wire it straight to a layer, such as a Dense"
    return NodeError(f"is wired to {node.type} '{name}', which {cause}")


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


def problem_at(
    graph: GraphModel, path: Path, fault: NodeError, others: Sequence[str] = ()
) -> Problem:
    name = graph.name_of(path)
    message = f"{graph.nodes[path[-1]].type} '{name}' {fault}"
    message += "" if message.endswith("?") else "."
    return Problem(fault.code, tuple(dict.fromkeys([name, *others])), message, path, fault.place)


def operand_problem(
    graph: GraphModel, path: Path, operands: Sequence[Result], error: ShapeError | DtypeError
) -> Problem:
    if not operands:
        return problem_at(graph, path, NodeError(f"cannot work: {error}"))
    names = [graph.name_of((*path[:-1], parent)) for parent in graph.parents(path[-1])]
    if isinstance(error, ShapeError):
        code, reason, facts = "shape-mismatch", str(error), map(_shapes, operands)
    else:
        code, reason, facts = "dtype-conflict", f"{error}. Insert a Cast", map(_dtypes, operands)
    taken = _listed([f"'{name}' {fact}" for name, fact in zip(names, facts, strict=True)])
    return problem_at(graph, path, NodeError(f"cannot take {taken}: {reason}", code), names)


def _shapes(operand: Result) -> str:
    shapes = [format_shape(value.shape) for value in flatten(operand)]
    return f"(a tuple of {_listed(shapes)})" if isinstance(operand, tuple) else shapes[0]


def _dtypes(operand: Result) -> str:
    return f"({', '.join(value.dtype or 'not known yet' for value in flatten(operand))})"


def _listed(items: Sequence[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)
