"""The Runs panel."""

from collections.abc import Callable

from PySide6.QtWidgets import QSplitter, QStackedWidget, QVBoxLayout, QWidget

from gradloom.app.runs.comparison import ComparisonWindow
from gradloom.app.runs.run_bar import RunBar
from gradloom.app.runs.run_list import RunList
from gradloom.app.sweeps.board import SmallBoard
from gradloom.app.sweeps.controller import SweepController
from gradloom.app.training.controller import TrainingController
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.workspace import Workspace

_HINT = (
    "Each training run is kept here. Tick runs to overlay their curves, or restore one. "
    "Run > Sweep tries many settings for you."
)


class RunsPanel(QStackedWidget):
    def __init__(
        self,
        workspace: Workspace,
        training: TrainingController,
        sweeps: SweepController,
        open_sweep: Callable[[], object],
    ) -> None:
        super().__init__()
        named(self, "runs_panel", "Runs")
        self._workspace, self._training = workspace, training
        self.comparison: ComparisonWindow | None = None
        self.runs = RunList(training, "runs", is_compact=True)
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addWidget(self.runs)
        column.addWidget(RunBar(training, self.runs, self.compare))
        self.addWidget(named(placeholder(_HINT), "runs_hint", "No runs yet"))
        self._board = SmallBoard(training, sweeps, open_sweep)
        halves = QSplitter(childrenCollapsible=False, handleWidth=6)
        halves.addWidget(page)
        halves.addWidget(self._board)
        halves.setSizes([530, 470])
        self.addWidget(halves)
        training.history.changed.connect(self._refresh)
        self._refresh()

    def compare(self) -> None:
        if self.comparison is None:
            self.comparison = ComparisonWindow(self.window(), self._training)
        self.comparison.bring_up()

    def _refresh(self) -> None:
        runs = self._workspace.document.runs
        self.setCurrentIndex(int(bool(runs)))
        self._board.setVisible(any(run.trial for run in runs.values()))
