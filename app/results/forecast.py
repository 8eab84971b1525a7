"""A series' forecast beside what came true, for one series and one step ahead."""

import math
from itertools import pairwise

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy

from gradloom.app.widgets.basics import Dropdown, named, shrink_font
from gradloom.app.widgets.plots.painted_view import LEFT, write
from gradloom.app.widgets.plots.plane import PlaneView, ticks
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text, counted
from gradloom.core.data.table import date_text
from gradloom.core.evaluation.results import AxisRange, Forecast

_FEW_POINTS = 60
# Antialiasing a long and jagged line takes many times longer than drawing it.
_MOST_SMOOTH_POINTS = 400
_CHOOSER_CHARACTERS = 6
_DAY = 86_400
# NumPy's units, their length in days, and how many of each may lie between two ticks.
_TICK_UNITS = (
    ("s", 1 / _DAY, (1, 5, 15, 30)),
    ("m", 60 / _DAY, (1, 5, 15, 30)),
    ("h", 3600 / _DAY, (1, 3, 6, 12)),
    ("D", 1, (1, 2, 4, 7, 14)),
    ("M", 30.44, (1, 2, 3, 6)),
    ("Y", 365.25, (1, 2, 5, 10, 20, 50, 100, 500, 5000)),
)


class ForecastView(PlaneView):
    """The `choosers` belong above it. Each shows only if there is a choice."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self.choosers = [
            self._chooser(f"{prefix}_forecast_{name}", spoken, help_text)
            for name, spoken, help_text in (
                ("target", "Target", "The column that is forecast."),
                ("series", "Series", "The series to show."),
                ("step", "Step ahead", "How long before each value its forecast was made."),
            )
        ]

    def show_forecast(self, forecast: Forecast) -> None:
        self.forecast = forecast
        steps = [f"{counted(step + 1, 'step')} ahead" for step in range(forecast.times.shape[1])]
        offers = forecast.targets, forecast.labels, steps
        for chooser, offered in zip(self.choosers, offers, strict=True):
            chosen = chooser.currentText()
            chooser.show_options(offered, offered.index(chosen) if chosen in offered else 0)
            chooser.setVisible(len(offered) > 1)
        self._choose()

    def headroom(self) -> float:
        return self.line + 2

    def spans(self) -> tuple[AxisRange, AxisRange]:
        return self._spans

    def row_at(self, point: QPointF) -> int | None:
        index = self._index_at(point)
        return None if index is None else int(self.rows[index])

    def describe(self, point: QPointF) -> str:
        if (index := self._index_at(point)) is None:
            return ""
        time = self.times[index]
        when = date_text(time) if self.forecast.has_dates else f"Row {time:,.0f}"
        actual, predicted = amount_text(self.actual[index]), amount_text(self.predicted[index])
        return f"{when}\nActual: {actual}\nForecast: {predicted}"

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, area, colors = QPainter(self), self.area(), theme()
        painter.fillRect(area, QColor(colors.field))
        self.paint_axes(painter, self._time_ticks(area.width()))
        is_smooth = len(self.times) <= _MOST_SMOOTH_POINTS
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_smooth)
        target, series, step = (chooser.currentText() for chooser in self.choosers)
        lines = (
            (f"{series or target}: actual", self.actual, colors.series[0]),
            (f"forecast, {step}", self.predicted, colors.series[1]),
        )
        left = area.left()
        for caption, values, color in lines:
            points = _thinned(self.pixels(np.column_stack([self.times, values])), area.width())
            places = [QPointF(x, y) for x, y in points.tolist()]
            painter.setPen(QPen(QColor(color), 1.6 if is_smooth else 1))
            painter.setBrush(QColor(color))
            painter.drawPolyline(places)
            for place in places if len(places) <= _FEW_POINTS else ():
                painter.drawEllipse(place, 1.5, 1.5)
            painter.fillRect(QRectF(left, self.line / 2 - 1, self.line, 3), QColor(color))
            left += 1.3 * self.line
            width = min(self.width_of([caption]), max(area.right() - left, 0), area.width() * 0.6)
            write(painter, QRectF(left, 0, width, self.line), caption, colors.muted, LEFT)
            left += width + self.line
        for index in np.flatnonzero(self.rows == self.current):
            self.paint_ring(painter, (self.times[index], self.predicted[index]))

    def _chooser(self, object_name: str, spoken: str, help_text: str) -> Dropdown:
        chooser = named(shrink_font(Dropdown()), object_name, spoken, help_text)
        chooser.setSizeAdjustPolicy(Dropdown.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        chooser.setMinimumContentsLength(_CHOOSER_CHARACTERS)
        chooser.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        chooser.activated.connect(self._choose)
        return chooser

    def _choose(self) -> None:
        forecast = self.forecast
        # A list that is open keeps its entries, even if a new forecast has fewer.
        counts = len(forecast.targets), len(forecast.labels), forecast.times.shape[1]
        target, series, step = (
            max(min(chooser.currentIndex(), count - 1), 0)
            for chooser, count in zip(self.choosers, counts, strict=True)
        )
        shown = np.flatnonzero(forecast.series == series)
        shown = shown[np.argsort(forecast.times[shown, step], kind="stable")]
        self.rows, self.times = forecast.rows[shown], forecast.times[shown, step]
        self.actual = forecast.actual[shown, step, target]
        self.predicted = forecast.predicted[shown, step, target]
        first, last = float(self.times[0]), float(self.times[-1])
        room = (last - first) / 100 or 1
        self._spans = (
            AxisRange(forecast.time_name, first - room, last + room),
            AxisRange.around(forecast.targets[target], np.append(self.actual, self.predicted)),
        )
        self.update()

    def _index_at(self, point: QPointF) -> int | None:
        if not self.area().contains(point):
            return None
        return int(np.abs(self.times - self.point_at(point)[0]).argmin())

    def _time_ticks(self, pixels: float) -> dict[float, str]:
        span = self._spans[0]
        if not self.forecast.has_dates:
            return {at: text for at, text in ticks(span, pixels / 1.5).items() if at % 1 == 0}
        found: dict[float, str] = {}
        for unit, days, counts in _TICK_UNITS:
            for count in counts:
                apart = count * days / (span.high - span.low) * pixels
                if apart > self.line:
                    found = date_ticks(span, unit, count)
                    if apart > self.width_of(list(found.values())) + self.line:
                        return found or {self.times[0]: date_text(self.times[0])}
        return found


def date_ticks(span: AxisRange, unit: str, count: int) -> dict[float, str]:
    """Every so many of a NumPy time unit within a span of days since 1970, with their labels."""
    ends = np.array([span.low * _DAY, span.high * _DAY]).astype("datetime64[s]")
    first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
    moments = np.arange(first - first % count, last + 1, count).astype(f"datetime64[{unit}]")
    days = moments.astype("datetime64[s]").astype(np.int64) / _DAY
    texts = np.datetime_as_string(moments, "m" if unit == "h" else None)
    labelled = zip(days.tolist(), texts.tolist(), strict=True)
    return {at: text.replace("T", " ") for at, text in labelled if span.low <= at <= span.high}


def _thinned(points: Array, pixels: float) -> Array:
    """The lowest and the highest point in each pixel's width, so that no spike is lost."""
    if len(points) <= 4 * pixels:
        return points
    kept = []
    for start, stop in pairwise(np.linspace(0, len(points), math.ceil(pixels) + 1).astype(int)):
        heights = points[start:stop, 1]
        kept += sorted([start + heights.argmin(), start + heights.argmax()])
    return np.asarray(points[kept])
