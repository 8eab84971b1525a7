"""An edge on the canvas."""

from itertools import pairwise
from typing import Protocol

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsRectItem, QStyleOptionGraphicsItem, QWidget

from gradloom.app.canvas.items.drawing import shows_detail
from gradloom.app.canvas.items.edge_style import EdgeLook, edge_pen, glow_pen
from gradloom.app.canvas.items.face import NodeAppearance
from gradloom.app.widgets.theme import theme
from gradloom.core.graph.records import EdgeRecord
from gradloom.core.layout.boxes import Box, Piece
from gradloom.core.layout.routing import Corners, Router, curve_reach

_GRIP = 12.0
_MARGIN = 9.0
_CROSS = 6.0
_BEND = 12.0
# From afar, an edge shorter than this is a straight line, and a longer one a few.
_STRAIGHT_LENGTH = 200.0
_STROKES = 8
_NO_PEN = QPen(Qt.PenStyle.NoPen)


def edge_path(start: QPointF, end: QPointF) -> QPainterPath:
    """A curve that leaves an output to the right and enters an input from the left."""
    path, reach = QPainterPath(start), QPointF(curve_reach(start.toTuple(), end.toTuple()), 0)
    path.cubicTo(start + reach, end - reach, end)
    return path


def _routed_path(corners: Corners) -> QPainterPath:
    """A route's curve, or its stretches with the bends rounded."""
    points = [QPointF(*corner) for corner in corners]
    if len(points) == 2:
        return edge_path(*points)
    path = QPainterPath(points[0])
    for before, bend, after in zip(points, points[1:], points[2:], strict=False):
        back, on = (before - bend).manhattanLength(), (after - bend).manhattanLength()
        if radius := min(
            _BEND,
            back / 2 if before is not points[0] else back,
            on / 2 if after is not points[-1] else on,
        ):
            path.lineTo(bend + (before - bend) * (radius / back))
            path.quadTo(bend, bend + (after - bend) * (radius / on))
    path.lineTo(points[-1])
    return path


class EdgeEnd(Protocol):
    """What an edge needs of a node's item."""

    node_id: int
    face: NodeAppearance
    area: QRectF
    edges: set["EdgeItem"]

    def port_position(self, port: int | None) -> QPointF: ...


class EdgeItem(QGraphicsRectItem):
    """The graphics item of an edge.

    Its rectangle is its bounds, which Qt then reads for every frame without calling Python.
    """

    def __init__(self, edge: EdgeRecord, source: EdgeEnd, target: EdgeEnd, router: Router) -> None:
        super().__init__()
        self.edge = edge
        self.source = source
        self.target = target
        self.look = EdgeLook()
        self.is_highlighted = False
        self.is_in_crowd = False
        """It is then drawn thin at any zoom, which is several times quicker."""
        self._router = router
        self._corners: Corners = ()
        self._path = QPainterPath()
        self._strokes: list[QLineF] = []
        self._grip: QPainterPath | None = None
        self._ends = QLineF()
        self.setPen(_NO_PEN)
        self.setZValue(-1)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)

    def path(self) -> QPainterPath:
        return self._path

    @property
    def strokes(self) -> list[QLineF]:
        """The edge as straight lines."""
        if not self._strokes and len(self._corners) > 2:
            self._strokes = [QLineF(x, y, u, v) for (x, y), (u, v) in pairwise(self._corners)]
        elif not self._strokes:
            path = self._path
            count = _STROKES if path.length() > _STRAIGHT_LENGTH else 1
            points = (path.pointAtPercent(step / count) for step in range(count + 1))
            self._strokes = [QLineF(start, end) for start, end in pairwise(points)]
        return self._strokes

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

    @property
    def is_routed(self) -> bool:
        return bool(self._corners)

    def follow_nodes(self) -> None:
        """Keep to its ports. It keeps its route if both ends have moved alike."""
        for end in (self.source, self.target):
            self._router.put(
                Piece("node", end.node_id),
                Box(*end.area.topLeft().toTuple(), *end.area.size().toTuple()),
            )
        ends = self._ports()
        shift = ends.p1() - self._ends.p1()
        if not self._corners or ends.p2() - self._ends.p2() != shift:
            self.find_route()
        elif not shift.isNull():
            self._ends, self._grip = ends, None
            self._corners = tuple((x + shift.x(), y + shift.y()) for x, y in self._corners)
            self._path.translate(shift)
            for stroke in self._strokes:
                stroke.translate(shift)
            self.setRect(self.rect().translated(shift))

    def find_route(self) -> None:
        ends = self._ends = self._ports()
        start, end = ends.p1().toTuple(), ends.p2().toTuple()
        wires = len(self.source.edges)
        self._take(self._router.route(self.edge.id, self.edge.source, start, end, wires))

    def stretch(self) -> None:
        """Join its ports by a plain curve, while there is no time to find a route."""
        ends = self._ends = self._ports()
        self._take((ends.p1().toTuple(), ends.p2().toTuple()))
        self._corners = ()

    def _ports(self) -> QLineF:
        start = self.mapFromScene(self.source.port_position(None))
        return QLineF(start, self.mapFromScene(self.target.port_position(self.edge.port)))

    def _take(self, corners: Corners) -> None:
        if corners != self._corners:
            self._corners, self._path = corners, _routed_path(corners)
            self._strokes, self._grip = [], None
            self.setRect(self._path.boundingRect().adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN))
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

    def _paint_cross(self, painter: QPainter, center: QPointF) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme().canvas))
        painter.drawEllipse(center, _MARGIN, _MARGIN)
        painter.setPen(QPen(QColor(theme().error), 3))
        for arm in (QPointF(_CROSS, _CROSS), QPointF(_CROSS, -_CROSS)):
            painter.drawLine(center - arm, center + arm)
