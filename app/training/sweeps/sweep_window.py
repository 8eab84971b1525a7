"""The Sweep window: what to try and where on the left, and how the trials went on the right."""

from dataclasses import replace

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QProgressBar,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.sweeps.controller import SweepController, missing_extra
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.training.metric_choice import MetricChoice
from gradloom.app.training.sweeps.board import LargeBoard
from gradloom.app.training.sweeps.search_space_list import SearchSpaceList
from gradloom.app.widgets.basics import Counter, Dropdown, dialog_button, label, named, placeholder
from gradloom.app.widgets.forms.search_space_editor import start_varying
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.core.document.search_space import Hyperparameter

_USUAL_TRIALS = 20
_MOST_TRIALS = 10_000
_LEFT, _TOP = 16, 60
_FORM_WIDTH = 350
_HINT = (
    "Each trial trains a fresh copy of the model with other values.\n"
    "Every setting is plotted here against the score."
)
_BUTTONS = {"start": "Start", "continue": "Continue", "new": "New Sweep", "stop": "Stop"}
_PLACES = ("This computer", "Ray cluster")


class SweepWindow(ToolWindow):
    def __init__(
        self, parent: QWidget, training: TrainingController, sweeps: SweepController
    ) -> None:
        super().__init__(parent, "sweep_window", "Sweep", QSize(940, 440))
        self._workspace, self._sweeps = sweeps.workspace, sweeps
        self._refusal = ""
        self._varied = SearchSpaceList(self._workspace)
        self._board = LargeBoard(training)
        self._board.adopt.clicked.connect(self.hide)  # it covers what has changed
        self._results = QStackedWidget()
        self._results.addWidget(placeholder(_HINT))
        self._results.addWidget(self._board)
        form = QWidget()
        form.setFixedWidth(_FORM_WIDTH)
        column = QVBoxLayout(form)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(label("What varies", "heading"))
        column.addWidget(self._varied, 1)
        column.addLayout(self._make_options())
        column.addLayout(self._make_controls())
        row = QHBoxLayout(self)
        row.setContentsMargins(14, 12, 14, 12)
        row.setSpacing(20)
        row.addWidget(form)
        row.addWidget(self._results, 1)
        for signal in (sweeps.updated, training.history.changed, self._workspace.changed):
            signal.connect(self._refresh)
        self._workspace.noticed.connect(self._on_notice)
        self._workspace.opened.connect(self.hide)

    def vary(self, hyperparameter: Hyperparameter) -> None:
        start_varying(self._workspace, [hyperparameter])
        self.bring_up()
        self._varied.start_typing(hyperparameter)

    def bring_up(self) -> None:
        """Show the window, at first over the canvas and clear of the Runs panel."""
        parent = self.parentWidget()
        if parent is not None and not self.testAttribute(Qt.WidgetAttribute.WA_Moved):
            self.move(parent.mapToGlobal(QPoint(_LEFT, _TOP)))
        super().bring_up()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refusal = ""
        self._refresh()

    def _make_options(self) -> QFormLayout:
        self._trials = named(
            Counter(1, _MOST_TRIALS), "sweep_trials", "Trials", "How many variants to train."
        )
        self._trials.setValue(_USUAL_TRIALS)
        self._trials.setKeyboardTracking(True)  # so that Continue wakes as it is raised
        self._trials.valueChanged.connect(self._refresh)
        help_text = "The most that a trial trains for. It is the document's Epochs."
        self._epochs = named(Counter(1), "sweep_epochs", "Epochs", help_text)
        self._epochs.valueChanged.connect(self._set_epochs)
        self._metric = MetricChoice(self._workspace, "sweep_metric")
        self._place = named(Dropdown(_PLACES), "sweep_place", "Where the trials run")
        self._place.activated.connect(self._on_place_chosen)
        help_text = "As 'ray start --head' prints it. Your model and data are sent there."
        self._address = named(
            QLineEdit(placeholderText="host:6379"), "sweep_address", "Ray address", help_text
        )
        counts, places = QHBoxLayout(), QHBoxLayout()
        counts.addWidget(self._trials, 1)
        counts.addSpacing(8)
        counts.addWidget(label("Epochs"))
        counts.addWidget(self._epochs, 1)
        places.addWidget(self._place)
        places.addWidget(self._address, 1)
        options = QFormLayout()
        options.addRow(label("Trials"), counts)
        options.addRow(label("Rank by"), self._metric)
        options.addRow(label("Run on"), places)
        return options

    def _make_controls(self) -> QVBoxLayout:
        self._problem = named(label(role="reason", wrap=True), "sweep_problem", "What went wrong")
        self._problem.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._status = named(label(role="muted", wrap=True), "sweep_status", "Sweep status")
        self._bar = named(QProgressBar(textVisible=False), "sweep_progress", "Progress")
        self._start, self._continue, self._restart, self._stop = (
            dialog_button(title, f"sweep_{name}") for name, title in _BUTTONS.items()
        )
        self._start.setProperty("primary", True)
        for button in (self._start, self._restart):
            button.clicked.connect(lambda: self._begin(is_new=True))
        self._continue.clicked.connect(lambda: self._begin(is_new=False))
        self._stop.clicked.connect(self._sweeps.stop)
        self._stop.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        buttons = QHBoxLayout()
        for button in (self._start, self._continue, self._restart, self._stop):
            buttons.addWidget(button)
        buttons.addWidget(self._bar, 1)
        buttons.addStretch()
        controls = QVBoxLayout()
        controls.addWidget(self._problem)
        controls.addWidget(self._status)
        controls.addLayout(buttons)
        return controls

    def _set_epochs(self, epochs: int) -> None:
        document = self._workspace.document

        def change() -> None:
            document.training = replace(document.training, epochs=epochs)

        self._workspace.edit("Set epochs", change, "epochs")

    def _on_place_chosen(self) -> None:
        self._refusal = self._sweeps.problem = ""
        self._refresh()
        if self._address.isVisible():
            self._address.setFocus()

    def _on_notice(self, severity: str, message: str) -> None:
        """Repeat a notice, which this window may cover."""
        if severity != "info" and not self._sweeps.is_running and self.isActiveWindow():
            self._refusal = message
            self._refresh()

    def _begin(self, is_new: bool) -> None:
        self.setFocus()  # commits what is being typed, and keeps the focus out of the fields
        ray = self._address.text().strip() if self._place.currentIndex() else None
        self._refusal = self._sweeps.problem = ""
        if not is_new:
            self._sweeps.resume(self._trials.value(), ray)
        elif self._varied.commit():
            self._sweeps.start(self._trials.value(), ray)
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        sweeps, document = self._sweeps, self._workspace.document
        search, uses_ray = sweeps.search, bool(self._place.currentIndex())
        self._results.setCurrentIndex(int(any(run.trial for run in document.runs.values())))
        self._epochs.show_value(document.training.epochs)
        self._metric.refresh()
        for option in (self._trials, self._metric, self._place, self._address):
            option.setEnabled(not sweeps.is_running)
        self._epochs.setEnabled(
            not sweeps.is_running and Hyperparameter(None, "epochs") not in document.search_space
        )
        self._address.setVisible(uses_ray)
        problem = sweeps.problem or self._refusal or missing_extra(uses_ray)
        for line, text in ((self._problem, problem), (self._status, self._status_text())):
            line.setText(text)
            line.setVisible(bool(text))
        has_begun = search is not None and bool(search.ended or not sweeps.problem)
        self._start.setVisible(not has_begun and not sweeps.is_running)
        for button in (self._continue, self._restart):
            button.setVisible(has_begun and not sweeps.is_running)
        self._stop.setVisible(sweeps.is_running)
        self._bar.setVisible(sweeps.is_running)
        if search is not None:
            is_exhausted = search.is_finished and search.total < search.trials
            self._continue.setEnabled(self._trials.value() > len(search.ended) and not is_exhausted)
            self._bar.setMaximum(0 if sweeps.activity else search.total)
            self._bar.setValue(len(search.ended))

    def _status_text(self) -> str:
        sweeps, search = self._sweeps, self._sweeps.search
        if search is None or sweeps.activity or (sweeps.problem and not search.ended):
            return sweeps.activity
        done = f"{len(search.ended):,} of {search.total:,} trials"
        edits = " Your later edits are not in this sweep." * sweeps.is_outdated
        if sweeps.is_running:
            return f"{done} done.{edits}"
        if not search.is_finished:
            return f"Stopped after {done}.{edits}"
        if search.total < search.trials:
            return f"Finished: {len(search.ended):,} trials tried every combination.{edits}"
        return f"Finished. To continue, raise Trials.{edits}"
