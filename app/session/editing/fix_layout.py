"""Positions for the nodes that a fix adds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gradloom.app.session.editing.placement import push_right, put_near
from gradloom.core.document.document import Document
from gradloom.core.graph.model import GraphModel
from gradloom.core.layout.arrange import COLUMN_PITCH, ROW_PITCH, Position, places_of


class _Seat(NamedTuple):
    """Where a node was before the fix, and what tells its replacement."""

    name: str
    parents: frozenset[int]
    position: Position | None


@contextmanager
def placing_new_nodes(document: Document) -> Iterator[None]:
    """Place the nodes that are added meanwhile, in whichever scope."""
    before = {
        graph.name: {
            node.id: _Seat(
                node.name, frozenset(graph.parents(node.id)), document.positions.get(node.id)
            )
            for node in graph.nodes.values()
        }
        for graph in document.graph.scopes()
    }
    yield
    for graph in document.graph.scopes():
        seats = before.get(graph.name, {})
        if graph.nodes.keys() - seats.keys():
            _place(document, graph, seats)


def _place(document: Document, graph: GraphModel, seats: dict[int, _Seat]) -> None:
    """Put each where the node that it replaces was, or else in a new column after its sources."""
    new = [node.id for node in graph.topological_order() if node.id not in seats]
    for node_id in new:
        document.positions.put(node_id, None)
    vacated = {n: seat for n, seat in seats.items() if n not in graph.nodes and seat.position}
    replaced: dict[int, int] = {}
    # Heirs go first, so that they move aside with the other nodes when a column is opened.
    for node_id in new:
        if (old := _predecessor(graph, node_id, vacated, replaced)) is not None:
            replaced[node_id] = old
            put_near(document, graph, node_id, vacated.pop(old).position or (0.0, 0.0))
    for node_id in new:
        if node_id not in replaced and places_of(document, graph.parents(node_id)):
            put_near(document, graph, node_id, _open_column(document, graph, node_id))
    for node_id in reversed(new):  # a Constant or an Input, and what only those feed
        if node_id not in document.positions:
            x, y = min(places_of(document, graph.children(node_id)).values(), default=(0.0, 0.0))
            put_near(document, graph, node_id, (x - COLUMN_PITCH, y + ROW_PITCH))


def _predecessor(
    graph: GraphModel, node_id: int, vacated: dict[int, _Seat], replaced: dict[int, int]
) -> int | None:
    """The removed node that had its name, or else one that read what it reads."""
    name = graph.nodes[node_id].name
    parents = {replaced.get(parent, parent) for parent in graph.parents(node_id)}
    names = {node.name for node in graph.nodes.values()}
    namesakes = [n for n, seat in vacated.items() if seat.name == name]
    alike = [n for n, seat in vacated.items() if seat.parents & parents and seat.name not in names]
    return next(iter(namesakes + alike), None)


def _open_column(document: Document, graph: GraphModel, node_id: int) -> Position:
    sources = graph.parents(node_id)
    x, y = max(places_of(document, sources).values())
    readers = _nearest_readers(document, graph, node_id)
    reader = min((place for place in readers if place[0] > x), default=None)
    if reader is None:
        return x + COLUMN_PITCH, y
    if (lack := x + 2 * COLUMN_PITCH - reader[0]) > 0:
        push_right(document, graph, reader[0], lack)
    # Level with a source that has other readers, it would seem to feed those too.
    is_shared = any(len(graph.children(source)) > 1 for source in sources)
    return x + COLUMN_PITCH, reader[1] if is_shared else y


def _nearest_readers(document: Document, graph: GraphModel, node_id: int) -> list[Position]:
    """The positions of its readers, or of theirs where those are new and have none yet."""
    found, waiting = [], graph.children(node_id)[:]
    while waiting:
        if (reader := waiting.pop()) in document.positions:
            found.append(document.positions[reader])
        else:
            waiting += graph.children(reader)
    return found
