"""Walks over a graph's tables. None recurses, so a chain of any length is fine."""

import heapq
from collections.abc import Callable, Iterable
from typing import TypeVar

from gradloom.core.base.errors import GraphError
from gradloom.core.graph.records import EdgeTable, NodeRecord, NodeTable

Key = TypeVar("Key")


def closure(start: Iterable[Key], neighbours: Callable[[Key], list[Key]]) -> set[Key]:
    found = set(start)
    pending = list(found)
    while pending:
        for neighbour in neighbours(pending.pop()):
            if neighbour not in found:
                found.add(neighbour)
                pending.append(neighbour)
    return found


def topological_order(nodes: NodeTable, edges: EdgeTable) -> list[NodeRecord]:
    """Every node after its parents, and otherwise oldest first."""
    waiting = {node_id: len(edges.into(node_id)) for node_id in nodes}
    ready = sorted(node_id for node_id, count in waiting.items() if count == 0)
    order = []
    while ready:
        order.append(nodes[heapq.heappop(ready)])
        for edge in edges.out_of(order[-1].id):
            waiting[edge.target] -= 1
            if waiting[edge.target] == 0:
                heapq.heappush(ready, edge.target)
    if len(order) < len(nodes):
        cycle = _find_cycle(edges, {node_id for node_id, count in waiting.items() if count})
        names = [nodes[member].name for member in cycle]
        shown = " -> ".join(f"'{name}'" for name in [*names, names[0]][:12])
        raise GraphError(f"The wires make a cycle: {shown}.", names)
    return order


def _find_cycle(edges: EdgeTable, blocked: set[int]) -> list[int]:
    """A cycle among the blocked nodes. Each has a blocked parent, so going upstream comes round."""
    path: dict[int, int] = {}
    node_id = min(blocked)
    while node_id not in path:
        path[node_id] = len(path)
        wires = sorted(edges.into(node_id).items())
        node_id = next(edge.source for _, edge in wires if edge.source in blocked)
    return list(path)[path[node_id] :][::-1]
