"""The edges to highlight in one scope, for a finding or for a node's gradient."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from gradloom.core.analysis import Analysis, Finding
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import EdgeRecord
from gradloom.core.graph.scopes import Scope, locate

# These go wrong where their operands meet, and nothing flows on from there.
_STRUCTURAL = (
    "unconnected-input",
    "unknown-node-type",
    "node-failed",
    "shape-mismatch",
    "dtype-conflict",
    "dtype-risk",
)


class LitEdges(NamedTuple):
    """The ids of the edges to highlight."""

    lit: frozenset[int] = frozenset()
    blocking: frozenset[int] = frozenset()
    """Those of the lit edges at which the gradient is lost."""


def cut_edges(scope: Scope, analysis: Analysis | None) -> set[int]:
    if analysis is None or not analysis.severing_edges():
        return set()
    edges = scope.graph.edges.values()
    return {e.id for e in edges if analysis.is_severing(scope.path_to(e.target), e.port)}


def loss_ends(scope: Scope) -> list[int]:
    """Where gradients enter a scope."""
    graph = scope.graph
    return [node.id for node in (graph.of_type("Output") if scope.route else graph.losses())]


def deployed_nodes(scope: Scope) -> set[int]:
    """The nodes that the outputs need. With no Output, the losses' predictions stand in."""
    graph = scope.graph
    ends = [node.id for node in graph.of_type("Output")]
    ends = ends or [e.source for loss in graph.losses() if (e := graph.edges.into(loss.id).get(0))]
    return graph.ancestors(ends) if ends else set(graph.nodes)


def trace_finding(scope: Scope, finding: Finding, cuts: Collection[int]) -> LitEdges:
    graph = scope.graph
    locations = filter(None, (locate(graph.root, name) for name in finding.nodes))
    named = [node_id for location in locations if (node_id := scope.stand_in(location)) is not None]
    if not named:
        return LitEdges()
    if finding.code in _STRUCTURAL:
        return LitEdges(_ids(graph.edges.into(named[0]).values()))
    if finding.code == "dead-parameter" and len(set(named)) > 1:
        edges = _between(graph, named[:1], named[1:])
        return LitEdges(_ids(edges), _ids([e for e in edges if e.target == named[-1]]))
    ends = loss_ends(scope)
    if finding.impact == "inference-output":
        ends = list(deployed_nodes(scope))
    elif finding.impact == "local":
        ends = []
    edges = _between(graph, named[:1], ends) + _between(graph, named, named)
    if finding.code == "severed-loss-term":
        blocking = [e for e in graph.edges.into(named[0]).values() if e.id in cuts]
        return LitEdges(_ids(edges + blocking), _ids(blocking))
    return LitEdges(_ids(edges))


def trace_to_loss(scope: Scope, node_id: int, cuts: Collection[int]) -> LitEdges:
    """Every path that brings the node a gradient. With none, the paths as far as their cuts."""
    edges = _between(scope.graph, [node_id], loss_ends(scope))
    order = {node.id: place for place, node in enumerate(scope.graph.topological_order())}
    reached, walked = {node_id}, []
    for edge in sorted(edges, key=lambda e: order[e.source]):
        if edge.source in reached:
            walked.append(edge)
            if edge.id not in cuts:
                reached.add(edge.target)
    useful, carrying = set(loss_ends(scope)), []
    for edge in reversed(walked):
        if edge.target in useful and edge.id not in cuts:
            carrying.append(edge)
            useful.add(edge.source)
    if carrying:
        return LitEdges(_ids(carrying))
    return LitEdges(_ids(walked), _ids([edge for edge in walked if edge.id in cuts]))


def _between(graph: GraphModel, starts: list[int], ends: list[int]) -> list[EdgeRecord]:
    inside = graph.descendants(starts) & graph.ancestors(ends)
    return [edge for n in inside for edge in graph.edges.into(n).values() if edge.source in inside]


def _ids(edges: Iterable[EdgeRecord]) -> frozenset[int]:
    return frozenset(edge.id for edge in edges)
