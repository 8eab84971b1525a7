"""Brings two setups to the same blocks, so that a node in one can be held against the other's."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from gradloom.core.errors import GraphError
from gradloom.core.graph.document import Document
from gradloom.core.graph.grouping import callers_of, inline
from gradloom.core.graph.interfaces import rename
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord


class Aligned(NamedTuple):
    before: GraphModel
    after: GraphModel
    renamed: dict[str, str]
    """The new name of a subgraph by its old."""
    grouped: dict[str, list[str]]
    """The blocks that were made of nodes, with the names of those."""
    ungrouped: dict[str, list[str]]


def aligned(before: Document, after: Document) -> Aligned:
    """Neither document is changed."""
    if before.graph.subgraphs.keys() == after.graph.subgraphs.keys():
        return Aligned(before.graph, after.graph, {}, {}, {})
    before, after = before.without_history(tensors=False), after.without_history(tensors=False)
    renamed = _follow_renames(before, after.graph)
    grouped = _open_blocks(after, before.graph)
    ungrouped = _open_blocks(before, after.graph)
    return Aligned(before.graph, after.graph, renamed, grouped, ungrouped)


def _follow_renames(document: Document, other: GraphModel) -> dict[str, str]:
    """A subgraph is known by its Outputs, which no grouping takes from it."""
    graph, renamed = document.graph, {}
    for name in _lacking(graph, other):
        for output in _also_in(other, graph.subgraphs[name].of_type("Output"))[:1]:
            new_name = other.owner_of(output.id).name
            if new_name is not None:
                with suppress(GraphError):  # the name is taken
                    rename(document, name, new_name)
                    renamed[name] = new_name
    return renamed


def _open_blocks(document: Document, other: GraphModel) -> dict[str, list[str]]:
    """Ungroup those that hold nodes which the other graph has elsewhere."""
    graph, opened = document.graph, {}
    # A block made of other new blocks holds such nodes only once those are opened.
    pending = _lacking(graph, other)
    while pending:
        name = pending.pop()
        subgraph = graph.subgraphs.get(name)
        members = _also_in(other, subgraph.by_age()) if subgraph else []
        if members and len(callers := callers_of(graph, name)) == 1:
            home = graph.owner_of(callers[0].id).name
            with suppress(GraphError):  # such as a While's body
                inline(document, callers[0].id)
                opened[name] = [node.name for node in members]
                if home is not None and home not in other.subgraphs:
                    pending.append(home)
    return opened


def _lacking(graph: GraphModel, other: GraphModel) -> list[str]:
    return sorted(graph.subgraphs.keys() - other.subgraphs.keys())


def _also_in(other: GraphModel, nodes: Iterable[NodeRecord]) -> list[NodeRecord]:
    """The name has to agree too, since a reopened file may hand out a deleted node's id again."""
    twins = ((node, other.node(node.id)) for node in nodes if other.holds(node.id))
    return [node for node, twin in twins if (node.type, node.name) == (twin.type, twin.name)]
