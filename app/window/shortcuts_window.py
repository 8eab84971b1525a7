"""Every key and mouse gesture, to search through."""

from collections.abc import Iterator

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QLineEdit, QMainWindow, QTreeWidget, QTreeWidgetItem, QVBoxLayout

from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.window.menu_entries import menu_entries

_GESTURES = (
    ("Add a node", "Double-click the canvas", "Or drag one from the palette"),
    ("Wire", "Drag from a port", "Release on empty canvas to add a node that fits"),
    ("Move or remove a wire", "Drag it off its input", ""),
    ("Splice a node in", "Drop it on a wire", ""),
    ("Select", "Click, or drag a box", "Ctrl+click adds to the selection"),
    ("Enter a subgraph", "Double-click its node", "Esc leaves it"),
    ("Pan", "Middle or right drag", "Or drag with Space held, or scroll on a trackpad"),
    ("Pan sideways", "Shift+wheel", ""),
    ("Zoom", "Wheel or pinch", "Or Ctrl+scroll on a trackpad"),
    ("Canvas menu", "Right-click", ""),
    ("Open a graph or data", "Drop a file on the window", ""),
)


class ShortcutsWindow(ToolWindow):
    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window, "shortcuts_window", "Shortcuts and Gestures", QSize(900, 540))
        hint = "Search by name or by key"
        search = QLineEdit(placeholderText=hint)
        named(search, "shortcut_search", hint).textChanged.connect(self._filter)
        self.table = named(QTreeWidget(), "shortcut_table", "Shortcuts and gestures")
        self.table.setHeaderLabels(["Command", "Keys", "What it does"])
        self.table.setRootIsDecorated(False)
        self.table.setItemsExpandable(False)
        self._sections: dict[str, QTreeWidgetItem] = {}
        for section, *texts in _rows(window):
            QTreeWidgetItem(self._section(section), texts).setToolTip(2, tooltip(texts[2]))
        self.table.expandAll()
        for place in (0, 1):
            self.table.resizeColumnToContents(place)
        self._nothing = placeholder("No shortcut or gesture matches.")
        column = QVBoxLayout(self)
        column.addWidget(search)
        column.addWidget(self.table, 1)
        column.addWidget(self._nothing, 1)
        self._nothing.hide()

    def _section(self, title: str) -> QTreeWidgetItem:
        if title not in self._sections:
            heading = self._sections[title] = QTreeWidgetItem(self.table, [title])
            font = self.font()
            font.setBold(True)
            heading.setFont(0, font)
            heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
        return self._sections[title]

    def _filter(self, query: str) -> None:
        words = query.casefold().split()
        for title, heading in self._sections.items():
            rows = [row for i in range(heading.childCount()) if (row := heading.child(i))]
            for row in rows:
                text = " ".join([title, *map(row.text, range(3))]).casefold()
                row.setHidden(not all(word in text for word in words))
            heading.setHidden(all(row.isHidden() for row in rows))
        is_empty = all(heading.isHidden() for heading in self._sections.values())
        self.table.setVisible(not is_empty)
        self._nothing.setVisible(is_empty)


def _rows(window: QMainWindow) -> Iterator[tuple[str, str, str, str]]:
    for title, gesture, remark in _GESTURES:
        yield "Mouse and trackpad", title, gesture, remark
    for entry in menu_entries(window.menuBar()):
        if entry.keys:
            # Undo and Redo also name the edit of the moment.
            title = entry.action.property("declared_title") or entry.title
            yield entry.menus[0], title, " or ".join(entry.keys), entry.help
