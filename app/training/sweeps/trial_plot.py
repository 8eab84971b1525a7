"""One setting against the score, with a point for each trial."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QVBoxLayout

from gradloom.app.session.sweeps.trials import (
    reason_text,
    result_text,
    tie_text,
    trial_of,
    values_text,
)
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import elided
from gradloom.app.training.sweeps.axes import Axis, score_axis
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.figures import Figure, FigureMenu
from gradloom.app.widgets.plots.painted_view import write
from gradloom.app.widgets.plots.plane import PlaneView
from gradloom.app.widgets.theme import theme
from gradloom.core.document.runs import RunRecord, best_trial, tied_with_best
from gradloom.core.evaluation.results import AxisRange

KEY = "★ best   ◆ within noise   ● complete   ○ pruned   ✕ failed"
_RADIUS = 3.2
_LABEL_GAP = 6
_NARROWEST_LABEL = 34
_STAR = QPolygonF(
    [
        QPointF(math.sin(n * math.pi / 5), -math.cos(n * math.pi / 5)) * (3.4 if n % 2 else 8)
        for n in range(10)
    ]
)
_DIAMOND = QPolygonF([QPointF(0, -5), QPointF(5, 0), QPointF(0, 5), QPointF(-5, 0)])


class TrialPlot(PlaneView):
    chosen = Signal(int)
    """The id of the run that was clicked."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setObjectName("trial_plot")
        self.trials: list[RunRecord] = []
        self._export = FigureMenu(workspace, self, self._figure).button()
        corner = QVBoxLayout(self)
        corner.setContentsMargins(0, 0, 0, 0)
        top_right = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight
        corner.addWidget(self._export, alignment=top_right)

    def margin(self) -> float:
        return self._export.sizeHint().width()

    def _figure(self) -> Figure | None:
        if not self.trials:
            return None
        return Figure(f"Trials by {self.across.span.name}", self, caption=KEY)

    def show_trials(
        self, trials: Sequence[RunRecord], across: Axis, selected: frozenset[int]
    ) -> None:
        named(self, f"trials_by_{across.span.name}", f"The score against {across.span.name}")
        self.across, self.up = across, score_axis(trials)
        points = np.column_stack([self.across.places, self.up.places])
        is_placed = np.isfinite(points).all(axis=1)
        self.points = points[is_placed]
        self.trials = [run for run, shown in zip(trials, is_placed, strict=True) if shown]
        self._best, self._selected = best_trial(trials), selected
        self._ties = tied_with_best(trials)
        self.update()

    def spans(self) -> tuple[AxisRange, AxisRange]:
        across = self.across.span
        return replace(across, name="") if self._is_staggered() else across, self.up.span

    def describe(self, point: QPointF) -> str:
        if (run := self._run_at(point)) is None:
            return ""
        trial = trial_of(run)
        result = trial.state if trial.score is None else result_text(trial)
        tie = tie_text(self._ties[run.id].name) if run.id in self._ties else ""
        lines = f"{run.name} · {result}", values_text(trial), reason_text(run), tie
        return "\n".join(elided(line, 300) for line in lines if line)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (run := self._run_at(event.position())) is not None:
            self.chosen.emit(run.id)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.area(), QColor(theme().field))
            if self.up.failed_row is not None:
                self._paint_failed_row(painter, self.up.failed_row)
            if self._is_staggered():
                self._paint_staggered_axes(painter)
            else:
                self.paint_axes(painter, self.x_ticks())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            placed = zip(self.trials, self.pixels(self.points).tolist(), strict=True)
            for run, place in sorted(placed, key=lambda pair: pair[0] is self._best):
                self._paint_trial(painter, run, QPointF(*place))

    def area(self) -> QRectF:
        area = super().area()
        area.setHeight(max(area.height() - self.line * self._is_staggered(), 1))
        return area

    def x_ticks(self) -> dict[float, str]:
        """As many ticks as there is room for. A category's label is cut to its column."""
        width, metrics = self.area().width(), self.fontMetrics()
        found = list(self.across.ticks(width / 1.5).items())
        slot = width / max(len(found), 1) * (1 + self._is_staggered())
        needed = self.width_of([text for _, text in found]) + _LABEL_GAP
        if self.across.categories:
            needed = min(needed, _NARROWEST_LABEL)
        stride = math.ceil(needed / slot)
        room = round(slot * stride) - _LABEL_GAP // 2
        return {
            at: metrics.elidedText(text, Qt.TextElideMode.ElideRight, room)
            for at, text in found[::stride]
        }

    def _is_staggered(self) -> bool:
        """Whether the categories are too wide for one row of labels, and take turns on two."""
        names = self.across.categories
        needed = len(names) * (self.width_of(names) + _LABEL_GAP)
        return len(names) > 1 and needed > super().area().width()

    def _paint_staggered_axes(self, painter: QPainter) -> None:
        area, labels, ink = self.area(), list(self.x_ticks().items()), theme().muted
        self.paint_axes(painter, dict(labels[::2]))
        for at, text in labels[1::2]:
            x, width = self.pixels(np.array([at, 0]))[0], self.width_of([text])
            left = min(x - width / 2, self.width() - width)
            write(painter, QRectF(left, area.bottom() + self.line, width, self.line), text, ink)
        box = QRectF(area.left(), area.bottom() + 2 * self.line, area.width(), self.line)
        write(painter, box, self.across.span.name, ink)

    def y_ticks(self) -> dict[float, str]:
        """The ticks, without those that would touch the one before."""
        span, row = self.up.span, self.up.failed_row
        gap = (span.high - span.low) * self.line / max(self.height() - 2 * self.line, 1)
        kept = {} if row is None else {sum(row) / 2: "failed"}
        if any(trial_of(run).score is not None for run in self.trials):
            for at, text in reversed(self.up.ticks(self.height()).items()):
                if all(abs(at - other) >= gap for other in kept):
                    kept[at] = text
        return kept

    def _paint_failed_row(self, painter: QPainter, row: tuple[float, float]) -> None:
        span, tint = self.across.span, QColor(theme().error)
        tint.setAlphaF(0.1)
        first, second = self.pixels(np.column_stack([(span.low, span.high), row])).tolist()
        painter.fillRect(QRectF(QPointF(*first), QPointF(*second)).normalized(), tint)

    def _run_at(self, point: QPointF) -> RunRecord | None:
        index = self.nearest(self.points, point) if self.trials else None
        return None if index is None else self.trials[index]

    def _paint_trial(self, painter: QPainter, run: RunRecord, place: QPointF) -> None:
        colors, state = theme(), trial_of(run).state
        box = QRectF(-_RADIUS, -_RADIUS, 2 * _RADIUS, 2 * _RADIUS).translated(place)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self._selected == {run.id}:
            painter.setPen(QPen(QColor(colors.text), 1.3))
            reach = 9.5 if run is self._best else 6.5
            painter.drawEllipse(place, reach, reach)
        if state == "failed":
            painter.setPen(QPen(QColor(colors.error), 1.5))
            painter.drawLine(box.topLeft(), box.bottomRight())
            painter.drawLine(box.bottomLeft(), box.topRight())
        elif state == "pruned":
            painter.setPen(QPen(QColor(colors.muted), 1.1))
            painter.drawEllipse(box)
        else:
            painter.setPen(QPen(QColor(colors.field), 0.8))
            if run is self._best:
                painter.setBrush(QColor(colors.warning))
                painter.drawPolygon(_STAR.translated(place))
            elif run.id in self._ties:
                painter.setBrush(QColor(colors.warning))
                painter.drawPolygon(_DIAMOND.translated(place))
            else:
                painter.setBrush(QColor(colors.accent if state == "complete" else colors.faint))
                painter.drawEllipse(box.adjusted(-0.6, -0.6, 0.6, 0.6))
