"""A view with two axes and points between them."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter

from gradloom.app.widgets.plots.painted_view import RIGHT, PaintedView, write, write_upward
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.results import AxisRange

_GAP = 4
_HOVER_DISTANCE = 7
_PIXELS_A_TICK = 45


class PlaneView(PaintedView):
    def spans(self) -> tuple[AxisRange, AxisRange]:
        raise NotImplementedError

    def margin(self) -> float:
        """The room to keep free on the right."""
        return _GAP

    def area(self) -> QRectF:
        left = self.line + self.width_of(list(self._y_ticks().values())) + _GAP + 2
        width, height = self.width() - left - self.margin(), self.height() - 2 * self.line - 3
        return QRectF(left, 2, max(width, 1), max(height, 1))

    def pixels(self, points: Array) -> Array:
        """Where (x, y) points lie in the widget."""
        area, (x, y) = self.area(), self.spans()
        shares = (points - (x.low, y.low)) / (x.high - x.low, y.high - y.low)
        placed: Array = shares * (area.width(), -area.height()) + (area.left(), area.bottom())
        return placed

    def nearest(self, points: Array, pointer: QPointF) -> int | None:
        distances = np.hypot(*(self.pixels(points) - (pointer.x(), pointer.y())).T)
        return int(distances.argmin()) if distances.min() <= _HOVER_DISTANCE else None

    def paint_axes(self, painter: QPainter, x_ticks: dict[float, str] | None = None) -> None:
        area, (x, y), line, ink = self.area(), self.spans(), self.line, theme().muted
        painter.setPen(theme().border)
        painter.drawRect(area)
        for value, text in (x_ticks or ticks(x, area.width() / 1.5)).items():
            width = self.width_of([text])
            left = area.left() + (value - x.low) / (x.high - x.low) * area.width() - width / 2
            box = QRectF(min(left, self.width() - width), area.bottom() + 1, width, line)
            write(painter, box, text, ink)
        for value, text in self._y_ticks().items():
            top = area.bottom() - (value - y.low) / (y.high - y.low) * area.height() - line / 2
            write(painter, QRectF(0, max(top, -2), area.left() - _GAP, line), text, ink, RIGHT)
        write(painter, QRectF(area.left(), area.bottom() + line, area.width(), line), x.name, ink)
        write_upward(painter, QRectF(0, 0, line, area.bottom() + line), y.name, ink)

    def _y_ticks(self) -> dict[float, str]:
        return ticks(self.spans()[1], self.height())


def ticks(span: AxisRange, pixels: float) -> dict[float, str]:
    """Round values within the span, with their labels."""
    rough = (span.high - span.low) / max(pixels / _PIXELS_A_TICK, 3)
    power = 10.0 ** math.floor(math.log10(rough))
    step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= 0.7 * rough)
    multiples = range(math.ceil(span.low / step), math.floor(span.high / step) + 1)
    return {n * step: f"{n * step:,.9g}" for n in multiples}
