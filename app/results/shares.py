"""A plot of one share against another, on equal axes from 0."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from gradloom.app.widgets.plots.plane import PlaneView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.results import AxisRange

_INSET = 7
_LEAST_FOR_FIFTHS = 170
"""The pixels from which an axis is marked at every fifth, and not only at its middle."""


class SharePlane(PlaneView):
    axis_names = "", ""
    reach = 1.0
    """Where both axes end."""

    def spans(self) -> tuple[AxisRange, AxisRange]:
        across, up = self.axis_names
        return AxisRange(across, 0, self.reach), AxisRange(up, 0, self.reach)

    def margin(self) -> float:
        return self.width_of(["100%"]) / 2

    def x_ticks(self) -> dict[float, str]:
        return _ticks(self.reach, self.area().width() / 1.2)

    def y_ticks(self) -> dict[float, str]:
        ticks = _ticks(self.reach, min(self.width(), self.height()) - self.headroom())
        return {share: text for share, text in ticks.items() if share}  # the axes share their 0

    def foot(self) -> QRectF:
        """The lowest line of text within the axes."""
        area = self.area().adjusted(_INSET, 0, -_INSET, -_INSET / 2)
        return QRectF(area.left(), area.bottom() - self.line, area.width(), self.line)

    def paint_ground(self, painter: QPainter) -> None:
        """Paint the field, its grid and the axes."""
        painter.fillRect(self.area(), QColor(theme().field))
        grid = QColor(theme().border)
        grid.setAlphaF(0.45)
        painter.setPen(grid)
        for share in self.x_ticks():
            painter.drawLine(self.place_of((share, 0)), self.place_of((share, 1)))
        for share in self.y_ticks():
            painter.drawLine(self.place_of((0, share)), self.place_of((1, share)))
        self.paint_axes(painter, self.x_ticks())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def paint_line(self, painter: QPainter, points: Array, color: str, width: float = 2) -> None:
        painter.setPen(QPen(QColor(color), width, j=Qt.PenJoinStyle.RoundJoin))
        painter.drawPolyline(self._polygon(points))

    def paint_guide(self, painter: QPainter, points: Array) -> None:
        painter.setPen(QPen(QColor(theme().muted), 1, Qt.PenStyle.DashLine))
        painter.drawPolyline(self._polygon(points))

    def paint_under(self, painter: QPainter, points: Array, color: str) -> None:
        """Tint the area under a line that runs from left to right."""
        tint = QColor(color)
        tint.setAlphaF(0.12)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(tint)
        painter.drawPolygon(self._polygon(np.vstack([points, (points[-1, 0], 0), (0, 0)])))

    def _polygon(self, points: Array) -> QPolygonF:
        return QPolygonF([QPointF(x, y) for x, y in self.pixels(points).tolist()])


def _ticks(reach: float, pixels: float) -> dict[float, str]:
    steps = 5 if pixels >= _LEAST_FOR_FIFTHS else 2
    shares = (reach * step / steps for step in range(steps + 1))
    return {share: f"{100 * share:g}%" for share in shares}
