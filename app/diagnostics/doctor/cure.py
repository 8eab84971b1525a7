"""The cure: each edit with its cause, beside the curves before and after."""

from collections.abc import Callable
from itertools import zip_longest

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout, QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from gradloom.app.diagnostics.verdicts import explain_button
from gradloom.app.system.text import score_text, symptoms_text
from gradloom.app.widgets.basics import IconLabel, clear, label, named, placeholder
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.plots.line_plot import Line, Plot
from gradloom.app.widgets.theme import theme
from gradloom.core.analysis import Finding, Fix
from gradloom.core.cures.report import DoctorReport, TrialReport
from gradloom.core.document.curves import Series
from gradloom.core.tasks import metric_named

# Errors that span more than this factor get a logarithmic axis.
_WIDEST_LINEAR_SPAN = 100


class CurePage(QWidget):
    help_clicked = Signal(str)
    """The address of a cause's entry in the manual."""

    def __init__(self) -> None:
        super().__init__()
        cards = QWidget()
        self._cards = QVBoxLayout(cards)
        self._cards.setContentsMargins(0, 0, 4, 0)
        self._cards.setSpacing(8)
        scroller = named(QScrollArea(widgetResizable=True), "doctor_edits", "Edits and causes")
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(cards)
        hint = "The model gave NaN or infinity before it could be scored."
        self.plot = Plot("cure_plot", hint, is_by_epoch=True, is_large=True)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(scroller, 1)
        row.addWidget(self.plot, 1)

    def show_report(self, report: DoctorReport) -> None:
        clear(self._cards)
        if report.after is not None:
            self._cards.addWidget(_gain(report, report.after))
        for edit, cause in zip_longest(report.edits, report.causes):
            self._cards.addWidget(_card(edit, cause, self.help_clicked.emit))
        if self._cards.count():
            self._cards.addStretch()
        else:
            self._cards.addWidget(placeholder("The doctor has no edit to offer."), 1)
        self._draw(report)

    def _draw(self, report: DoctorReport) -> None:
        metric, colors = metric_named(report.metric), theme()
        trials = [("before" if report.after else "your model", report.before, colors.series[1])]
        trials += [("after", report.after, colors.series[0])] if report.after else []
        lines = [
            Line(trial.curve, color, f"{name} {score_text(report.metric, trial.score)}")
            for name, trial, color in trials
            if trial.score is not None
        ]
        if lines and report.baseline is not None:
            end = max(line.series.steps[-1] for line in lines)
            level = Series(np.array([0, end]), np.full(2, report.baseline))
            caption = f"guessing {score_text(report.metric, report.baseline)}"
            lines.append(Line(level, colors.muted, caption, is_dashed=True))
        scores = np.concatenate([[], *(line.series.values for line in lines)])
        is_wide = len(scores) > 0 and 0 < _WIDEST_LINEAR_SPAN * scores.min() < scores.max()
        self.plot.is_percentage = metric.is_percentage
        self.plot.is_always_logarithmic = is_wide and not metric.is_percentage
        self.plot.show_lines(lines)
        self.plot.name_axes("Epoch", f"{report.part.capitalize()} {metric.label}")


def _gain(report: DoctorReport, after: TrialReport) -> QWidget:
    scores = [report.scores(trial) for trial in (report.before, after)]
    metric = after.headline[0] if after.headline else report.metric
    old, new = (score_text(metric, s[metric]) if metric in s else "no score" for s in scores)
    gain = QWidget()
    row = QHBoxLayout(gain)
    row.setContentsMargins(10, 2, 0, 2)
    row.addWidget(named(label(f"{old} → {new}", "title"), "doctor_gain", "Before and after"))
    row.addSpacing(6)
    row.addWidget(label(f"{report.part} {metric_named(metric).label}", "muted", wrap=True), 1)
    return gain


def _card(edit: Fix | None, cause: Finding, open_help: Callable[[str], object]) -> QFrame:
    """An edit over its cause, or a cause that no edit cures."""
    mark = severity_icon(cause.severity) if edit is None else icon("wrench-outline", theme().accent)
    title = label(cause.code if edit is None else edit.label, "strong", wrap=True)
    message = named(label(cause.message, wrap=True), "doctor_cause", "Cause")
    message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    card = QFrame()
    card.setProperty("role", "edit")
    grid = QGridLayout(card)
    grid.setContentsMargins(10, 9, 10, 10)
    grid.setVerticalSpacing(4)
    grid.addWidget(IconLabel(18, mark), 0, 0, Qt.AlignmentFlag.AlignTop)
    grid.addWidget(named(title, "doctor_edit", "Edit"), 0, 1)
    grid.addWidget(explain_button(cause.code, open_help), 0, 2, Qt.AlignmentFlag.AlignTop)
    grid.addWidget(message, 1, 1, 1, 2)
    grid.setColumnStretch(1, 1)
    if cause.symptoms:
        grid.addWidget(label(symptoms_text(cause), "symptoms", wrap=True), 2, 1, 1, 2)
    return card
