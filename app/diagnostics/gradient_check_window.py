"""The verdict of a gradient check, with both sets of numbers."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QHBoxLayout,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.diagnostics.experiment_window import ExperimentWindow
from gradloom.app.session.training.experiments import Experiment
from gradloom.app.widgets.basics import IconLabel, label, named
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.base.formatting import number_text
from gradloom.core.training.inspection.gradient_check import GradientCheck

_WAITING = "Nudging a few of the weights up and down, on a copy, to see how the loss moves."
_COLUMNS = ("Element", "Backward pass", "Finite differences")


class GradientCheckWindow(ExperimentWindow):
    def __init__(self, parent: QWidget, experiment: Experiment[GradientCheck]) -> None:
        super().__init__(parent, "gradient_check", "Gradient Check", QSize(480, 340))
        self._experiment = experiment
        self._mark = IconLabel(24)
        self._verdict = named(label(wrap=True), "gradient_verdict", "Verdict")
        self._table = named(QTableWidget(0, len(_COLUMNS)), "gradient_numbers", "Both gradients")
        self._table.setHorizontalHeaderLabels(_COLUMNS)
        self._table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self._table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self._table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self._table.verticalHeader().hide()
        verdict = QHBoxLayout()
        verdict.addWidget(self._mark)
        verdict.addWidget(self._verdict, 1)
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(14, 14, 14, 14)
        column.setSpacing(10)
        column.addLayout(verdict)
        column.addWidget(self._table, 1)
        self.follow(experiment, _WAITING, page)
        experiment.updated.connect(self._refresh)

    def _refresh(self) -> None:
        check = self._experiment.outcome
        if not isinstance(check, GradientCheck):
            return
        mark = icon("check-circle", theme().series[2]) if check.agrees else severity_icon("warning")
        self._mark.show_icon(mark)
        since = " The document has changed since." * self._experiment.is_outdated
        self._verdict.setText(check.message + since)
        self._table.setRowCount(len(check.positions))
        rows = zip(check.positions, check.computed, check.estimated, strict=True)
        for row, (position, computed, estimated) in enumerate(rows):
            texts = str(list(position)), number_text(computed, 5), number_text(estimated, 5)
            for column, text in enumerate(texts):
                cell = QTableWidgetItem(text)
                cell.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self._table.setItem(row, column, cell)
