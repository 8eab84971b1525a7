"""The Results panel, and the larger window that it opens."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gradloom.app.results.board import ResultBoard, tool_button
from gradloom.app.results.evaluator import Evaluator
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.icons import ENTER_ICON
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.client import Worker
from gradloom.app.workers.engine import EngineWorker

_LARGE = QSize(1040, 600)


class ResultsPanel(QWidget):
    def __init__(
        self, workspace: Workspace, training: TrainingController, engine: Worker[EngineWorker]
    ) -> None:
        super().__init__()
        named(self, "results", "Results")
        self.evaluator = Evaluator(workspace, training, engine, self._is_watched, self)
        self.board = ResultBoard(self.evaluator, "results")
        enlarge = tool_button("results_enlarge", "Open large, with all views", ENTER_ICON)
        self.board.tools.addWidget(enlarge)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.board)

        self.large_window = ToolWindow(self, "results_window", "Results", _LARGE)
        self.large_window.setMinimumSize(_LARGE / 3)
        self.large_board = ResultBoard(self.evaluator, "large_results")
        QVBoxLayout(self.large_window).addWidget(self.large_board)
        enlarge.clicked.connect(self.large_window.bring_up)

    def _is_watched(self) -> bool:
        # A dock behind another's tab counts as visible, but lies outside the window.
        is_in_view = self.large_window.isVisible() or not self.visibleRegion().isEmpty()
        return is_in_view and not self.window().isMinimized()
