"""Draws a starter whose nodes have places of their own."""

from typing import Any

from gradloom.core.document.document import Document

ACROSS, DOWN = 180.0, 204.0


class Drawing:
    """Adds nodes to the top level or to a new subgraph, each at a column and a row."""

    def __init__(self, document: Document, subgraph: str = "") -> None:
        self._positions = document.positions
        self._graph = document.graph.add_subgraph(subgraph) if subgraph else document.graph

    def add(
        self, at: tuple[float, float], type_name: str, name: str, *parents: int, **settings: Any
    ) -> int:
        node = self._graph.add_node(type_name, name, settings).id
        self._positions.put(node, (at[0] * ACROSS, at[1] * DOWN))
        for port, parent in enumerate(parents):
            self._graph.connect(parent, node, port)
        return node
