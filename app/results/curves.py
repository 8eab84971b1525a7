"""What each threshold would give: the ROC curve, the precision-recall curve and their trade-off."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen

from gradloom.app.results.shares import SharePlane
from gradloom.app.results.wording import (
    counts_text,
    probability_text,
    score_text,
    share_or_dash,
    share_with_interval,
)
from gradloom.app.system.text import elided
from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT, write
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.tasks import F1
from gradloom.core.tasks.thresholds import OperatingPoint, ThresholdCurve

_MOST_VERTICES = 600
_HANDLE_RADIUS = 5.5
_DRAGGED_DECIMALS = 3
_LONGEST_LABEL = 10
_FINE_STEP = 0.1
"""The share of a key's step that it takes with Shift."""
_COMMAND_KEYS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
_KEY_STEPS: dict[int, float] = {
    Qt.Key.Key_Left: -0.01,
    Qt.Key.Key_Down: -0.01,
    Qt.Key.Key_Right: 0.01,
    Qt.Key.Key_Up: 0.01,
    Qt.Key.Key_PageDown: -0.1,
    Qt.Key.Key_PageUp: 0.1,
}


class ThresholdView(SharePlane):
    """A class's curve, with the threshold as a handle for the mouse and the arrow keys."""

    dragged = Signal(float)
    released = Signal()
    abandoned = Signal()
    """Escape was pressed during a drag."""
    stepped = Signal(float)
    """A key asks for this threshold."""

    key_direction = 1
    """1 if the threshold rises towards the right, and -1 if it falls."""
    drag_cursor = Qt.CursorShape.OpenHandCursor

    def __init__(self) -> None:
        super().__init__()
        self.point: OperatingPoint | None = None
        self.is_movable = self._is_dragging = False
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def show_curve(self, curve: ThresholdCurve, others: Sequence[ThresholdCurve] = ()) -> None:
        """`others` are drawn faintly behind it."""
        self.curve = curve
        self._drawn = curve.thinned(_MOST_VERTICES)
        self._others = [other.thinned(_MOST_VERTICES) for other in others]
        self.update()

    def show_point(self, point: OperatingPoint | None, is_movable: bool) -> None:
        self.point, self.is_movable = point, is_movable and point is not None
        self.spare_cursor = self.drag_cursor if self.is_movable else Qt.CursorShape.ArrowCursor
        self.setAccessibleDescription("" if point is None else self._point_text(point))
        self.update()

    def threshold_at(self, pixel: QPointF) -> float:
        raise NotImplementedError

    def describe(self, point: QPointF) -> str:
        if not self.area().contains(point):
            return ""
        hint = "\nClick or drag to choose this threshold." * self.is_movable
        return self._point_text(self.curve.at(self.threshold_at(point))) + hint

    def press_beside(self, point: QPointF) -> None:
        reach = 2 * _HANDLE_RADIUS
        if self.is_movable and self.area().adjusted(-reach, -reach, reach, reach).contains(point):
            self._is_dragging = True
            self.dragged.emit(self.threshold_at(point))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._is_dragging:
            self.dragged.emit(self.threshold_at(event.position()))
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._is_dragging and event.button() == Qt.MouseButton.LeftButton:
            self._is_dragging = False
            self.released.emit()

    def event(self, event: QEvent) -> bool:
        """Claim the keys that move the threshold, which the window has shortcuts for."""
        is_offer = event.type() == QEvent.Type.ShortcutOverride
        if is_offer and isinstance(event, QKeyEvent) and self._takes(event):
            event.accept()
            return True
        if event.type() == QEvent.Type.Hide:
            self._abandon()  # no release will come
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.point is None or not self._takes(event):
            super().keyPressEvent(event)
        elif self._is_dragging:
            self._abandon()
        else:
            is_fine = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            step = _KEY_STEPS[event.key()] * self.key_direction * (_FINE_STEP if is_fine else 1)
            self.stepped.emit(min(max(round(self.point.threshold + step, 9), 0), 1))

    def paint_handle(self, painter: QPainter, place: QPointF, color: str) -> None:
        """A dot, which is ringed if it can be moved, and has a halo while it has the keyboard."""
        if self.is_movable and self.hasFocus():
            halo = QColor(color)
            halo.setAlphaF(0.3)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(halo)
            painter.drawEllipse(place, 1.9 * _HANDLE_RADIUS, 1.9 * _HANDLE_RADIUS)
        painter.setPen(QPen(QColor(theme().text if self.is_movable else theme().field), 1.6))
        painter.setBrush(QColor(color))
        painter.drawEllipse(place, _HANDLE_RADIUS, _HANDLE_RADIUS)

    def _takes(self, event: QKeyEvent) -> bool:
        if self._is_dragging:
            return event.key() == Qt.Key.Key_Escape
        is_command = event.modifiers() & _COMMAND_KEYS
        return self.is_movable and event.key() in _KEY_STEPS and not is_command

    def _abandon(self) -> None:
        if self._is_dragging:
            self._is_dragging = False
            self.abandoned.emit()

    def _point_text(self, point: OperatingPoint) -> str:
        return (
            f"'{self.curve.label}' from a probability of {probability_text(point.threshold)}\n"
            f"Recall: {share_with_interval(point.recall, point.recall_interval)}\n"
            f"Precision: {share_with_interval(point.precision, point.precision_interval)}\n"
            f"{counts_text(point)}"
        )


