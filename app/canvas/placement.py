"""Finds room for new nodes, or makes it."""

from collections.abc import Collection

from PySide6.QtCore import QPointF, QRectF

from gradloom.app.canvas.face import HEADER, WIDTH, node_height
from gradloom.app.layout import COLUMN_PITCH, ROW_PITCH, Position
from gradloom.app.workspace import Workspace

_CLEARANCE = 20.0


def whole(point: QPointF) -> Position:
    """Whole numbers keep a file's layout short."""
    return float(round(point.x())), float(round(point.y()))


def held_at(point: QPointF) -> Position:
    """The corner of a node that is held by its header."""
    return whole(point - QPointF(WIDTH / 2, HEADER / 2))


def box_of(workspace: Workspace, node_id: int) -> QRectF:
    x, y = workspace.document.positions.get(node_id, (0.0, 0.0))
    return QRectF(x, y, WIDTH, node_height(len(workspace.graph.ports(node_id))))


def beside(workspace: Workspace, node_id: int, columns: int = 1) -> Position:
    return whole(box_of(workspace, node_id).topLeft() + QPointF(columns * COLUMN_PITCH, 0))


def free_spot(
    workspace: Workspace, wanted: Position, port_count: int = 1, ignored: int | None = None
) -> Position:
    """The wanted corner, or the first below it at which a node would cover no other."""
    box = QRectF(*wanted, WIDTH, node_height(port_count))
    others = (box_of(workspace, n) for n in workspace.graph.nodes if n != ignored)
    grown = (other.adjusted(-_CLEARANCE, -_CLEARANCE, _CLEARANCE, _CLEARANCE) for other in others)
    for other in sorted(grown, key=QRectF.top):
        while box.intersects(other):
            box.translate(0, ROW_PITCH)
    return whole(box.topLeft())


def make_room(workspace: Workspace, node_id: int, source: int, targets: Collection[int]) -> None:
    """Give a node that was spliced in a column of its own, by pushing what follows to the right."""
    positions, graph = workspace.document.positions, workspace.graph
    start, row = box_of(workspace, source).topLeft().toTuple()
    ends = [x for target in targets if (x := box_of(workspace, target).x()) > start]
    x, y = positions[node_id]
    if ends:  # or else the wire runs back to another row
        x, y = max(x, start + COLUMN_PITCH), row if abs(y - row) < ROW_PITCH / 2 else y
        if (push := x + COLUMN_PITCH - min(ends)) > 0:
            for other in sorted(graph.nodes.keys() & positions.keys() - {node_id}):
                if positions[other][0] >= min(ends):
                    positions.put(other, (positions[other][0] + push, positions[other][1]))
    positions.put(node_id, free_spot(workspace, (x, y), len(graph.ports(node_id)), node_id))
