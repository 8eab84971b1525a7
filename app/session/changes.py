"""What kind of edit a list of the journal's changes amounts to."""

from collections.abc import Sequence

from gradloom.core.document.document import Document
from gradloom.core.graph.journal import Change
from gradloom.core.graph.records import EdgeTable, NodeTable

_ANALYSED = "data_source", "missing_tensors"


def alters_graph(changes: Sequence[Change]) -> bool:
    """Whether a node or an edge of any scope is affected."""
    return any(isinstance(change.table, NodeTable | EdgeTable) for change in changes)


def alters_model(document: Document, changes: Sequence[Change], *also: str) -> bool:
    """Whether the graph, its subgraphs or its data are affected, or a property named in `also`."""
    return alters_graph(changes) or any(
        change.table is document.graph.subgraphs
        or (change.table is document.properties and change.key in (*_ANALYSED, *also))
        for change in changes
    )


def leaves_outputs(document: Document, changes: Sequence[Change]) -> bool:
    """Whether the graph computes and trains as before. A threshold only reads its outputs."""
    return document.is_cosmetic(
        c for c in changes if not (c.table is document.properties and c.key == "threshold")
    )
