"""A graph with its blocks opened up, for searches that must not depend on how it is grouped."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from gradloom.core.base.limits import MAX_NESTING, MAX_NODES, MAX_PORTS
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.ordering import closure
from gradloom.core.graph.records import NodeRecord

NOISE_TYPES = ("RandomNormal", "RandomUniform")
_SHAPE_PORTS = {**dict.fromkeys(NOISE_TYPES, 0), "Resize": 1, "WeightOf": 0}
"""From this port on, a node reads only the shape of what is wired to it."""


@dataclass(frozen=True)
class _Link:
    """One tensor on a wire. A bare path would pass for a tuple of them."""

    path: Path


_Held: TypeAlias = "_Link | tuple[_Held, ...] | None"


def _links(held: _Held) -> list[_Link]:
    if isinstance(held, tuple):
        return [link for member in held for link in _links(member)]
    return [] if held is None else [held]


class FlatGraph:
    """The nodes that compute, by path, and the values that flow between them.

    Calls, tuples and bypassed nodes only hand values on, and are seen through. A While is one node.
    """

    def __init__(self, graph: GraphModel) -> None:
        self.graph = graph
        self.parents: dict[Path, list[Path]] = {}
        """In topological order. Each node's operands are in port order."""
        self.children: defaultdict[Path, list[Path]] = defaultdict(list)
        self.shape_parents: dict[Path, list[Path]] = {}
        self.weight_keys: dict[Path, LeafKey] = {}
        """Of the nodes with weights. Those that share them have the same key."""
        self.at_top: dict[Path, int] = {}
        """The first top-level node whose value is each node's, if there is one."""
        self._room = MAX_NODES
        self._open(graph, (), (), [])

    def node(self, path: Path) -> NodeRecord:
        return self.graph.node(path[-1])

    def of_type(self, *types: str) -> list[Path]:
        return [path for path in self.parents if self.node(path).type in types]

    def upstream(self, paths: Iterable[Path], stops: Iterable[Path] = ()) -> set[Path]:
        """These nodes and all whose values they use, without looking past the `stops`."""
        ends = set(stops)
        return closure(paths, lambda path: [] if path in ends else self.parents[path])

    def downstream(self, paths: Iterable[Path], stops: Iterable[Path] = ()) -> set[Path]:
        ends = set(stops)
        return closure(paths, lambda path: [] if path in ends else self.children[path])

    def _open(self, graph: GraphModel, path: Path, calls: Path, given: list[_Link]) -> _Held:
        held: dict[int, _Held] = {}
        arguments = dict(zip((node.id for node in graph.of_type("Argument")), given, strict=False))
        for node in graph.topological_order():
            self._room -= 1
            operands = [held[parent] for parent in graph.parents(node.id)]
            if self._room < 0 or node.type == "Argument":
                held[node.id] = arguments.get(node.id)
            else:
                held[node.id] = self._add(node, (*path, node.id), calls, operands)
            if not path and isinstance(link := held[node.id], _Link):
                self.at_top.setdefault(link.path, node.id)
        results = tuple(held[output.id] for output in graph.of_type("Output"))
        return results[0] if len(results) == 1 else results

    def _add(self, node: NodeRecord, path: Path, calls: Path, operands: list[_Held]) -> _Held:
        first = operands[0] if operands else None
        if node.is_bypassed or (node.type == "Output" and len(path) > 1):
            return first
        links = [link for operand in operands for link in _links(operand)]
        if node.type == "Tuple":
            return tuple(operands) if len(links) <= MAX_PORTS else None
        if node.type == "Element" and isinstance(first, tuple):
            index = node.settings["index"]
            return first[index] if -len(first) <= index < len(first) else None
        if node.type == "Call":
            subgraph = self.graph.subgraphs.get(node.settings["subgraph"])
            if subgraph is None or len(path) > MAX_NESTING:
                return None
            inner = () if node.settings["share_weights"] else (*calls, node.id)
            return self._open(subgraph, path, inner, links)
        parents, count = [link.path for link in links], _SHAPE_PORTS.get(node.type, len(links))
        self.parents[path], self.shape_parents[path] = parents[:count], parents[count:]
        for parent in dict.fromkeys(parents[:count]):
            self.children[parent].append(path)
        if node.has_weights or node.type == "While":
            self.weight_keys[path] = LeafKey(node.id, "", calls)
        return _Link(path)
