"""Puts a document back as it was in a run."""

from collections.abc import Mapping
from typing import Any

from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.graph.journal import JournalTable
from gradloom.core.graph.model import GraphModel


def restore_run(document: Document, run: RunRecord) -> None:
    """One edit. Without the run's weights the result is untrained, and keeps the tensors that
    training does not touch, such as the values of Inputs."""
    setup, history = run.setup, document.split_history
    with document.journal.transaction():
        strangers = _strangers(document.graph, setup.graph)
        _leave_calls(document, strangers)
        document.forget_tensors(strangers)
        document.forget_variations(strangers)
        # A run from the command line may have no layout.
        placed = {n: place for n, place in document.positions.items() if n not in strangers}
        _replace(document.positions, {**placed, **setup.positions})
        _replace_graphs(document.graph, setup.graph)
        for name in ("notes", "muted", "properties"):
            _replace(getattr(document, name), getattr(setup, name))
        if run.has_weights:
            for table, source in zip(document.tensor_tables, setup.tensor_tables, strict=True):
                _replace(table, source)
            document.curves = run.curves.compact()
        else:
            document.split_history = history  # of the frozen layers, which keep their weights
            document.reset_training()


def _strangers(graph: GraphModel, wanted: GraphModel) -> set[int]:
    """The nodes that the wanted graph lacks. Their ids may be those of other nodes there."""
    return {
        node.id
        for scope in graph.scopes()
        for node in scope.nodes.values()
        if not wanted.holds(node.id) or wanted.node(node.id).type != node.type
    }


def _leave_calls(document: Document, strangers: set[int]) -> None:
    """A node that has been grouped since the run takes its frozen or imported weights back out."""
    for key, value in sorted(document.values.items()):
        if key.node_id not in strangers and not strangers.isdisjoint(key.calls):
            home = key._replace(calls=tuple(call for call in key.calls if call not in strangers))
            if home not in document.values:
                document.values.put(home, value)


def _replace_graphs(graph: GraphModel, wanted: GraphModel) -> None:
    # All is removed before anything is added, since names, ids and ports may have changed hands.
    for scope in graph.scopes():
        _replace(scope.edges, {})
        _replace(scope.nodes, {})
    for name in [name for name in graph.subgraphs if name not in wanted.subgraphs]:
        graph.subgraphs.put(name, None)
    scopes = [(graph, wanted)] + [
        (graph.subgraphs.get(name) or graph.add_subgraph(name), subgraph)
        for name, subgraph in wanted.subgraphs.items()
    ]
    for scope, source in scopes:
        scope.nodes.put_all(source.nodes)
        scope.edges.put_all(source.edges)


def _replace(table: JournalTable[Any, Any], entries: Mapping[Any, Any]) -> None:
    for key in [key for key in table if key not in entries]:
        table.put(key, None)
    table.put_all(entries)
