"""A wire on the canvas, labelled with the shape that it carries."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPathItem, QStyleOptionGraphicsItem, QWidget

from gradloom.app.canvas.drawing import draw_text, shows_detail, text_width
from gradloom.app.canvas.wire_look import WireLook, glow_pen, wire_pen
from gradloom.app.theme import theme
from gradloom.core.graph.records import EdgeRecord

if TYPE_CHECKING:
    from gradloom.app.canvas.node_item import NodeItem

_GRIP = 12.0
_MARGIN = 9.0
_CROSS = 6.0
_TURN = 42.0
_LABEL_HEIGHT = 16.0
_LABEL_WIDTHS = 48.0, 220.0


def wire_path(start: QPointF, end: QPointF) -> QPainterPath:
    """A curve that leaves an output to the right and enters an input from the left."""
    across, down = end.x() - start.x(), end.y() - start.y()
    path = QPainterPath(start)
    if across > -_TURN or abs(down) < 2 * _TURN:
        reach = QPointF(max(abs(across) / 2, 30), 0)
        path.cubicTo(start + reach, end - reach, end)
        return path
    # Going back, it runs level between the two rows of nodes.
    turn, half = QPointF(_TURN, 0), QPointF(0, down / 2)
    path.cubicTo(start + turn, start + half + turn, start + half)
    path.lineTo(end - half)
    path.cubicTo(end - half - turn, end - turn, end)
    return path


class WireItem(QGraphicsPathItem):
    def __init__(self, edge: EdgeRecord, source: "NodeItem", target: "NodeItem") -> None:
        super().__init__()
        self.edge = edge
        self.source = source
        self.target = target
        self.label = ""
        self.look = WireLook()
        self.is_highlighted = False
        self._label_box = QRectF()
        self._bounds = QRectF()
        self.setZValue(-1)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)
        self.follow_nodes()

    def show_label(self, label: str) -> None:
        if label != self.label:
            self.label = label
            self.follow_nodes()
            self.update()

    def show_look(self, look: WireLook) -> None:
        if look != self.look:
            self.look = look
            self.setZValue(-0.5 if look.is_lit else -1)
            self.update()

    def highlight(self, is_highlighted: bool) -> None:
        self.is_highlighted = is_highlighted
        self.update()

    def distance_to(self, point: QPointF) -> float:
        along = (self.path().pointAtPercent(step / 64) for step in range(65))
        return min(QLineF(point, spot).length() for spot in along)

    def follow_nodes(self) -> None:
        start, end = self.source.port_position(None), self.target.port_position(self.edge.port)
        path = wire_path(start, end)
        self.prepareGeometryChange()
        # A level wire is often barely longer than its label, which would hide it.
        is_level = abs(end.y() - start.y()) < _LABEL_HEIGHT
        gap = end.x() - start.x()  # the nodes at either end would cover what overhangs it
        room = min(max(gap, _LABEL_WIDTHS[0]), _LABEL_WIDTHS[1]) if gap > 0 else _LABEL_WIDTHS[1]
        self._label_box = QRectF(0, 0, min(text_width(self.label) + 8, room), _LABEL_HEIGHT)
        self._label_box.moveCenter((start + end) / 2 - QPointF(0, 14 if is_level else 0))
        self._bounds = path.boundingRect().adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)
        self._bounds |= self._label_box
        self.setPath(path)

    def boundingRect(self) -> QRectF:
        return self._bounds

    def shape(self) -> QPainterPath:
        stroker = QPainterPathStroker()
        stroker.setWidth(_GRIP)
        return stroker.createStroke(self.path())

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        look, path, is_distant = self.look, self.path(), not shows_detail(painter)
        if self.is_highlighted or (look.is_lit and not look.is_blocking):
            painter.strokePath(path, glow_pen(is_distant))
        painter.strokePath(
            path, wire_pen(look, self.isSelected() or self.is_highlighted, is_distant)
        )
        if look.is_blocking:
            self._paint_cross(painter, path.pointAtPercent(0.5))
        elif self.label and not is_distant and not look.is_faded:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme().canvas))
            painter.drawRoundedRect(self._label_box, 4, 4)
            center = Qt.AlignmentFlag.AlignHCenter
            draw_text(painter, self._label_box, self.label, theme().muted, center)

    def _paint_cross(self, painter: QPainter, center: QPointF) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme().canvas))
        painter.drawEllipse(center, _MARGIN, _MARGIN)
        painter.setPen(QPen(QColor(theme().error), 3))
        for arm in (QPointF(_CROSS, _CROSS), QPointF(_CROSS, -_CROSS)):
            painter.drawLine(center - arm, center + arm)
