"""Restore: the edit that puts a document back as it was in a run."""

from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.graph.model import GraphModel


def restore_run(document: Document, run: RunRecord) -> None:
    """Restore a run as one edit. Without the run's weights the result is untrained, and keeps the
    tensors that training does not touch, such as the values of Inputs."""
    setup, weights, threshold = run.setup, document.weights, document.threshold
    with document.journal.transaction():
        missing = _missing_nodes(document.graph, setup.graph)
        weights.forget_orphans()
        weights.forget(set(filter(setup.graph.holds, missing)))
        document.forget_hyperparameters(missing)
        # A run from the command line may have no layout.
        placed = {n: place for n, place in document.positions.items() if n not in missing}
        document.positions.replace_with({**placed, **setup.positions})
        for node_id in missing:
            document.hidden_previews.put(node_id, None)
        _replace_graphs(document.graph, setup.graph)
        for name in ("notes", "muted", "properties"):
            getattr(document, name).take_from(getattr(setup, name))
        weights.ids.take_from(setup.weights.ids)
        if run.has_weights:
            for table, source in zip(weights.tables, setup.weights.tables, strict=True):
                table.take_from(source)
            document.curves = run.curves.compact()
            # A threshold is chosen after its run has been recorded.
            if threshold and threshold.weights == document.weights_checksum():
                document.properties.put("threshold", threshold)
        else:
            # Files hold no ids, so a grouping from before the file was opened has to be followed.
            weights.leave_calls(weights.values.orphans())
            weights.forget_orphans()
            weights.values.put_all(setup.values)
            document.reset_training()


def _missing_nodes(graph: GraphModel, wanted: GraphModel) -> set[int]:
    """The nodes that the wanted graph lacks. Their ids may be those of other nodes there."""
    return {
        node.id
        for scope in graph.scopes()
        for node in scope.nodes.values()
        if not wanted.holds(node.id) or wanted.node(node.id).type != node.type
    }


def _replace_graphs(graph: GraphModel, wanted: GraphModel) -> None:
    # All is removed before anything is added, since names, ids and ports may have changed hands.
    for scope in graph.scopes():
        scope.edges.replace_with({})
        scope.nodes.replace_with({})
    for name in [name for name in graph.subgraphs if name not in wanted.subgraphs]:
        graph.subgraphs.put(name, None)
    scopes = [(graph, wanted)] + [
        (graph.subgraphs.get(name) or graph.add_subgraph(name), subgraph)
        for name, subgraph in wanted.subgraphs.items()
    ]
    for scope, source in scopes:
        scope.nodes.put_all(source.nodes)
        scope.edges.put_all(source.edges)
