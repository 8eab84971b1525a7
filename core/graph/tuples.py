"""Which wires carry tuples. The wiring alone decides that, so it is known without shapes."""

from gradloom.core.base.limits import MAX_NESTING
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.trees import Tree
from gradloom.core.nodes.structure import is_within_limits

Nesting = Tree[bool]
"""True stands for one tensor."""


def nestings(graph: GraphModel) -> dict[int, Nesting]:
    return _nestings(graph, {}, 0)


def _nestings(graph: GraphModel, results: dict[str, Nesting], depth: int) -> dict[int, Nesting]:
    def result_of(name: str) -> Nesting:
        if name not in results and name in graph.subgraphs and depth < MAX_NESTING:
            inner = _nestings(graph.subgraphs[name], results, depth + 1)
            outputs = graph.subgraphs[name].of_type("Output")
            results[name] = _bundle([inner[output.id] for output in outputs])
        return results.get(name, True)

    found: dict[int, Nesting] = {}
    for node in graph.topological_order():
        given = [found[parent] for parent in graph.parents(node.id)]
        is_call = node.type == "Call" and not node.is_bypassed
        found[node.id] = result_of(node.callees[0]) if is_call else _handed_on(node, given)
    return found


def _handed_on(node: NodeRecord, given: list[Nesting]) -> Nesting:
    if not given:
        return True
    if node.is_bypassed or node.type == "Output":
        return given[0]
    if node.type == "Element" and isinstance(group := given[0], tuple):
        index: int = node.settings["index"]
        return group[index] if -len(group) <= index < len(group) else True
    if node.type == "While":
        return _bundle(given)
    return _group(given) if node.type == "Tuple" else True


def _bundle(members: list[Nesting]) -> Nesting:
    return _group(members) if len(members) > 1 else next(iter(members), True)


def _group(members: list[Nesting]) -> Nesting:
    """A tuple's nesting. One beyond the limits cannot run, and is not followed."""
    return tuple(members) if is_within_limits(tuple(members)) else True
