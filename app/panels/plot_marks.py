"""Labelled upright lines on a plot, where something was changed during training."""

from collections.abc import Sequence
from typing import Any

import pyqtgraph
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from gradloom.app.theme import theme

_PADDING = 4
_MOST_ROWS = 3
_WIDEST_SHARE = 0.7

Placed = Sequence[tuple[float, str]]


class PlotMarks(pyqtgraph.GraphicsWidget):  # type: ignore[misc]
    """It lies over a view box and draws in pixels. The newest labels get the room first."""

    def __init__(self, view: Any, font: QFont) -> None:
        super().__init__(view)
        self._view, self._font = view, font
        self.marks: Placed = ()
        self.setZValue(10)
        view.sigResized.connect(self._follow_view)
        view.sigXRangeChanged.connect(self._follow_view)

    def show_marks(self, marks: Placed) -> None:
        self.marks = marks
        self._follow_view()

    def paint(self, painter: QPainter, *_: object) -> None:
        metrics, area = QFontMetricsF(self._font), self.rect()
        ground = QColor(theme().panel)
        ground.setAlphaF(0.85)
        spots = [(self._view.mapFromView(QPointF(at, 0)).x(), text) for at, text in self.marks]
        spots = [(x, text) for x, text in spots if 0 <= x <= area.width()]
        painter.setFont(self._font)
        painter.setPen(QPen(QColor(theme().muted), 1, Qt.PenStyle.DotLine))
        painter.drawLines([QLineF(x, 0, x, area.height()) for x, _ in spots])
        painter.setPen(QColor(theme().text))
        taken: list[QRectF] = []
        rows = max(1, min(_MOST_ROWS, int(area.height() / 2 / metrics.height())))
        for x, label in reversed(spots):
            room = min(max(x, area.width() - x) - 2 * _PADDING, area.width() * _WIDEST_SHARE)
            text = metrics.elidedText(label, Qt.TextElideMode.ElideRight, room)
            width, height = metrics.horizontalAdvance(text) + 2 * _PADDING, metrics.height()
            left = x + 1 if x + width <= area.width() else x - width - 1
            boxes = (QRectF(left, row * height, width, height) for row in range(rows))
            if box := next((b for b in boxes if not any(map(b.intersects, taken))), None):
                taken.append(box)
                painter.fillRect(box, ground)
                painter.fillRect(QRectF(x - 1, box.top() + 1, 3, height - 2), QColor(theme().text))
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def _follow_view(self, *_: object) -> None:
        self.resize(self._view.size())
        self.update()
