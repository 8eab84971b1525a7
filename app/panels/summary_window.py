"""The model summary: what each node costs. It follows the edits while it is open."""

from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from gradloom.app.panels.tool_window import ToolWindow
from gradloom.app.panels.widgets import label, named
from gradloom.app.summary_columns import FIGURES, TEXT_TITLES, TITLES, cells, footnote, total_row
from gradloom.app.wording import elided
from gradloom.app.workers.analyst import Analyst
from gradloom.app.workers.client import Worker
from gradloom.app.workers.serve import Failure
from gradloom.app.workers.summarizing import summarize_graph
from gradloom.app.workspace import Workspace
from gradloom.core.analysis.costs import ModelSummary, NodeCost, example_types
from gradloom.core.graph.state import Path

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_LONGEST_CELL = 40
_LEAST_NAME_WIDTH = 160
_TITLE_BAR = 30


class _Row(QTreeWidgetItem):
    def __init__(self, node: NodeCost, caller: str = "") -> None:
        name, *others = cells(node)
        texts = [elided(text, _LONGEST_CELL) for text in (name.removeprefix(f"{caller}/"), *others)]
        super().__init__(texts)
        self.node = node
        for column in range(len(TEXT_TITLES), len(TITLES)):
            self.setTextAlignment(column, _RIGHT)


class SummaryWindow(ToolWindow):
    def __init__(self, parent: QWidget, workspace: Workspace, analyst: Worker[Analyst]) -> None:
        super().__init__(parent, "summary_window", "Model summary", QSize(1000, 330))
        self._editor, self._workspace, self._analyst = parent, workspace, analyst
        self._is_placed = False
        self._summary: ModelSummary | None = None
        self._revision = 0
        self._is_waiting = False
        self._unfolded: set[Path] = set()
        self.table = named(QTreeWidget(), "summary_table", "Cost of each node")
        self.table.setUniformRowHeights(True)
        self.table.setHeaderLabels(TITLES)
        for place, figure in enumerate(FIGURES, len(TEXT_TITLES)):
            self.table.headerItem().setToolTip(place, figure.help)
            self.table.headerItem().setTextAlignment(place, _RIGHT)
        header = self.table.header()
        header.setStretchLastSection(False)
        header.setSectionsClickable(True)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._note = named(label(role="muted", wrap=True), "summary_note", "About the figures")
        column = QVBoxLayout(self)
        column.addWidget(self.table)
        column.addWidget(self._note)
        header.sortIndicatorChanged.connect(self._fill)
        self.table.itemClicked.connect(self._point_at)
        self.table.itemActivated.connect(self._point_at)
        self.table.itemExpanded.connect(lambda row: self._unfolded.add(row.node.path))
        self.table.itemCollapsed.connect(lambda row: self._unfolded.discard(row.node.path))
        workspace.opened.connect(self._forget)
        workspace.outdated.connect(self._on_outdated)

    def showEvent(self, event: QShowEvent) -> None:
        if not self._is_placed:  # over the plots, so that the canvas stays in view
            self._is_placed = True
            editor = self._editor.geometry()
            self.resize(self.size().boundedTo(editor.size()))
            self.move(editor.left(), editor.bottom() - self.height() - _TITLE_BAR)
        super().showEvent(event)
        self._on_outdated()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_names()

    def _forget(self) -> None:
        self._summary = None
        self._unfolded.clear()
        self.table.clear()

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
            self._forget()
            self._note.setText(reply.message)
        else:
            self._summary = reply
            self._note.setText(f"{footnote(reply)} Click a heading to sort, or a row to see it.")
            self._fill()

    def _fill(self) -> None:
        if self._summary is None:
            return
        scrolled = self.table.verticalScrollBar().value()
        self.table.clear()
        total = _Row(total_row(self._summary))
        font = self.font()
        font.setBold(True)
        for column in range(len(TITLES)):
            total.setFont(column, font)
        names = {node.path: node.name for node in self._summary.nodes}
        rows = {
            node.path: _Row(node, names.get(node.path[:-1], ""))
            for node in self._sorted(self._summary.nodes)
        }
        for path, row in rows.items():
            if len(path) > 1:
                rows[path[:-1]].addChild(row)
        self.table.addTopLevelItems([total, *(row for path, row in rows.items() if len(path) == 1)])
        for path in self._unfolded & rows.keys():
            rows[path].setExpanded(True)
        for column in range(1, len(TITLES)):
            self.table.resizeColumnToContents(column)
        self._fit_names()
        self.table.verticalScrollBar().setValue(scrolled)

    def _fit_names(self) -> None:
        table = self.table
        figures = sum(map(table.columnWidth, range(1, len(TITLES))))
        table.setColumnWidth(0, max(table.viewport().width() - figures, _LEAST_NAME_WIDTH))

    def _sorted(self, nodes: list[NodeCost]) -> list[NodeCost]:
        """The first click on a figure puts the largest first, and the third restores the order."""
        header = self.table.header()
        column = header.sortIndicatorSection()
        is_first_click = header.sortIndicatorOrder() == Qt.SortOrder.AscendingOrder
        if column < 0:
            return nodes
        if column < len(TEXT_TITLES):
            return sorted(nodes, key=lambda n: cells(n)[column].lower(), reverse=not is_first_click)
        return sorted(nodes, key=FIGURES[column - len(TEXT_TITLES)].of, reverse=is_first_click)

    def _point_at(self, row: _Row) -> None:
        if row.node.path:
            self._workspace.point_at([row.node.name])
