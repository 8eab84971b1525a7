"""Finds room for new nodes, or makes it."""

from collections.abc import Collection
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF

from gradloom.app.session.workspace import Workspace
from gradloom.core.document.document import Document
from gradloom.core.graph.model import GraphModel
from gradloom.core.layout.arrange import (
    COLUMN_PITCH,
    ROW_PITCH,
    Placed,
    Position,
    places_of,
    room_for,
)
from gradloom.core.layout.boxes import HEADER, ROW_GAP, WIDTH, node_height
from gradloom.core.layout.previews import FULL_PREVIEW

_CLEARANCE = 20.0


def whole(point: QPointF) -> Position:
    """The position in whole numbers, which keep a file's layout short."""
    return float(round(point.x())), float(round(point.y()))


def held_at(point: QPointF) -> Position:
    """The corner of a node that is held by its header."""
    return whole(point - QPointF(WIDTH / 2, HEADER / 2))


def box_of(workspace: Workspace, node_id: int) -> QRectF:
    return _box(workspace.graph, node_id, workspace.document.positions.get(node_id, (0.0, 0.0)))


def beside(workspace: Workspace, node_id: int, columns: int = 1) -> Position:
    return whole(box_of(workspace, node_id).topLeft() + QPointF(columns * COLUMN_PITCH, 0))


def free_location(workspace: Workspace, wanted: Position, port_count: int = 1) -> Position:
    """The wanted corner, or the first below it at which a new node would cover no other."""
    others = places_of(workspace.document, workspace.graph.nodes)
    box = QRectF(*wanted, WIDTH, node_height(port_count) + FULL_PREVIEW)
    return _clear_of(workspace.graph, others, box)


def put_near(document: Document, graph: GraphModel, node_id: int, wanted: Position) -> None:
    """Move a node to the wanted corner, or as far below it as it takes to cover no other."""
    others = places_of(document, graph.nodes.keys() - {node_id})
    document.positions.put(node_id, _clear_of(graph, others, _box(graph, node_id, wanted)))


def make_room(workspace: Workspace, node_id: int, source: int, targets: Collection[int]) -> None:
    """Give a node that was spliced in a column of its own, by pushing what follows to the right."""
    positions, graph = workspace.document.positions, workspace.graph
    start, row = box_of(workspace, source).topLeft().toTuple()
    ends = [x for target in targets if (x := box_of(workspace, target).x()) > start]
    x, y = positions[node_id]
    if ends:  # or else the wire runs back to another row
        x, y = max(x, start + COLUMN_PITCH), row if abs(y - row) < ROW_PITCH / 2 else y
        if (push := x + COLUMN_PITCH - min(ends)) > 0:
            push_right(workspace.document, graph, min(ends), push)
    put_near(workspace.document, graph, node_id, (x, y))


def push_right(document: Document, graph: GraphModel, start: float, distance: float) -> None:
    """Move a scope's nodes and notes that begin at `start` or to the right of it."""
    for node_id, (x, y) in places_of(document, graph.nodes).items():
        if x >= start:
            document.positions.put(node_id, (x + distance, y))
    for note_id, note in list(document.notes.items()):
        if note.subgraph == graph.name and note.x >= start:
            document.notes.put(note_id, replace(note, x=note.x + distance))


def _box(graph: GraphModel, node_id: int, corner: Position) -> QRectF:
    return QRectF(*corner, *room_for(graph, node_id))


def _clear_of(graph: GraphModel, others: Placed, box: QRectF) -> Position:
    boxes = (_box(graph, node_id, corner) for node_id, corner in others.items())
    for other in sorted(boxes, key=QRectF.top):
        if box.intersects(other.adjusted(-_CLEARANCE, -_CLEARANCE, _CLEARANCE, _CLEARANCE)):
            box.moveTop(other.bottom() + ROW_GAP)
    return whole(box.topLeft())
