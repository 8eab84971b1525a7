"""An edge on the canvas, labelled with the shape that it carries."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Protocol

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsRectItem, QStyleOptionGraphicsItem, QWidget

from gradloom.app.canvas.items.drawing import canvas_font, shows_detail, text_width
from gradloom.app.canvas.items.edge_style import EdgeLook, edge_pen, glow_pen
from gradloom.app.canvas.items.face import NodeAppearance
from gradloom.app.widgets.theme import theme
from gradloom.core.graph.records import EdgeRecord

_GRIP = 12.0
_MARGIN = 9.0
_CROSS = 6.0
_TURN = 42.0
_LABEL_HEIGHT = 14.0
_LABEL_BASELINE = 11.0
_LABEL_PADDING = 6.0
_WIDEST_LABEL = 220
_MOST_LABEL_LINES = 3
# From afar, an edge shorter than this is a straight line, and a longer one a few.
_STRAIGHT_LENGTH = 200.0
_STROKES = 8
_NO_PEN = QPen(Qt.PenStyle.NoPen)


def edge_path(start: QPointF, end: QPointF) -> QPainterPath:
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


@lru_cache(maxsize=4096)
def label_lines(label: str, room: int) -> tuple[str, ...]:
    """The label's lines, tightened and then wrapped to fit between two nodes, or else none."""
    if text_width(label) <= room:
        return (label,) if label else ()
    lines = [""]
    for word in re.split(r"(?<=[× ])", label.replace(" × ", "×")):
        if lines[-1] and text_width((lines[-1] + word).rstrip()) > room:
            lines.append("")
        lines[-1] += word
    fitted = tuple(line.rstrip() for line in lines)
    does_fit = len(fitted) <= _MOST_LABEL_LINES and max(map(text_width, fitted)) <= room
    return fitted if does_fit else ()


class EdgeEnd(Protocol):
    """What an edge needs of a node's item."""

    face: NodeAppearance
    area: QRectF

    def port_position(self, port: int | None) -> QPointF: ...


class EdgeItem(QGraphicsRectItem):
    """The graphics item of an edge.

    Its rectangle is its bounds, which Qt then reads for every frame without calling Python.
    """

    def __init__(self, edge: EdgeRecord, source: EdgeEnd, target: EdgeEnd) -> None:
        super().__init__()
        self.edge = edge
        self.source = source
        self.target = target
        self.label = source.face.shape
        self.label_lines: tuple[str, ...] = ()
        self.look = EdgeLook()
        self.is_highlighted = False
        self.is_in_crowd = False
        """It is then drawn thin at any zoom, which is several times quicker."""
        self._label_box = QRectF()
        self._path = QPainterPath()
        self._strokes: list[QLineF] = []
        self._grip: QPainterPath | None = None
        self._ends = QLineF()
        self.setPen(_NO_PEN)
        self.setZValue(-1)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)
        self.follow_nodes()

    def path(self) -> QPainterPath:
        return self._path

    @property
    def strokes(self) -> list[QLineF]:
        """The edge as straight lines."""
        if not self._strokes:
            path = self._path
            count = _STROKES if path.length() > _STRAIGHT_LENGTH else 1
            points = (path.pointAtPercent(step / count) for step in range(count + 1))
            self._strokes = [QLineF(start, end) for start, end in pairwise(points)]
        return self._strokes

    def show_label(self, label: str) -> None:
        if label != self.label:
            self.label = label
            self._place_label()

    def show_look(self, look: EdgeLook) -> None:
        if look != self.look:
            if look.is_lit != self.look.is_lit:
                self.setZValue(-0.5 if look.is_lit else -1)
            self.look = look
            self.update()

    def highlight(self, is_highlighted: bool) -> None:
        self.is_highlighted = is_highlighted
        self.scene().update(self.rect())

    def distance_to(self, point: QPointF) -> float:
        along = (self.path().pointAtPercent(step / 64) for step in range(65))
        return min(QLineF(point, location).length() for location in along)

    def follow_nodes(self) -> None:
        start = self.mapFromScene(self.source.port_position(None))
        end = self.mapFromScene(self.target.port_position(self.edge.port))
        shift, last_end = start - self._ends.p1(), self._ends.p2()
        self._ends, self._grip = QLineF(start, end), None
        if end - last_end == shift and not self._path.isEmpty():  # both ends have moved alike
            self._path.translate(shift)
            self._label_box.translate(shift)
            for stroke in self._strokes:
                stroke.translate(shift)
            self.setRect(self.rect().translated(shift))
        else:
            self._path, self._strokes = edge_path(start, end), []
            self._place_label()

    def _place_label(self) -> None:
        start, end = self._ends.p1(), self._ends.p2()
        gap = end.x() - start.x()  # the nodes at either end would cover what overhangs it
        drop = abs(end.y() - start.y())
        is_between = gap > 0 and drop < self.source.area.height() + self.target.area.height()
        room = min(int(gap - 2 * _LABEL_PADDING), _WIDEST_LABEL) if is_between else _WIDEST_LABEL
        lines = self.label_lines = label_lines(self.label, room)
        width = max(map(text_width, lines), default=0) + _LABEL_PADDING
        box = self._label_box = QRectF(0, 0, width, len(lines) * _LABEL_HEIGHT)
        # A horizontal edge is often barely longer than its label, which would hide it.
        lift = box.height() / 2 + 7 if drop < _LABEL_HEIGHT else 0
        box.moveCenter((start + end) / 2 - QPointF(0, lift))
        self.setRect(self._path.boundingRect().adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN) | box)
        self.update()

    def collidesWithPath(
        self,
        path: QPainterPath,
        mode: Qt.ItemSelectionMode = Qt.ItemSelectionMode.IntersectsItemShape,
    ) -> bool:
        """A quick hit test: a rubber band asks it of thousands, most of which start inside it."""
        return path.contains(self._ends.p1()) or super().collidesWithPath(path, mode)

    def shape(self) -> QPainterPath:
        if self._grip is None:
            stroker = QPainterPathStroker()
            stroker.setWidth(_GRIP)
            self._grip = stroker.createStroke(self._path)
        return self._grip

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        look, path, is_distant = self.look, self.path(), not shows_detail(painter)
        is_thin = is_distant or self.is_in_crowd
        if self.is_highlighted or (look.is_lit and not look.is_blocking):
            painter.strokePath(path, glow_pen(is_distant))
        painter.strokePath(path, edge_pen(look, self.isSelected() or self.is_highlighted, is_thin))
        if look.is_blocking:
            self._paint_cross(painter, path.pointAtPercent(0.5))
        elif self.label_lines and not is_distant and not look.is_faded:
            colors = theme()
            painter.fillRect(self._label_box, QColor(colors.canvas))
            painter.setFont(canvas_font())
            painter.setPen(QColor(colors.muted))
            top = self._label_box.top() + _LABEL_BASELINE
            for row, line in enumerate(self.label_lines):
                left = self._label_box.center().x() - text_width(line) / 2
                painter.drawText(QPointF(left, top + row * _LABEL_HEIGHT), line)

    def _paint_cross(self, painter: QPainter, center: QPointF) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme().canvas))
        painter.drawEllipse(center, _MARGIN, _MARGIN)
        painter.setPen(QPen(QColor(theme().error), 3))
        for arm in (QPointF(_CROSS, _CROSS), QPointF(_CROSS, -_CROSS)):
            painter.drawLine(center - arm, center + arm)
