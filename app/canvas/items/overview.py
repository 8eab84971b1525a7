"""Draws many nodes and edges from afar, in one call for each colour instead of one for each."""

from collections import defaultdict
from collections.abc import Iterable

from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from gradloom.app.canvas.items.edge_item import EdgeItem
from gradloom.app.canvas.items.edge_style import EdgeLook, hairline_pen
from gradloom.app.canvas.items.node_item import NodeItem, flattened


def draw_edges(painter: QPainter, edges: Iterable[EdgeItem]) -> None:
    batches: dict[tuple[EdgeLook, bool], list[QLineF]] = defaultdict(list)
    for edge in edges:
        if edge.isVisible():
            batches[edge.look, edge.is_highlighted or edge.isSelected()] += edge.strokes
    for (look, is_selected), lines in batches.items():
        painter.setPen(hairline_pen(look, is_selected))
        painter.drawLines(lines)


def draw_nodes(painter: QPainter, nodes: Iterable[NodeItem]) -> None:
    batches: dict[tuple[str, bool, float], list[QRectF]] = defaultdict(list)
    for node in nodes:
        batches[node.distant_color(), node.face.is_bypassed, node.opacity()].append(node.area)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setPen(Qt.PenStyle.NoPen)
    for (color, is_bypassed, opacity), boxes in batches.items():
        painter.setOpacity(opacity)
        painter.setBrush(QColor(color))
        painter.drawRects([flattened(box) for box in boxes] if is_bypassed else boxes)
    painter.restore()
