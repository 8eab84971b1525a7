"""Which wires and nodes of one level tell the story of a finding, or of a node's gradient."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from gradloom.core.analysis import Analysis, Finding
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import EdgeRecord
from gradloom.core.graph.scopes import Level, locate

# These go wrong where their operands meet, and nothing flows on from there.
_STRUCTURAL = (
    "unconnected-input",
    "unknown-node-type",
    "shape-mismatch",
    "dtype-conflict",
    "dtype-risk",
)


class LitWires(NamedTuple):
    """Edge ids."""

    lit: frozenset[int] = frozenset()
    blocking: frozenset[int] = frozenset()
    """Those of the lit wires at which the gradient is lost."""


def cut_wires(level: Level, analysis: Analysis | None) -> set[int]:
    if analysis is None or not analysis.severing_edges():
        return set()
    edges = level.graph.edges.values()
    return {e.id for e in edges if analysis.is_severing(level.path_to(e.target), e.port)}


def loss_ends(level: Level) -> list[int]:
    """Where gradients enter a level."""
    graph = level.graph
    return [node.id for node in (graph.of_type("Output") if level.route else graph.losses())]


def deployed_nodes(level: Level) -> set[int]:
    """The nodes that the outputs need. With no Output, the losses' predictions stand in."""
    graph = level.graph
    ends = [node.id for node in graph.of_type("Output")]
    ends = ends or [e.source for loss in graph.losses() if (e := graph.edges.into(loss.id).get(0))]
    return graph.ancestors(ends) if ends else set(graph.nodes)


def trace_finding(level: Level, finding: Finding, cuts: Collection[int]) -> LitWires:
    graph = level.graph
    spots = filter(None, (locate(graph.root, name) for name in finding.nodes))
    named = [node_id for spot in spots if (node_id := level.stand_in(spot)) is not None]
    if not named:
        return LitWires()
    if finding.code in _STRUCTURAL:
        return LitWires(_ids(graph.edges.into(named[0]).values()))
    if finding.code == "dead-parameter" and len(set(named)) > 1:
        wires = _between(graph, named[:1], named[1:])
        return LitWires(_ids(wires), _ids([e for e in wires if e.target == named[-1]]))
    ends = loss_ends(level)
    if finding.impact == "inference-output":
        ends = list(deployed_nodes(level))
    elif finding.impact == "local":
        ends = []
    wires = _between(graph, named[:1], ends) + _between(graph, named, named)
    if finding.code == "severed-loss-term":
        blocking = [e for e in graph.edges.into(named[0]).values() if e.id in cuts]
        return LitWires(_ids(wires + blocking), _ids(blocking))
    return LitWires(_ids(wires))


def trace_to_loss(level: Level, node_id: int, cuts: Collection[int]) -> LitWires:
    """Every path that brings the node a gradient. With none, the paths as far as their cuts."""
    wires = _between(level.graph, [node_id], loss_ends(level))
    order = {node.id: place for place, node in enumerate(level.graph.topological_order())}
    reached, walked = {node_id}, []
    for edge in sorted(wires, key=lambda e: order[e.source]):
        if edge.source in reached:
            walked.append(edge)
            if edge.id not in cuts:
                reached.add(edge.target)
    useful, carrying = set(loss_ends(level)), []
    for edge in reversed(walked):
        if edge.target in useful and edge.id not in cuts:
            carrying.append(edge)
            useful.add(edge.source)
    if carrying:
        return LitWires(_ids(carrying))
    return LitWires(_ids(walked), _ids([edge for edge in walked if edge.id in cuts]))


def _between(graph: GraphModel, starts: list[int], ends: list[int]) -> list[EdgeRecord]:
    inside = graph.descendants(starts) & graph.ancestors(ends)
    return [edge for n in inside for edge in graph.edges.into(n).values() if edge.source in inside]


def _ids(edges: Iterable[EdgeRecord]) -> frozenset[int]:
    return frozenset(edge.id for edge in edges)
