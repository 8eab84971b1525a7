"""The model summary: what each node costs. It follows the edits while it is open."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gradloom.app.diagnostics.cost_table import HINT, CostTable
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.cost_tables import summary_sheet
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.tool_window import LowWindow
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.analysis.costs import ModelSummary, example_types, summarize


class SummaryWindow(LowWindow):
    def __init__(self, parent: QWidget, workspace: Workspace, analyst: Worker[Analyst]) -> None:
        super().__init__(parent, "summary_window", "Model Summary", QSize(1000, 330))
        self._workspace, self._analyst = workspace, analyst
        self._job = Job(self, self._summarize)
        self.table = CostTable(workspace, "summary_table", "Cost of each node")
        self._note = named(label(role="muted", wrap=True), "summary_note", "About the figures")
        column = QVBoxLayout(self)
        column.addWidget(self.table)
        column.addWidget(self._note)
        workspace.outdated.connect(self._job.outdate)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._job.outdate()

    def _summarize(self) -> None:
        if not self.isVisible():
            return
        document, data = self._workspace.document, self._workspace.data
        types = example_types(document, {} if data is None else data.types(document.graph))
        reply = self._analyst.run(summarize, document.graph, types)
        self._job.follow(reply, self._take, self._take)

    def _take(self, reply: ModelSummary | Failure) -> None:
        if isinstance(reply, Failure):
            self.table.forget()
            self._note.setText(reply.message)
        else:
            sheet = summary_sheet(reply)
            self._note.setText(f"{sheet.footnote} {HINT}")
            self.table.show_sheet(sheet)
