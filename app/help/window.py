"""The Help window: contents and search at the left, and a page with its history."""

from typing import NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence, QMouseEvent, QShortcut
from PySide6.QtWidgets import (
    QHBoxLayout,
    QLineEdit,
    QSplitter,
    QStackedWidget,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.help import manual
from gradloom.app.help.page_view import PageView
from gradloom.app.help.results import SearchResults
from gradloom.app.system.help_addresses import GUIDE, REFERENCE
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.widgets.icons import icon

_ADDRESS = Qt.ItemDataRole.UserRole
_SIZE = QSize(1200, 820)
_SIDE_WIDTH = 270


class _Visit(NamedTuple):
    page: str
    position: int


class HelpWindow(QWidget):
    """It has no parent, so that it can be read while a dialog blocks the editor."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "help_window", "Help")
        self.resize(_SIZE.boundedTo(self.screen().availableSize() * 0.9))
        for key in (QKeySequence.StandardKey.Cancel, QKeySequence.StandardKey.Close):
            QShortcut(key, self, self.close)
        self._earlier: list[_Visit] = []
        self._later: list[_Visit] = []
        self._entries: dict[str, QTreeWidgetItem] = {}
        self.view = PageView()
        self.view.link_followed.connect(self.go_to)

        self._search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        named(self._search, "help_search", "Search the manual")
        self._search.textChanged.connect(self._show_results)
        QShortcut(QKeySequence.StandardKey.Find, self, self._focus_search)
        row = QHBoxLayout()
        self._back = self._add_button(row, "Back", "arrow-left", QKeySequence.StandardKey.Back)
        self._back.triggered.connect(lambda: self._step(self._earlier, self._later))
        self._forward = self._add_button(
            row, "Forward", "arrow-right", QKeySequence.StandardKey.Forward
        )
        self._forward.triggered.connect(lambda: self._step(self._later, self._earlier))
        row.addWidget(self._search, 1)

        self._contents = self._make_contents()
        self._results = SearchResults()
        self._results.chosen.connect(self.go_to)
        self._search.returnPressed.connect(self._results.choose_next)
        self._nothing = placeholder("No section has all of these words.")
        self._lists = QStackedWidget()
        for widget in (self._contents, self._results, self._nothing):
            self._lists.addWidget(widget)

        side = QWidget()
        column = QVBoxLayout(side)
        column.addLayout(row)
        column.addWidget(self._lists, 1)
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(side)
        splitter.addWidget(self.view)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([_SIDE_WIDTH, self.width() - _SIDE_WIDTH])
        whole = QVBoxLayout(self)
        whole.setContentsMargins(0, 0, 0, 0)
        whole.addWidget(splitter)

    def open_at(self, address: str) -> None:
        """Come up at an address. A reader who returns to the open page keeps their place."""
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()
        self._search.clear()
        if address != self.view.page:
            self.go_to(address)
        self.view.setFocus()

    def go_to(self, address: str) -> None:
        left = _Visit(self.view.page, self.view.position)
        self.view.show_address(address)
        if left.page and left != (self.view.page, self.view.position):
            self._earlier.append(left)
            self._later.clear()
        self._show_place(address)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.BackButton:
            self._back.trigger()
        elif event.button() == Qt.MouseButton.ForwardButton:
            self._forward.trigger()

    def _step(self, source: list[_Visit], target: list[_Visit]) -> None:
        target.append(_Visit(self.view.page, self.view.position))
        page, position = source.pop()
        self.view.show_address(page)
        self.view.scroll_to(position)
        self._show_place(page)

    def _show_place(self, address: str) -> None:
        self._back.setEnabled(bool(self._earlier))
        self._forward.setEnabled(bool(self._later))
        self.setWindowTitle(f"{manual.title_of(self.view.page)} – Gradloom Help")
        if entry := self._entries.get(address) or self._entries.get(self.view.page):
            self._contents.setCurrentItem(entry)

    def _add_button(
        self, row: QHBoxLayout, title: str, icon_name: str, key: QKeySequence.StandardKey
    ) -> QAction:
        action = QAction(icon(icon_name), title, self)
        action.setShortcuts(key)
        button = named(QToolButton(), f"help_{title.lower()}", title)
        button.setDefaultAction(action)
        row.addWidget(button)
        return action

    def _make_contents(self) -> QTreeWidget:
        tree = named(QTreeWidget(), "help_contents", "Contents")
        tree.setHeaderHidden(True)
        tree.setIndentation(14)
        root = tree.invisibleRootItem()
        guide = self._add_page(root, GUIDE, "Guide", deepest=3)
        reference = self._add_entry(root, "Reference", REFERENCE)
        for page in manual.reference_pages():
            self._add_page(reference, page, manual.title_of(page), deepest=2)
        bold = tree.font()
        bold.setBold(True)
        for part in (guide, reference):
            part.setFont(0, bold)
            part.setExpanded(True)
        for signal in (tree.itemClicked, tree.itemActivated):
            signal.connect(lambda entry: self.go_to(entry.data(0, _ADDRESS)))
        return tree

    def _add_page(
        self, parent: QTreeWidgetItem, page: str, title: str, deepest: int
    ) -> QTreeWidgetItem:
        by_level = {1: self._add_entry(parent, title, page)}
        for section in manual.sections_of(page):
            if section.level <= deepest and (above := by_level.get(section.level - 1)):
                by_level[section.level] = self._add_entry(above, section.title, section.address)
        return by_level[1]

    def _add_entry(self, parent: QTreeWidgetItem, title: str, address: str) -> QTreeWidgetItem:
        entry = self._entries[address] = QTreeWidgetItem(parent, [title])
        entry.setData(0, _ADDRESS, address)
        entry.setToolTip(0, title)
        return entry

    def _focus_search(self) -> None:
        self._search.setFocus()
        self._search.selectAll()

    def _show_results(self, query: str) -> None:
        words = query.lower().split()
        self._results.search(query)
        found = self._results if self._results.count() else self._nothing
        self._lists.setCurrentWidget(found if words else self._contents)
        self.view.mark(words)
