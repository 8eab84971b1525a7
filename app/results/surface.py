"""The decision surface over the plane of two features, with the rows on top."""

from functools import cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF

from gradloom.app.widgets.images import image_of
from gradloom.app.widgets.plots.painted_view import LEFT, channels, tinted, write
from gradloom.app.widgets.plots.plane import PlaneView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.evaluation.results import AxisRange, Surface

# The corners of each class's marker. Their number shares no factor with that of the colours.
_CORNERS = (16, 3, 4, 5, -3)
_KEY_WIDTH = 18


class SurfaceView(PlaneView):
    def show_surface(self, surface: Surface) -> None:
        self.surface = surface
        self.update()

    def spans(self) -> tuple[AxisRange, AxisRange]:
        return self.surface.x, self.surface.y

    def margin(self) -> float:
        texts = self.surface.labels or [amount_text(end) for end in self._ends()]
        return min(self.width_of(texts) + _KEY_WIDTH + 2, 0.27 * self.width())

    def describe(self, point: QPointF) -> str:
        surface, area = self.surface, self.area()
        if not area.contains(point):
            return ""
        across = (point.x() - area.left()) / area.width()
        up = (area.bottom() - point.y()) / area.height()
        side = len(surface.predicted)
        cell = min(int(up * side), side - 1), min(int(across * side), side - 1)
        lines = [
            f"{span.name}: {amount_text(span.low + share * (span.high - span.low))}"
            for span, share in zip(self.spans(), (across, up), strict=True)
        ]
        sureness = "" if surface.confidence is None else f" ({surface.confidence[cell]:.0%})"
        lines.append(f"Predicted: {self._text(surface.predicted[cell])}{sureness}")
        if (index := self.nearest(surface.points, point)) is not None:
            ringed = " (ringed, since the model gets it wrong)" if surface.is_wrong[index] else ""
            lines.append(f"Actual: {self._text(surface.actual[index])}{ringed}")
        return "\n".join(lines)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, surface, area = QPainter(self), self.surface, self.area()
        strength = np.full(surface.predicted.shape, 0.7)
        if surface.confidence is not None:
            chance = 1 / max(len(surface.labels), 2)
            strength = 0.12 + 0.33 * (surface.confidence - chance) / (1 - chance)
        ground = tinted(theme().field, self._colors(surface.predicted), strength.clip(0, 1))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(area, image_of(ground[::-1]))
        self.paint_axes(painter)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        radius = 2.3 if area.height() < 200 else 4.0
        places, colors = self.pixels(surface.points), self._colors(surface.actual)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(QColor(theme().text), radius / 4))
        for place in places[surface.is_wrong].tolist():
            painter.drawEllipse(QPointF(*place), 1.6 * radius, 1.6 * radius)
        for place, value, color in zip(places.tolist(), surface.actual, colors, strict=True):
            self._mark(painter, QPointF(*place), value, color, radius)
        key = QRectF(area.right(), area.top(), self.margin(), area.height())
        (self._paint_classes if surface.labels else self._paint_ramp)(painter, key)

    def _mark(
        self, painter: QPainter, place: QPointF, value: float, color: Array, radius: float
    ) -> None:
        corners = _CORNERS[int(value) % len(_CORNERS) if self.surface.labels else 0]
        painter.setPen(QPen(QColor(theme().field), 0.6))
        painter.setBrush(QColor(*map(int, color)))
        painter.drawPolygon(_marker(corners, radius).translated(place))

    def _paint_classes(self, painter: QPainter, key: QRectF) -> None:
        labels, line = self.surface.labels, self.line
        fitting = max(int(key.height() // line), 1)
        for index, text in enumerate(labels[:fitting]):
            box = QRectF(key.left() + _KEY_WIDTH, key.top() + index * line, 0, line)
            box.setRight(key.right())
            if index == fitting - 1 and len(labels) > fitting:
                text = "…"
            else:
                place = QPointF(key.left() + _KEY_WIDTH / 2 + 1, box.center().y())
                self._mark(painter, place, index, self._colors(np.array(index)), 4)
            write(painter, box, text, theme().text, LEFT)

    def _paint_ramp(self, painter: QPainter, key: QRectF) -> None:
        low, high = self._ends()
        ramp = image_of(self._colors(np.linspace(high, low, 64)[:, None]))
        painter.drawImage(QRectF(key.left() + 6, key.top(), 8, key.height()), ramp)
        for value, top in ((high, key.top()), (low, key.bottom() - self.line)):
            box = QRectF(key.left() + _KEY_WIDTH, top, key.width() - _KEY_WIDTH, self.line)
            write(painter, box, amount_text(value), theme().muted, LEFT)

    def _ends(self) -> tuple[float, float]:
        """The range of the actual values, so that a colour keeps its meaning in training."""
        return float(self.surface.actual.min()), float(self.surface.actual.max())

    def _colors(self, values: Array) -> Array:
        if self.surface.labels:
            palette = channels(theme().series)
            return np.take(palette, values, axis=0, mode="wrap")
        ramp = channels(theme().gradient_ramp)
        stops = np.linspace(*self._ends(), len(ramp))
        return np.stack([np.interp(values, stops, channel) for channel in ramp.T], axis=-1)

    def _text(self, value: float) -> str:
        labels = self.surface.labels
        return labels[int(value)] if labels else amount_text(value)


@cache
def _marker(corners: int, radius: float) -> QPolygonF:
    """A regular polygon that points up, or down for a negative number of corners."""
    angles = np.arange(abs(corners)) * 2 * np.pi / corners
    reach = np.sign(corners) * radius * (1 + 3 / corners**2)
    return QPolygonF([QPointF(reach * np.sin(a), -reach * np.cos(a)) for a in angles])