class _ClassCurveView(ThresholdView):
    """A curve whose every vertex is a threshold, over the dashed line of a random guess."""

    is_square = True
    key_direction = -1
    score = ""
    """The figure that sums the curve up."""
    free_side = RIGHT
    """The lower corner that a good model's curve stays out of."""

    def vertices(self, curve: ThresholdCurve) -> Array:
        """The (x, y) of each threshold."""
        raise NotImplementedError

    def outline(self, curve: ThresholdCurve) -> Array:
        raise NotImplementedError

    def chance(self) -> Array:
        raise NotImplementedError

    def place(self, point: OperatingPoint) -> tuple[float, float]:
        raise NotImplementedError

    def score_box(self) -> QRectF:
        return self.foot()

    def headroom(self) -> float:
        return self.line + _HANDLE_RADIUS

    def threshold_at(self, pixel: QPointF) -> float:
        """The best threshold for the recall of the nearest vertex."""
        gaps = self.pixels(self.vertices(self.curve)) - (pixel.x(), pixel.y())
        found = max(int(self.curve.true_positives[np.hypot(*gaps.T).argmin()]), 1)
        return self.curve.for_recall(found / self.curve.positives).threshold

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colors = QPainter(self), theme()
        self.paint_ground(painter)
        self.paint_guide(painter, self.chance())
        for other in self._others:
            self.paint_line(painter, self.outline(other), colors.faint, 1)
        self.paint_under(painter, self.outline(self._drawn), colors.accent)
        self.paint_line(painter, self.outline(self._drawn), colors.accent)
        write(painter, self.score_box(), self.score, colors.text, self.free_side)
        if (point := self.point) is None:
            heading = f"'{self.curve.label}' against the rest"
        else:
            self.paint_handle(painter, self.place_of(self.place(point)), colors.series[1])
            heading = (
                f"'{elided(self.curve.label, _LONGEST_LABEL)}' from "
                f"{probability_text(point.threshold)}: recall {share_or_dash(point.recall)}, "
                f"precision {share_or_dash(point.precision)}"
            )
        write(painter, QRectF(0, 0, self.width(), self.line), heading, colors.text)


class RocView(_ClassCurveView):
    axis_names = "false positive rate", "recall"

    def vertices(self, curve: ThresholdCurve) -> Array:
        return self.outline(curve)[1:]

    def outline(self, curve: ThresholdCurve) -> Array:
        return np.column_stack(curve.roc)

    def chance(self) -> Array:
        return np.array([(0.0, 0.0), (1.0, 1.0)])

    def place(self, point: OperatingPoint) -> tuple[float, float]:
        return np.nan_to_num(point.false_positive_rate), np.nan_to_num(point.recall)


