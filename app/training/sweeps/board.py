"""A sweep's plots, with the buttons that adopt its best trial and stop it."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QGridLayout,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.sweeps.controller import SweepController
from gradloom.app.session.sweeps.trials import (
    by_sweep,
    reason_text,
    result_text,
    tie_text,
    trial_of,
    values_text,
)
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.system.text import elided, tooltip
from gradloom.app.training.sweeps.axes import setting_axis
from gradloom.app.training.sweeps.trial_plot import KEY, TrialPlot
from gradloom.app.widgets.basics import Dropdown, clear, label, named, shrink_font
from gradloom.app.widgets.icons import icon
from gradloom.core.base.formatting import counted
from gradloom.core.document.hyperparameters import hyperparameter_name, search_space_of
from gradloom.core.document.runs import RunRecord, best_trial, tied_with_best

_SMALLEST_PLOT = QSize(200, 130)


class TrialBoard(QWidget):
    """The plots of the selected trial's sweep, or else of the latest."""

    def __init__(self, training: TrainingController, object_name: str) -> None:
        super().__init__()
        self.setObjectName(object_name)
        self._training, self._history = training, training.history
        self._plots: list[TrialPlot] = []
        self.adopt = named(
            QPushButton("Adopt Best", autoDefault=False), f"{object_name}_adopt", "Adopt the best"
        )
        self.adopt.clicked.connect(self._adopt_best)
        self._history.changed.connect(self.refresh)

    def trials(self) -> list[RunRecord]:
        history = self._history
        sweeps = by_sweep(history.runs())
        number = max(by_sweep(history.runs(history.selected)) or sweeps, default=0)
        return sweeps.get(number, [])

    def refresh(self) -> None:
        if not self.isVisible():
            return
        trials = self.trials()
        best = best_trial(trials)
        self.adopt.setEnabled(best is not None)
        help_text = "No trial is complete yet."
        if best is not None:
            help_text = (
                f"Take on the graph, settings and weights of {best.name}: "
                f"{elided(values_text(trial_of(best)), 300)}. Undo takes that back."
            )
        self.adopt.setToolTip(tooltip(help_text))
        names = self._choose(trials, list(trial_of(trials[0]).values) if trials else [])
        if len(names) != len(self._plots):
            self._plots = [TrialPlot(self._training.workspace) for _ in names]
            for plot in self._plots:
                plot.chosen.connect(lambda run_id: self._history.select([run_id]))
            self._place(self._plots)
        document = self._training.workspace.document
        distributions = {
            hyperparameter_name(document, hyperparameter): distribution
            for hyperparameter, distribution in search_space_of(document).items()
        }
        for plot, name in zip(self._plots, names, strict=True):
            across = setting_axis(trials, name, distributions.get(name))
            plot.show_trials(trials, across, self._history.selected)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresh()

    def _choose(self, trials: list[RunRecord], names: list[str]) -> list[str]:
        """Of the settings that vary, those to plot."""
        raise NotImplementedError

    def _place(self, plots: list[TrialPlot]) -> None:
        raise NotImplementedError

    def _adopt_best(self) -> None:
        if (best := best_trial(self.trials())) is not None:
            self._history.select([best.id])
            self._training.restore(best)


class SmallBoard(TrialBoard):
    """The board for the dock, which has room for one setting at a time."""

    def __init__(
        self, training: TrainingController, sweeps: SweepController, enlarge: Callable[[], object]
    ) -> None:
        super().__init__(training, "trials")
        self._sweeps = sweeps
        self._setting = named(Dropdown(), "trials_setting", "The setting to plot")
        self._setting.setMinimumWidth(60)
        self._setting.activated.connect(self.refresh)
        self._stop = _tool("trials_stop", "Stop the sweep", "stop", sweeps.stop)
        larger = _tool("trials_enlarge", "Open the Sweep window", "arrow-expand", enlarge)
        self.adopt.setProperty("role", "fix")
        row = QHBoxLayout()
        row.setSpacing(3)
        row.addWidget(self._setting, 1)
        for button in (self.adopt, self._stop, larger):
            row.addWidget(button)
        self._holder = QVBoxLayout()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 3, 4, 2)
        column.setSpacing(2)
        column.addLayout(self._holder, 1)
        column.addLayout(row)
        self._stop.hide()
        sweeps.updated.connect(lambda: self._stop.setVisible(sweeps.is_running))

    def _choose(self, trials: list[RunRecord], names: list[str]) -> list[str]:
        box, chosen = self._setting, self._setting.currentText()
        if names != [box.itemText(index) for index in range(box.count())]:
            box.clear()
            box.addItems(names)
            box.setCurrentText(chosen)
        return [box.currentText()] if names else []

    def _place(self, plots: list[TrialPlot]) -> None:
        clear(self._holder)
        for plot in plots:
            self._holder.addWidget(plot)


class LargeBoard(TrialBoard):
    """Every setting at once, and beneath them the selected trial in words."""

    def __init__(self, training: TrainingController) -> None:
        super().__init__(training, "sweep_plots")
        self.adopt.setProperty("primary", True)
        page = QWidget()
        self._grid = QGridLayout(page)
        self._grid.setContentsMargins(0, 0, 0, 0)
        area = QScrollArea(widgetResizable=True)
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        area.setWidget(page)
        self._title = label(role="heading")
        self._caption = named(label(wrap=True), "sweep_trial", "The selected trial")
        self._caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._caption.setMinimumHeight(2 * self.fontMetrics().height())
        top, bottom = QHBoxLayout(), QHBoxLayout()
        top.addWidget(self._title, 1)
        top.addWidget(shrink_font(label(KEY, "muted")))
        bottom.addWidget(self._caption, 1)
        bottom.addWidget(self.adopt, alignment=Qt.AlignmentFlag.AlignBottom)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(top)
        column.addWidget(area, 1)
        column.addLayout(bottom)

    def _choose(self, trials: list[RunRecord], names: list[str]) -> list[str]:
        selected = [run for run in trials if self._history.selected == {run.id}]
        best = best_trial(trials)
        run = selected[0] if selected else best
        self._title.setText(f"Sweep {trial_of(trials[0]).sweep}" if trials else "")
        self._caption.setText("" if run is None else _description(run, trials))
        return names

    def _place(self, plots: list[TrialPlot]) -> None:
        clear(self._grid)
        columns = 1 if len(plots) < 3 else 2
        for index, plot in enumerate(plots):
            plot.setMinimumSize(_SMALLEST_PLOT)
            self._grid.addWidget(plot, *divmod(index, columns))


def _description(run: RunRecord, trials: list[RunRecord]) -> str:
    trial, is_best, ties = trial_of(run), run is best_trial(trials), tied_with_best(trials)
    remark = tie_text(ties[run.id].name) if run.id in ties else reason_text(run)
    if is_best and ties:
        remark = f"Within noise of it, and so perhaps as good: {counted(len(ties), 'other trial')}."
    result = trial.state if trial.score is None else result_text(trial)
    lines = f"{'★ ' * is_best}{run.name} · {result} · {values_text(trial)}", remark
    return "\n".join(elided(line, 240) for line in lines if line)


def _tool(object_name: str, title: str, icon_name: str, run: Callable[[], object]) -> QToolButton:
    button = named(QToolButton(), object_name, title, f"{title}.")
    button.setProperty("role", "quiet")
    button.setIcon(icon(icon_name))
    button.setIconSize(QSize(15, 15))
    button.clicked.connect(lambda: run())
    return button
