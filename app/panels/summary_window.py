"""The model summary: what each node costs. It follows the edits while it is open."""

from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gradloom.app.panels.cost_table import HINT, CostTable
from gradloom.app.summary_columns import summary_sheet
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.serve import Failure
from gradloom.app.workers.summarizing import summarize_graph
from gradloom.app.workspace import Workspace
from gradloom.core.analysis.costs import ModelSummary, example_types

_TITLE_BAR = 30


class LowWindow(ToolWindow):
    """First opens over the plots, so that the canvas stays in view."""

    _is_placed = False

    def showEvent(self, event: QShowEvent) -> None:
        if not self._is_placed and (parent := self.parentWidget()) is not None:
            self._is_placed = True
            editor = parent.geometry()
            self.resize(self.size().boundedTo(editor.size()))
            self.move(editor.left(), editor.bottom() - self.height() - _TITLE_BAR)
        super().showEvent(event)


class SummaryWindow(LowWindow):
    def __init__(self, parent: QWidget, workspace: Workspace, analyst: Worker[Analyst]) -> None:
        super().__init__(parent, "summary_window", "Model summary", QSize(1000, 330))
        self._workspace, self._analyst = workspace, analyst
        self._revision = 0
        self._is_waiting = False
        self.table = CostTable(workspace, "summary_table", "Cost of each node")
        self._note = named(label(role="muted", wrap=True), "summary_note", "About the figures")
        column = QVBoxLayout(self)
        column.addWidget(self.table)
        column.addWidget(self._note)
        workspace.outdated.connect(self._on_outdated)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._on_outdated()

    def _on_outdated(self) -> None:
        self._revision += 1
        self._request()

    def _request(self) -> None:
        """One at a time: all the edits made meanwhile share the next."""
        if self.isVisible() and not self._is_waiting:
            self._is_waiting = True
            document, data = self._workspace.document, self._workspace.data
            types = example_types(document, {} if data is None else data.types(document.graph))
            take = partial(self._on_reply, self._revision)
            self._analyst.call(summarize_graph, document.graph, types).then(take, take)

    def _on_reply(self, revision: int, reply: ModelSummary | Failure) -> None:
        self._is_waiting = False
        if revision != self._revision:
            self._request()
        elif isinstance(reply, Failure):
            self.table.forget()
            self._note.setText(reply.message)
        else:
            sheet = summary_sheet(reply)
            self._note.setText(f"{sheet.footnote} {HINT}")
            self.table.show_sheet(sheet)
