"""The confusion matrix."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen

from gradloom.app.widgets.plots.painted_view import (
    RIGHT,
    channels,
    ink_on,
    tinted,
    write,
    write_upward,
)
from gradloom.app.widgets.plots.row_view import RowView
from gradloom.app.widgets.theme import theme
from gradloom.core.evaluation.results import Confusion
from gradloom.core.tasks.metric import share_text

_LARGEST_CELL = 110
_GAP = 4
# So that a single mistake among thousands still shows.
_FAINTEST = 0.22
_SMALLEST_FONT_SHARE = 0.72


class ConfusionView(RowView):
    """A confusion matrix.

    Each cell is shaded by its share of the actual class. Right answers lie on the diagonal. A
    click on a cell picks its first row, and each further click its next.
    """

    _clicked: tuple[int, int] | None = None

    def show_confusion(self, confusion: Confusion) -> None:
        self.confusion = confusion
        self.update()

    def cell(self, actual: int, predicted: int) -> QRectF:
        return self._cell(self._layout()[0], actual, predicted)

    def row_at(self, point: QPointF) -> int | None:
        return self.confusion.row_after(self._cell_at(point), self.current)

    def marked_cell(self) -> tuple[int, int] | None:
        """The current example's cell. Of a row with several answers, only one that was clicked."""
        cells = [cell for cell, rows in self.confusion.rows.items() if self.current in rows]
        if self._clicked in cells:
            return self._clicked
        return cells[0] if len(cells) == 1 else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._clicked = self._cell_at(event.position())
        super().mousePressEvent(event)

    def describe(self, point: QPointF) -> str:
        confusion, (actual, predicted) = self.confusion, self._cell_at(point)
        labels, counts = confusion.labels, confusion.counts
        if not 0 <= actual < len(labels) or predicted >= len(labels):
            return ""
        right, total = counts[actual, actual], confusion.totals[actual]
        recall = "none in these rows"
        if total:
            recall = f"{share_text(right / total)} ({right:,} of {total:,})"
        lines = [f"Recall of {labels[actual]}: {recall}"]
        if predicted >= 0:
            count = counts[actual, predicted]
            cell = f"Actual: {labels[actual]}", f"Predicted: {labels[predicted]}"
            lines = [*cell, f"Count: {count:,}", *lines]
        return "\n".join(lines)

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, confusion = theme(), self.confusion
        grid, left, below = self._layout()
        shares = confusion.counts / np.maximum(confusion.totals, 1)[:, None]
        strength = np.where(shares > 0, _FAINTEST + (1 - _FAINTEST) * shares, 0)
        hues = channels([colors.error, colors.accent])[np.eye(len(shares), dtype=int)]
        painter = QPainter(self)
        cells = tinted(colors.field, hues, strength)
        painter.fillRect(grid, QColor(colors.field))
        for actual, predicted in np.argwhere(confusion.counts).tolist():
            color = QColor(*map(int, cells[actual, predicted]))
            painter.fillRect(self._cell(grid, actual, predicted), color)
        painter.setPen(colors.border)
        painter.drawRect(grid)
        if self.current is not None and (marked := self.marked_cell()) is not None:
            for ink, inset in (colors.field, 2), (colors.text, 0):
                painter.setPen(QPen(QColor(ink), 2, j=Qt.PenJoinStyle.MiterJoin))
                painter.drawRect(self._cell(grid, *marked).adjusted(inset, inset, -inset, -inset))
        line = self.line
        side = QRectF(grid.left() - left - line, grid.top(), line, grid.height())
        write_upward(painter, side, "actual", colors.muted)
        rest = f" ({confusion.left_out:,} rarer classes left out)" if confusion.left_out else ""
        foot = QRectF(grid.left(), grid.bottom() + below, grid.width(), line)
        write(painter, foot, f"predicted{rest}", colors.muted)

        # A little smaller, if that lets every class have its label and counts.
        share = grid.height() / len(shares) / (line - 3)
        if _SMALLEST_FONT_SHARE <= share < 1:
            font = self.font()
            font.setPointSizeF(font.pointSizeF() * share)
            painter.setFont(font)
        is_roomy = share >= _SMALLEST_FONT_SHARE
        self._paint_labels(painter, 1 if is_roomy else math.ceil(1.2 / share))
        widest = painter.fontMetrics().horizontalAdvance(f"{confusion.counts.max():,}")
        if is_roomy and widest < grid.width() / len(shares):
            for actual, predicted in np.argwhere(confusion.counts):
                ink = ink_on(cells[actual, predicted])
                box = self._cell(grid, actual, predicted).adjusted(-2, -line, 2, line)
                write(painter, box, f"{confusion.counts[actual, predicted]:,}", ink)

    def _paint_labels(self, painter: QPainter, stride: int) -> None:
        (grid, left, below), line, ink = self._layout(), self.line, theme().text
        is_upright = below > line
        labels = self.confusion.labels
        for index in range(stride // 2, len(labels) - stride // 3, stride):
            cell = self._cell(grid, index, index)
            middle = cell.center()
            beside = QRectF(grid.left() - left, middle.y() - line / 2, left - _GAP, line)
            write(painter, beside, labels[index], ink, RIGHT)
            if is_upright:
                under = QRectF(middle.x() - line / 2, grid.bottom() + _GAP, line, below - _GAP)
                write_upward(painter, under, labels[index], ink, RIGHT)
            else:
                room = cell.width() * stride - 2
                under = QRectF(middle.x() - room / 2, grid.bottom() + 1, room, line)
                write(painter, under, labels[index], ink)

    def _cell_at(self, point: QPointF) -> tuple[int, int]:
        """The actual and the predicted class under a point. Outside the grid, they are no class."""
        grid, count = self._layout()[0], len(self.confusion.labels)
        actual = math.floor((point.y() - grid.top()) / grid.height() * count)
        return actual, math.floor((point.x() - grid.left()) / grid.width() * count)

    def _cell(self, grid: QRectF, actual: int, predicted: int) -> QRectF:
        count = len(self.confusion.labels)
        wide, high = grid.width() / count, grid.height() / count
        return QRectF(grid.left() + predicted * wide, grid.top() + actual * high, wide, high)

    def _layout(self) -> tuple[QRectF, float, float]:
        """The cells' area, and the room for labels to its left and below it."""
        count, line = len(self.confusion.labels), self.line
        longest = self.width_of(self.confusion.labels) + _GAP
        left = min(longest, 0.3 * self.width())
        width = min(self.width() - line - left - 3, count * _LARGEST_CELL)
        lies_flat = width / count >= min(longest, 4 * line) or longest <= line
        below = line if lies_flat else min(longest, max(0.22 * self.height(), 2.5 * line))
        height = min(self.height() - line - below - 3, width)
        # The cells are square, unless their labels or counts need them wider.
        needed = self.width_of([f"{self.confusion.counts.max():,}"]) + 2 * _GAP
        width = min(width, max(height, count * max(needed, (longest + _GAP) * lies_flat)))
        across = (self.width() - width + line + left) / 2
        down = 2
        return QRectF(int(across), int(down), max(int(width), 1), max(int(height), 1)), left, below
