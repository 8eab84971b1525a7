"""Predicted numbers against the actual ones, and against their residuals."""

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen

from gradloom.app.widgets.plots.plane import PlaneView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.evaluation.results import AxisRange, Scatter

_FEW_POINTS = 400
_MOST_RINGS = 12
_POINTS_A_BIN, _MOST_BINS = 25, 10


class ScatterView(PlaneView):
    """A perfect model's points lie on the dashed diagonal."""

    is_square = True

    def show_scatter(self, scatter: Scatter) -> None:
        self.scatter = scatter
        self.update()

    def spans(self) -> tuple[AxisRange, AxisRange]:
        points = self._points()
        actual = AxisRange.around(f"actual {self.scatter.name}", points)
        return actual, AxisRange("predicted", actual.low, actual.high)

    def row_at(self, point: QPointF) -> int | None:
        index = self.nearest(self._points(), point)
        return None if index is None else int(self.scatter.rows[index])

    def describe(self, point: QPointF) -> str:
        if (index := self.nearest(self._points(), point)) is None:
            return ""
        actual, predicted = self.scatter.actual[index], self.scatter.predicted[index]
        facts = {"Actual": actual, "Predicted": predicted, "Residual": actual - predicted}
        return "\n".join(f"{name}: {amount_text(value)}" for name, value in facts.items())

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, area, points = QPainter(self), self.area(), self._points()
        painter.fillRect(area, QColor(theme().field))
        self.paint_axes(painter)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        color = QColor(theme().accent)
        color.setAlphaF(0.7 if len(points) <= _FEW_POINTS else 0.4)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color)
        radius = 1.6 if area.height() < 200 else 2.6
        for x, y in self.pixels(points).tolist():
            painter.drawEllipse(QPointF(x, y), radius, radius)
        painter.setPen(QPen(QColor(theme().text), 1, Qt.PenStyle.DashLine))
        self._paint_guides(painter)
        for x, y in points[self.scatter.rows == self.current][:_MOST_RINGS].tolist():
            self.paint_ring(painter, (x, y))

    def _paint_guides(self, painter: QPainter) -> None:
        painter.drawLine(self.area().bottomLeft(), self.area().topRight())

    def _points(self) -> Array:
        return np.column_stack([self.scatter.actual, self.scatter.predicted])


class ResidualView(ScatterView):
    """What the model has left unexplained, with its mean along the predictions as a line."""

    is_square = False

    def spans(self) -> tuple[AxisRange, AxisRange]:
        scatter = self.scatter
        reach = np.abs(scatter.residuals).max()
        return (
            AxisRange.around(f"predicted {scatter.name}", scatter.predicted),
            AxisRange.around("actual minus predicted", np.array([-reach, reach])),
        )

    def _paint_guides(self, painter: QPainter) -> None:
        area, points = self.area(), self._points()
        level = area.center().y()
        painter.drawLine(QPointF(area.left(), level), QPointF(area.right(), level))
        if (bins := min(len(points) // _POINTS_A_BIN, _MOST_BINS)) > 1:
            groups = np.array_split(points[points[:, 0].argsort()], bins)
            means = self.pixels(np.array([group.mean(0) for group in groups]))
            painter.setPen(QPen(QColor(theme().series[1]), 2))
            painter.drawPolyline([QPointF(x, y) for x, y in means.tolist()])

    def _points(self) -> Array:
        return np.column_stack([self.scatter.predicted, self.scatter.residuals])
