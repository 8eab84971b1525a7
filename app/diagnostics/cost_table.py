"""A sheet of costs as a sortable tree, in which a Call unfolds and a click shows the node."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from gradloom.app.session.workspace import Workspace
from gradloom.app.system.cost_tables import CostSheet
from gradloom.app.system.text import elided
from gradloom.app.widgets.basics import named
from gradloom.core.analysis.costs import NodeCost
from gradloom.core.graph.keys import Path

HINT = "Click a heading to sort, or a row to see it."

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROOM_FOR_ARROW = "\N{EM SPACE}"
_LONGEST_CELL = 40
_LEAST_NAME_WIDTH = 160


class _Row(QTreeWidgetItem):
    def __init__(self, sheet: CostSheet, node: NodeCost, caller: str = "") -> None:
        name, *others = sheet.cells(node)
        texts = [elided(text, _LONGEST_CELL) for text in (name.removeprefix(f"{caller}/"), *others)]
        super().__init__(texts)
        self.node = node
        for column in range(len(sheet.text_titles), len(texts)):
            self.setTextAlignment(column, _RIGHT)


class CostTable(QTreeWidget):
    def __init__(self, workspace: Workspace, object_name: str, spoken: str) -> None:
        super().__init__()
        named(self, object_name, spoken)
        self._workspace = workspace
        self._sheet: CostSheet | None = None
        self._unfolded: set[Path] = set()
        self.setUniformRowHeights(True)
        self.setHeaderLabel("Node")
        header = self.header()
        header.setStretchLastSection(False)
        header.setSectionsClickable(True)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._fill)
        self.itemClicked.connect(self._point_at)
        self.itemActivated.connect(self._point_at)
        self.itemExpanded.connect(lambda row: self._unfolded.add(row.node.path))
        self.itemCollapsed.connect(lambda row: self._unfolded.discard(row.node.path))
        workspace.opened.connect(self.forget)

    def show_sheet(self, sheet: CostSheet) -> None:
        self._sheet = sheet
        self.setColumnCount(len(sheet.titles))
        for place, figure in enumerate(sheet.figures, len(sheet.text_titles)):
            self.headerItem().setToolTip(place, figure.help)
            self.headerItem().setTextAlignment(place, _RIGHT)
        self._fill()

    def forget(self) -> None:
        self._sheet = None
        self._unfolded.clear()
        self.clear()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_names()

    def _fill(self) -> None:
        if (sheet := self._sheet) is None:
            return
        sorted_by = self.header().sortIndicatorSection()
        for column, title in enumerate(sheet.titles):
            self.headerItem().setText(column, title + _ROOM_FOR_ARROW * (column == sorted_by))
        scrolled = self.verticalScrollBar().value()
        self.clear()
        total = _Row(sheet, sheet.total)
        font = self.font()
        font.setBold(True)
        for column in range(self.columnCount()):
            total.setFont(column, font)
        names = {node.path: node.name for node in sheet.nodes}
        rows = {n.path: _Row(sheet, n, names.get(n.path[:-1], "")) for n in self._sorted(sheet)}
        for path, row in rows.items():
            if len(path) > 1:
                rows[path[:-1]].addChild(row)
        self.addTopLevelItems([total, *(row for path, row in rows.items() if len(path) == 1)])
        for path in self._unfolded & rows.keys():
            rows[path].setExpanded(True)
        for column in range(1, self.columnCount()):
            self.resizeColumnToContents(column)
        self._fit_names()
        self.verticalScrollBar().setValue(scrolled)

    def _fit_names(self) -> None:
        figures = sum(map(self.columnWidth, range(1, self.columnCount())))
        self.setColumnWidth(0, max(self.viewport().width() - figures, _LEAST_NAME_WIDTH))

    def _sorted(self, sheet: CostSheet) -> Sequence[NodeCost]:
        """Cycle a column's sort order.

        The first click on a figure puts the largest first, and the third restores the order.
        """
        column, texts = self.header().sortIndicatorSection(), len(sheet.text_titles)
        is_first_click = self.header().sortIndicatorOrder() == Qt.SortOrder.AscendingOrder
        if column < 0:
            return sheet.nodes
        if column >= texts:
            return sorted(sheet.nodes, key=sheet.figures[column - texts].of, reverse=is_first_click)
        return sorted(
            sheet.nodes, key=lambda n: sheet.cells(n)[column].lower(), reverse=not is_first_click
        )

    def _point_at(self, row: _Row) -> None:
        if row.node.type:
            self._workspace.point_at([row.node.name])
