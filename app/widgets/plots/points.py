"""Rows of the data as points, coloured and shaped by class or coloured by a number, with a key."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from gradloom.app.widgets.images import image_of
from gradloom.app.widgets.plots.painted_view import LEFT, channels, tinted, write
from gradloom.app.widgets.plots.plane import PlaneView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text

# The corners of each class's marker. Their number shares no factor with that of the colours.
_CORNERS = (16, 3, 4, 5, -3)
_MOST_KEY_LINES = 2
_GAP = 5


class PointsView(PlaneView):
    """A square plane under the key to its points."""

    is_square = True
    labels: Sequence[str] = ()
    """Of the classes. Without any, `values` are numbers."""
    values: Array | None = None
    """What colours each point."""
    value_name = ""

    def headroom(self) -> float:
        if self.values is None:
            return 2
        return (self._key_boxes()[-1].bottom() if self.labels else self.line) + _GAP

    def colors(self, values: Array) -> Array:
        if self.labels:
            return np.take(channels(theme().series), values, axis=0, mode="wrap")
        ramp = channels(theme().gradient_ramp)
        stops = np.linspace(*self._ends(), len(ramp))
        return np.stack([np.interp(values, stops, channel) for channel in ramp.T], axis=-1)

    def text_of(self, value: float) -> str:
        return self.labels[int(value)] if self.labels else amount_text(value)

    def radius(self, count: int) -> float:
        """The radius of a marker among so many."""
        return float(np.clip(0.15 * self.area().height() / np.sqrt(max(count, 1)), 2.5, 4.2))

    def paint_decisions(
        self, painter: QPainter, predicted: Array, confidence: Array | None
    ) -> None:
        """Tint the plane by each cell's prediction, and the more so the surer that is."""
        strength = np.full(predicted.shape, 0.7)
        if confidence is not None:
            chance = 1 / max(len(self.labels), 2)
            strength = 0.12 + 0.33 * np.maximum(confidence - chance, 0) / (1 - chance)
        ground = tinted(theme().field, self.colors(predicted), strength.clip(0, 1))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(self.area(), image_of(ground[::-1]))

    def paint_points(self, painter: QPainter, points: Array) -> None:
        """Draw the points that are finite, and the key."""
        radius, values = self.radius(len(points)), self.values
        if values is None:
            colors = channels([theme().accent]).repeat(len(points), 0)
        else:
            colors = self.colors(values)
        kinds = values.tolist() if self.labels and values is not None else [0] * len(points)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        places, shades = self.pixels(points).tolist(), colors.astype(int).tolist()
        for index in np.flatnonzero(np.isfinite(points).all(1)).tolist():
            draw_marker(
                painter, QPointF(*places[index]), kinds[index], QColor(*shades[index]), radius
            )
        if values is not None:
            (self._paint_classes if self.labels else self._paint_ramp)(painter)

    def _key_boxes(self) -> list[QRectF]:
        """A box for each class that fits in a few lines."""
        line, boxes, left, top = self.line, list[QRectF](), 0.0, 0.0
        for text in self.labels:
            width = min(self.width_of([text]), self.width() / 3) + 1.5 * line
            if boxes and left + width - line / 2 > self.width():
                left, top = 0, top + line
            if top >= _MOST_KEY_LINES * line:
                break
            boxes.append(QRectF(left, top, width, line))
            left += width
        return boxes

    def _paint_classes(self, painter: QPainter) -> None:
        boxes, line = self._key_boxes(), self.line
        indent = self.area().center().x() - max(box.right() for box in boxes) / 2
        indent = max(min(indent, self.width() - max(box.right() for box in boxes)), 0)
        for index, box in enumerate(box.translated(indent, 0) for box in boxes):
            if index == len(boxes) - 1 and (more := len(self.labels) - index) > 1:
                write(painter, box, f"+{more:,}", theme().muted, LEFT)
                break
            color = QColor(*map(int, self.colors(np.array(index))))
            middle = QPointF(box.left() + line / 2, box.center().y())
            draw_marker(painter, middle, index, color, line / 4)
            write(painter, box.adjusted(line, 0, 0, 0), self.labels[index], theme().text, LEFT)

    def _paint_ramp(self, painter: QPainter) -> None:
        area, line, (low, high) = self.area(), self.line, self._ends()
        left = area.left()
        for text, ink in ((self.value_name, theme().text), (amount_text(low), theme().muted)):
            width = min(self.width_of([text]), area.width() / 3)
            write(painter, QRectF(left, 0, width, line), text, ink, LEFT)
            left += width + _GAP * bool(text)
        end = self.width_of([amount_text(high)])
        bar = QRectF(left, line / 4, max(area.right() - end - _GAP - left, line), line / 2)
        painter.drawImage(bar, image_of(self.colors(np.linspace(low, high, 64)[None])))
        write(painter, QRectF(bar.right() + _GAP, 0, end, line), amount_text(high), theme().muted)

    def _ends(self) -> tuple[float, float]:
        """The range of the actual values, so that a colour keeps its meaning in training."""
        assert self.values is not None
        return float(self.values.min()), float(self.values.max())


def draw_marker(painter: QPainter, place: QPointF, kind: int, color: QColor, radius: float) -> None:
    """Draw a class's marker. Once the colours have all been used, they come again hollow."""
    ground, is_hollow = QColor(theme().field), kind // len(theme().series) % 2
    painter.setPen(QPen(color, radius / 2.2) if is_hollow else QPen(ground, 0.6))
    painter.setBrush(ground if is_hollow else color)
    corners = _CORNERS[kind % len(_CORNERS)]
    painter.drawPolygon(_polygon(corners, round(radius, 1)).translated(place))


@cache
def _polygon(corners: int, radius: float) -> QPolygonF:
    """A regular polygon that points up, or down for a negative number of corners."""
    angles = np.arange(abs(corners)) * 2 * np.pi / corners
    reach = np.sign(corners) * radius * (1 + 3 / corners**2)
    return QPolygonF([QPointF(reach * np.sin(a), -reach * np.cos(a)) for a in angles])
