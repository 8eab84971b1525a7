"""The profile: the measured time and memory of each node in a training step."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from gradloom.app.diagnostics.cost_table import HINT, CostTable
from gradloom.app.diagnostics.experiment_window import ExperimentWindow
from gradloom.app.session.training.profiler import Profiler
from gradloom.app.system.cost_tables import profile_sheet
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.tool_window import LowWindow
from gradloom.core.training.inspection.profiling import StepProfile

_SHARE = 2
_WAITING = "Timing a training step, node by node, on a copy of the weights."
_OUTDATED = "The document has changed since this was measured."


class ProfileWindow(LowWindow, ExperimentWindow):
    def __init__(self, parent: QWidget, profiler: Profiler) -> None:
        super().__init__(parent, "profile_window", "Profile", QSize(1064, 200))
        self._profiler = profiler
        self._shown: StepProfile | None = None
        self._footnote = ""
        self.table = CostTable(profiler.workspace, "profile_table", "Time and memory of each node")
        self._note = named(label(role="muted", wrap=True), "profile_note", "About the figures")
        self._again = named(QPushButton("Measure Again"), "profile_again", "Measure again")
        self._again.setAutoDefault(False)  # Enter shows the current row's node
        foot = QHBoxLayout()
        foot.addWidget(self._note, 1)
        foot.addWidget(self._again)
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(8, 4, 8, 4)
        column.setSpacing(2)
        column.addWidget(self.table)
        column.addLayout(foot)
        self.follow(profiler, _WAITING, page)
        self._again.clicked.connect(profiler.measure)
        profiler.updated.connect(self._refresh)

    def _refresh(self) -> None:
        profile = self._profiler.outcome
        if not isinstance(profile, StepProfile):
            return
        if profile is not self._shown:
            sheet = profile_sheet(profile)
            self.table.show_sheet(sheet)
            if self._shown is None:  # costliest first, until the user chooses
                self.table.header().setSortIndicator(_SHARE, Qt.SortOrder.AscendingOrder)
            self._shown, self._footnote = profile, f"{sheet.footnote} {HINT}"
        self._note.setText(_OUTDATED if self._profiler.is_outdated else self._footnote)
