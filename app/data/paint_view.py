"""The decision map on which the user paints and erases points."""

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen

from gradloom.app.widgets.plots.points import PointsView, draw_marker
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.data.painting import Points, with_points
from gradloom.core.evaluation.results import AxisRange

# In pixels: the way between two points of a stroke, how far they stray, and the eraser's radius.
_SPACING, _SCATTER, _ERASER = 7, 4.0, 16
# Beyond the latest points, only some are drawn. The stride is prime, as classes may take turns.
_MOST_DRAWN, _STRIDE = 1500, 13


class PaintView(PointsView):
    stroked = Signal(str, object)
    """A stroke has ended: its title for Undo, and all the points that there now are."""

    def __init__(self) -> None:
        super().__init__()
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.brush: int | None = 0
        """The class to paint, or None to erase."""
        self.reach = 1.0
        """Both axes run this far either side of 0."""
        self.points: Points = ()
        self.validation = 0.0
        self.hint = ""
        """What to paint next, while the points will not do."""
        self.decisions: tuple[Array, Array] | None = None
        """The class that the model gives each cell, and its confidence."""
        self._before: Points | None = None
        """The points at the start of the stroke, while there is one."""
        self._is_erasing = False
        self._last, self._pointer = QPointF(), QPointF(-1, -1)
        self._random = np.random.default_rng(0)

    @property
    def is_in_stroke(self) -> bool:
        return self._before is not None

    def spans(self) -> tuple[AxisRange, AxisRange]:
        return AxisRange("x", -self.reach, self.reach), AxisRange("y", -self.reach, self.reach)

    def headroom(self) -> float:
        return 2

    def mousePressEvent(self, event: QMouseEvent) -> None:
        button = event.button()
        is_stroke = button in (Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton)
        if is_stroke and self._before is None and self.area().contains(event.position()):
            self._before = self.points
            self._is_erasing = self.brush is None or button == Qt.MouseButton.RightButton
            self._last = self._pointer = event.position()
            self._dab(self._last)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        while self.is_in_stroke and (way := QLineF(self._last, self._pointer)).length() >= _SPACING:
            way.setLength(_SPACING)
            self._last = way.p2()
            stray = self._random.normal(0, 0 if self._is_erasing else _SCATTER, 2)
            self._dab(self._last + QPointF(*stray.tolist()))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._before is not None and event.buttons() == Qt.MouseButton.NoButton:
            before, self._before = self._before, None
            if self.points != before:
                title = "Erase Points" if self._is_erasing else "Paint Points"
                self.stroked.emit(title, self.points)
            self.update()

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = QPointF(-1, -1)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, area = QPainter(self), self.area()
        painter.fillRect(area, theme().field)
        if self.decisions is not None:
            self.paint_decisions(painter, *self.decisions)
        self.paint_axes(painter)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setClipRect(area)
        painter.setPen(theme().muted)
        flags = Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop | Qt.TextFlag.TextWordWrap
        painter.drawText(area.adjusted(self.line, self.line, -self.line, 0), flags, self.hint)
        shown = (*self.points[:-_MOST_DRAWN:_STRIDE], *self.points[-_MOST_DRAWN:])
        colors, radius = list(map(QColor, theme().series)), self.radius(len(shown))
        ring = QPen(QColor(theme().muted), 1)
        for point, place in zip(shown, self._places(shown).tolist(), strict=True):
            draw_marker(painter, QPointF(*place), point.label, colors[point.label], radius)
            if point.rank < self.validation:
                painter.setPen(ring)
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawEllipse(QPointF(*place), radius + 2, radius + 2)
        if area.contains(self._pointer):
            self._paint_tool(painter)

    def _paint_tool(self, painter: QPainter) -> None:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self.brush is None or (self.is_in_stroke and self._is_erasing):
            painter.setPen(QPen(QColor(theme().text), 1.2, Qt.PenStyle.DashLine))
            painter.drawEllipse(self._pointer, _ERASER, _ERASER)
        else:
            painter.setPen(QPen(QColor(theme().series[self.brush]), 1.6))
            painter.drawEllipse(self._pointer, 2.5 * _SCATTER, 2.5 * _SCATTER)

    def _places(self, points: Points) -> Array:
        return self.pixels(np.array(points).reshape(-1, 4)[:, :2])

    def _dab(self, place: QPointF) -> None:
        if self._is_erasing:
            away = np.hypot(*(self._places(self.points) - (place.x(), place.y())).T)
            self.points = tuple(p for p, d in zip(self.points, away, strict=True) if d > _ERASER)
        elif self.brush is not None and self.area().contains(place):
            self.points = with_points(self.points, [self.point_at(place)], self.brush)
        self.update()
