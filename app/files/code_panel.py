"""The Code panel: the graph as PyTorch source. It follows the edits while it is in view."""

from collections.abc import Sequence

from PySide6.QtGui import QPaintEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.code_view import CodeView
from gradloom.app.widgets.icons import icon
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.exchange.pytorch import Listing, Subject, list_source
from gradloom.core.exchange.pytorch.spelling import comment
from gradloom.core.graph.journal import Change

_SETTINGS_SHOWN = ("training", "preprocessing", "threshold")


class CodePanel(QWidget):
    def __init__(self, workspace: Workspace, analyst: Worker[Analyst]) -> None:
        super().__init__()
        self._workspace, self._analyst = workspace, analyst
        self._job = Job(self, self._list)
        self._owes_reveal = False
        self._lines: dict[int, int] = {}
        self.view = named(CodeView(), "code_view", "PyTorch source")
        self._copy = named(
            QPushButton(icon("content-copy"), "Copy"), "code_copy", "Copy", "Copy all of the code."
        )
        self._copy.setEnabled(False)
        self._copy.clicked.connect(self._copy_source)
        bar = QHBoxLayout()
        bar.setContentsMargins(10, 2, 6, 4)
        bar.addWidget(label("PyTorch", "muted"), 1)
        bar.addWidget(self._copy)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(bar)
        column.addWidget(self.view)
        workspace.opened.connect(self._forget)
        workspace.outdated.connect(self._job.outdate)
        workspace.changed.connect(self._on_changes)
        workspace.selection_changed.connect(self._on_selection)

    @property
    def is_current(self) -> bool:
        return self._job.is_current

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._job.refresh()
        self._mark()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Coming out from behind another dock's tab sends no show event."""
        super().paintEvent(event)
        self._job.refresh()

    def _is_in_view(self) -> bool:
        return self.isVisible() and not self.visibleRegion().isEmpty()

    def _forget(self) -> None:
        self._lines = {}
        self.view.clear()
        self._copy.setEnabled(False)

    def _on_changes(self, changes: Sequence[Change]) -> None:
        properties = self._workspace.document.properties
        if any(c.table is properties and c.key in _SETTINGS_SHOWN for c in changes):
            self._job.outdate()

    def _on_selection(self) -> None:
        self._owes_reveal = True
        self._mark()

    def _list(self) -> None:
        if not self._is_in_view():
            return
        document, data = self._workspace.document, self._workspace.data
        known = () if data is None else (data.types(document.graph), data.preprocessing)
        reply = self._analyst.run(list_source, Subject.of(document, *known))
        self._job.follow(reply, self._take, self._take)

    def _take(self, reply: Listing | Failure) -> None:
        self._copy.setEnabled(isinstance(reply, Listing))
        listing = reply if isinstance(reply, Listing) else Listing(comment(reply.message), {})
        self._lines = listing.lines
        self.view.show_source(listing.source)
        self._mark()

    def _mark(self) -> None:
        if self.isVisible():
            lines = frozenset(self._lines[n] for n in self._workspace.selection if n in self._lines)
            self.view.mark(lines)
            if lines and self._owes_reveal:
                self.view.reveal(min(lines))
            self._owes_reveal &= not self.is_current

    def _copy_source(self) -> None:
        QApplication.clipboard().setText(self.view.toPlainText())
        self._workspace.notify("info", "The code is on the clipboard.")
