"""The calibration plot: whether what is given a probability of 80% comes true 80% of the time."""

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen

from gradloom.app.results.shares import SharePlane
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
from gradloom.core.evaluation.results import Calibration

_DOT_RADIUS = 3.5
_REACHES = 0.02, 0.05, 0.1, 0.2, 0.5
"""Shorter axes, for the small probabilities of a rare class."""


class CalibrationView(SharePlane):
    is_square = True

    def show_calibration(self, calibration: Calibration) -> None:
        self.calibration, label = calibration, calibration.label
        of_class = f"probability of '{label}'", f"rows that are '{label}'"
        self.axis_names = of_class if label else ("confidence", "right answers")
        highest = max(calibration.predicted.max(), calibration.high.max())
        self.reach = next((reach for reach in _REACHES if highest <= reach), 1)
        self.update()

    def headroom(self) -> float:
        return self.line / 2

    def describe(self, point: QPointF) -> str:
        if (index := self.nearest(self._points(), point)) is None:
            return ""
        bins, (across, up) = self.calibration, self.axis_names
        return (
            f"{counted(int(bins.rows[index]), 'row')}\n"
            f"Mean {across}: {bins.predicted[index]:.1%}\n"
            f"Share of {up}: {bins.observed[index]:.1%} "
            f"(95% interval {bins.low[index]:.0%} to {bins.high[index]:.0%})"
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, bins, color = QPainter(self), self.calibration, QColor(theme().accent)
        self.paint_ground(painter)
        self.paint_guide(painter, np.array([(0.0, 0.0), (self.reach, self.reach)]))
        self.paint_line(painter, self._points(), theme().accent, 1.5)
        color.setAlphaF(0.45)
        painter.setPen(QPen(color, 2))
        for across, low, high in zip(bins.predicted, bins.low, bins.high, strict=True):
            painter.drawLine(self.place_of((across, low)), self.place_of((across, high)))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme().accent))
        for x, y in self.pixels(self._points()).tolist():
            painter.drawEllipse(QPointF(x, y), _DOT_RADIUS, _DOT_RADIUS)

    def _points(self) -> Array:
        return np.column_stack([self.calibration.predicted, self.calibration.observed])
