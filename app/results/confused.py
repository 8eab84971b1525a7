"""The pairs of classes that are confused most, for when a matrix has too many to read."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent

from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT, write
from gradloom.app.widgets.plots.row_view import RowView
from gradloom.app.widgets.theme import theme
from gradloom.core.evaluation.results import Confusion

_READABLE_CLASSES = 12
_MOST_PAIRS = 60
_GAP = 4
_BAR_OPACITY = 0.22


def confused_pairs(confusion: Confusion) -> list[tuple[int, int]]:
    """Actual and predicted classes, the commonest first. None if the matrix shows them well."""
    if len(confusion.labels) <= _READABLE_CLASSES:
        return []
    wrong = confusion.counts * (1 - np.eye(len(confusion.labels), dtype=int))
    order = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_PAIRS]
    return [divmod(cell, len(wrong)) for cell in order.tolist() if wrong.flat[cell]]


class ConfusedView(RowView):
    """The most confused pairs of classes, as many as fit.

    A click on one picks its first row, and each further click its next.
    """

    def show_confusion(self, confusion: Confusion) -> None:
        self.confusion, self.pairs = confusion, confused_pairs(confusion)
        self.update()

    def boxes(self) -> dict[tuple[int, int], QRectF]:
        pitch = 2 * self.line + 2 * _GAP
        fitting = self.pairs[: max((self.height() + _GAP) // pitch, 1)]
        return {p: QRectF(0, n * pitch, self.width(), pitch - _GAP) for n, p in enumerate(fitting)}

    def row_at(self, point: QPointF) -> int | None:
        pair = self._pair_at(point)
        return None if pair is None else self.confusion.row_after(pair, self.current)

    def describe(self, point: QPointF) -> str:
        if (pair := self._pair_at(point)) is None:
            return ""
        actual, predicted = (self.confusion.labels[index] for index in pair)
        return f"Actual: {actual}\nPredicted: {predicted}\nCount: {self._count_text(pair)}"

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, confusion, line = theme(), self.confusion, self.line
        fill = QColor(colors.error)
        fill.setAlphaF(_BAR_OPACITY)
        with QPainter(self) as painter:
            for pair, box in self.boxes().items():
                share = confusion.counts[pair] / confusion.counts[self.pairs[0]]
                painter.fillRect(box, QColor(colors.field))
                painter.fillRect(box.adjusted(0, 0, (share - 1) * box.width(), 0), fill)
                if self.current is not None and self.current in confusion.rows[pair]:
                    painter.setPen(colors.accent)
                    painter.drawRect(box.adjusted(0, 0, -1, -1))
                first = QRectF(_GAP, box.top() + _GAP / 2, box.width() - 2 * _GAP, line)
                count, (actual, predicted) = self._count_text(pair), pair
                write(painter, first, count, colors.text, RIGHT)
                room = first.adjusted(0, 0, -self.width_of([count]) - _GAP, 0)
                write(painter, room, confusion.labels[actual], colors.text, LEFT)
                called = f"called {confusion.labels[predicted]}"
                write(painter, first.translated(0, line), called, colors.muted, LEFT)

    def _count_text(self, pair: tuple[int, int]) -> str:
        return f"{self.confusion.counts[pair]:,} of {self.confusion.totals[pair[0]]:,}"

    def _pair_at(self, point: QPointF) -> tuple[int, int] | None:
        return next((pair for pair, box in self.boxes().items() if box.contains(point)), None)