class PrecisionRecallView(_ClassCurveView):
    axis_names = "recall", "precision"
    free_side = LEFT

    def vertices(self, curve: ThresholdCurve) -> Array:
        return np.column_stack(curve.precision_recall)

    def outline(self, curve: ThresholdCurve) -> Array:
        """In steps, whose area is the average precision. Slopes would promise too much."""
        recall, precision = curve.precision_recall
        return np.column_stack([np.append(0, recall.repeat(2)[:-1]), precision.repeat(2)])

    def chance(self) -> Array:
        share = self.curve.positives / (self.curve.positives + self.curve.negatives)
        return np.array([(0, share), (1, share)])

    def score_box(self) -> QRectF:
        """Above the dashed line, if a rare class puts that in the way."""
        box, level = self.foot(), self.place_of((0, self.chance()[0, 1])).y()
        if box.top() <= level <= box.bottom():
            box.moveBottom(level - 1)
        return box

    def place(self, point: OperatingPoint) -> tuple[float, float]:
        first = float(self.curve.precision_recall[1][0])
        return np.nan_to_num(point.recall), point.precision if point.flagged else first


class TradeOffView(ThresholdView):
    """Recall and precision against the threshold, which is an upright line."""

    drag_cursor = Qt.CursorShape.SizeHorCursor

    def show_point(self, point: OperatingPoint | None, is_movable: bool) -> None:
        super().show_point(point, is_movable)
        if point is not None:
            label = elided(self.curve.label, 2 * _LONGEST_LABEL)
            self.axis_names = f"threshold for '{label}': {probability_text(point.threshold)}", ""

    def headroom(self) -> float:
        return 2 * self.line + _HANDLE_RADIUS + 2

    def threshold_at(self, pixel: QPointF) -> float:
        return round(self.point_at(pixel)[0], _DRAGGED_DECIMALS)

    def x_ticks(self) -> dict[float, str]:
        return {value: f"{value:g}" for value in super().x_ticks()}

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colors, curve = QPainter(self), theme(), self._drawn
        self.paint_ground(painter)
        # Each holds from its threshold down to the next.
        across = np.append(curve.thresholds.repeat(2)[1:], 0)
        recall, precision = (np.c_[across, up.repeat(2)] for up in curve.precision_recall)
        recall = np.vstack([(1, 0), (across[0], 0), recall])
        for vertices, color in zip((recall, precision), colors.series, strict=False):
            self.paint_line(painter, vertices, color)
        if (point := self.point) is None:
            return
        top, bottom = (self.place_of((point.threshold, up)) for up in (1, 0))
        painter.setPen(QPen(QColor(colors.text if self.is_movable else colors.muted), 1.4))
        painter.drawLine(top, bottom)
        for share, color in zip((point.recall, point.precision), colors.series, strict=False):
            if not math.isnan(share):
                self.paint_handle(painter, self.place_of((point.threshold, share)), color)
        self._paint_figures(painter, point)

    def _paint_figures(self, painter: QPainter, point: OperatingPoint) -> None:
        """The legend, with the figures at the threshold, and under it the counts."""
        colors, line, bold = theme(), self.line, self.font()
        write(painter, QRectF(0, line + 1, self.width(), line), counts_text(point), colors.muted)
        bold.setBold(True)
        painter.setFont(bold)
        entries = (
            (f"recall {share_or_dash(point.recall)}", "recall 100.0%", colors.series[0]),
            (f"precision {share_or_dash(point.precision)}", "precision 100.0%", colors.series[1]),
            (f"F1 {score_text(F1, point.f1)}", "F1 0.000", None),
        )
        # By their longest, so that nothing shifts during a drag.
        widths = [painter.fontMetrics().horizontalAdvance(e[1]) + line for e in entries]
        left = max((self.width() - sum(widths)) / 2, 0)
        for (text, _, color), width in zip(entries, widths, strict=True):
            if color is not None:
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(color))
                painter.drawEllipse(QPointF(left + line / 3, line / 2 + 0.5), line / 4, line / 4)
            write(painter, QRectF(left + 0.8 * line, 0, width, line), text, colors.text, LEFT)
            left += width
