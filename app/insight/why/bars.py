"""Signed bars of what each column of a row adds to the answer, and for a series each step."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent

from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT, PaintedView, write
from gradloom.app.widgets.theme import theme
from gradloom.core.base.formatting import counted
from gradloom.core.explanations.records import Contributions
from gradloom.core.explanations.wording import contribution_text, unit_text

_GAP = 6
_LABEL_SHARE = 0.5
"""The most of the width that names and values may take."""
_LEAST_SPAN = 0.02
"""Of probability, so that an effect that rounds to 0 has no long bar."""
# In lines of text:
_HEADING, _LEAST_ROW, _TWO_LINE_ROW, _TALLEST_ROW, _TALLEST_STEPS = 1.6, 1.35, 2.2, 2.7, 12
_TALLEST_PLAIN_ROW = 1.7

BarEntry = tuple[str, str, float]
"""A bar's name, the value beside that, and its contribution."""


class Bar(NamedTuple):
    name: str
    text: str
    value: float
    box: QRectF
    """Of its whole row."""


class ContributionBars(PaintedView):
    def __init__(self) -> None:
        super().__init__()
        self.explained: Contributions | None = None

    def show_contributions(self, explained: Contributions) -> None:
        self.explained = explained
        self.update()

    def bars(self) -> list[Bar]:
        """As many as fit. The last then stands for all the others, so that they still add up."""
        if (found := self.explained) is None:
            return []
        top = self._top() + _HEADING * self.line
        room = (self.height() / 2 if found.by_step.shape[1] > 1 else self.height()) - top
        fitting = max(int(room / (_LEAST_ROW * self.line)), 2)
        if len(rows := self._entries(found)) > fitting:
            rest = [value for *_, value in rows[fitting - 1 :]]
            rows[fitting - 1 :] = [(counted(len(rest), "other"), "", sum(rest))]
        tallest = _TALLEST_ROW if any(text for _, text, _ in rows) else _TALLEST_PLAIN_ROW
        pitch = float(np.clip(room / max(len(rows), 1), self.line, tallest * self.line))
        return [
            Bar(*row, QRectF(0, top + n * pitch, self.width(), pitch)) for n, row in enumerate(rows)
        ]

    def describe(self, point: QPointF) -> str:
        if (found := self.explained) is None:
            return ""
        if not (bars := self.bars()):
            return ""
        for name, text, value, box in bars:
            if box.contains(point):
                held = f"{name} = {text}" if text else name
                return f"{held}: {contribution_text(found.answer, value)}"
        plot, steps = self._steps_box(bars), found.by_step.sum(0)
        if len(steps) == 1 or not plot.contains(point):
            return ""
        step = min(int(len(steps) * (point.x() - plot.left()) / plot.width()), len(steps) - 1)
        return f"{_step_name(found, step)}: {contribution_text(found.answer, steps[step])}"

    def paintEvent(self, event: QPaintEvent) -> None:
        if (found := self.explained) is None or not (bars := self.bars()):
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            heading = QRectF(0, self._top(), self.width(), self.line)
            write(painter, heading, unit_text(found), theme().muted, LEFT)
            self._paint_bars(painter, found, bars)
            if found.by_step.shape[1] > 1:
                self._paint_steps(painter, found, self._steps_box(bars))

    def _entries(self, found: Contributions) -> list[BarEntry]:
        return list(zip(found.names, found.texts, found.values.tolist(), strict=True))

    def _top(self) -> float:
        """Where its heading begins."""
        return 0

    def _paint_bars(self, painter: QPainter, found: Contributions, bars: list[Bar]) -> None:
        start = self._paint_labels(painter, bars) + 2 * _GAP
        values = [bar.value for bar in bars]
        amounts = [contribution_text(found.answer, value) for value in values]
        number = self.width_of(amounts) + _GAP
        low, high = min(*values, 0), max(*values, 0)
        start += number * (low < 0)
        span = max(high - low, _LEAST_SPAN if found.answer.labels else 0)
        scale = max(self.width() - number - start, 1) / (span or 1)
        zero = start - low * scale
        for bar, amount in zip(bars, amounts, strict=True):
            end, thickness = zero + bar.value * scale, min(self.line, 0.62 * bar.box.height())
            top = bar.box.center().y() - thickness / 2
            painter.fillRect(
                QRectF(min(zero, end), top, abs(end - zero), thickness), ink_of(bar.value)
            )
            left = end - number if bar.value < 0 else end + _GAP
            box = QRectF(left, bar.box.top(), number - _GAP, bar.box.height())
            write(painter, box, amount, theme().text, RIGHT if bar.value < 0 else LEFT)
        painter.setPen(theme().faint)
        painter.drawLine(QLineF(zero, bars[0].box.top(), zero, bars[-1].box.bottom()))

    def _paint_labels(self, painter: QPainter, bars: list[Bar]) -> float:
        """Each value goes under its name, or beside it in low rows. Gives their width."""
        most = _LABEL_SHARE * self.width()
        names = self.width_of([bar.name for bar in bars])
        texts = self.width_of([bar.text for bar in bars])
        is_stacked = bars[0].box.height() >= _TWO_LINE_ROW * self.line
        width = min(max(names, texts) if is_stacked else names + texts + 2 * _GAP, most)
        beside = min(texts, max(width - names - _GAP, 0.35 * width))
        for name, text, _, row in bars:
            if is_stacked and text:
                first = QRectF(0, row.center().y() - self.line, width, self.line)
                write(painter, first, name, theme().text, LEFT)
                write(painter, first.translated(0, self.line), text, theme().muted, LEFT)
                continue
            box = QRectF(0, row.top(), width - (beside + _GAP if text else 0), row.height())
            write(painter, box, name, theme().text, LEFT)
            box = QRectF(width - beside, row.top(), beside, row.height())
            write(painter, box, text, theme().muted, RIGHT)
        return width

    def _steps_box(self, bars: list[Bar]) -> QRectF:
        top = bars[-1].box.bottom() + (_HEADING + 0.6) * self.line
        height = min(self.height() - top - self.line - _GAP, _TALLEST_STEPS * self.line)
        return QRectF(0, top, self.width(), max(height, 1))

    def _paint_steps(self, painter: QPainter, found: Contributions, box: QRectF) -> None:
        steps, muted = found.by_step.sum(0), theme().muted
        low, high = min(steps.min(), 0), max(steps.max(), 0)
        span = " to ".join(contribution_text(found.answer, end) for end in (low, high))
        heading = QRectF(0, box.top() - _HEADING * self.line, box.width(), self.line)
        write(painter, heading, f"By step, from {span}", muted, LEFT)
        scale, pitch = box.height() / (high - low or 1), box.width() / len(steps)
        zero = box.top() + high * scale
        for step, value in enumerate(steps.tolist()):
            bar = QRectF((step + 0.12) * pitch, zero, 0.76 * pitch, -value * scale)
            painter.fillRect(bar.normalized(), ink_of(value))
        painter.setPen(theme().faint)
        painter.drawLine(QLineF(0, zero, box.right(), zero))
        foot = QRectF(0, box.bottom() + _GAP, box.width(), self.line)
        write(painter, foot, _step_name(found, 0), muted, LEFT)
        last = _step_name(found, len(steps) - 1) if found.steps_ahead else "latest"
        write(painter, foot, last, muted, RIGHT)
        if found.steps_ahead:
            now = (len(steps) - found.steps_ahead) * pitch
            painter.setPen(theme().faint)
            painter.drawLine(QLineF(now, box.top(), now, box.bottom()))


def _step_name(found: Contributions, step: int) -> str:
    back = found.by_step.shape[1] - found.steps_ahead - step
    return f"{counted(back, 'step')} back" if back > 0 else f"{counted(1 - back, 'step')} ahead"


def ink_of(value: float) -> QColor:
    return QColor(theme().series[1] if value < 0 else theme().accent)
