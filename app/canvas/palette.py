"""The palette: every node type, in families that fold, to search, drag or double-click."""

from collections.abc import Sequence

from PySide6.QtCore import QMimeData, QPoint, QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QLineEdit, QMenu, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from gradloom.app.canvas.view.palette_drags import BLOCK_MIME_TYPE, NODE_MIME_TYPE
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.widgets.dock import dock_of
from gradloom.app.widgets.icons import family_icon, icon
from gradloom.app.widgets.theme import theme, theme_events
from gradloom.core.lowering.node_suggestions import COMMON, likeliest
from gradloom.core.nodes import NODE_TYPES, Family
from gradloom.core.nodes.search import match, match_type, without_guesses

_MY_BLOCKS = "My blocks"


class _TypeTree(QTreeWidget):
    def mimeTypes(self) -> list[str]:
        return [NODE_MIME_TYPE, BLOCK_MIME_TYPE]

    def mimeData(self, items: Sequence[QTreeWidgetItem]) -> QMimeData:
        mime = QMimeData()
        mime.setData(
            BLOCK_MIME_TYPE if _is_block(items[0]) else NODE_MIME_TYPE, items[0].text(0).encode()
        )
        return mime


class Palette(QWidget):
    chosen = Signal(str)
    block_chosen = Signal(str)
    removal_requested = Signal(str)
    """Of a saved block."""

    def __init__(self) -> None:
        super().__init__()
        self.search = named(QLineEdit(), "palette_search", "Search the node types")
        self.search.setPlaceholderText("Search nodes")
        self.search.setClearButtonEnabled(True)
        self._magnifier = self.search.addAction(
            icon("magnify"), QLineEdit.ActionPosition.LeadingPosition
        )
        self.tree = named(_TypeTree(), "palette", "Node types")
        self.tree.setHeaderHidden(True)
        self.tree.setIndentation(0)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.tree.setExpandsOnDoubleClick(False)
        self.tree.setIconSize(QSize(16, 16))
        self.tree.setDragDropMode(QTreeWidget.DragDropMode.DragOnly)
        self.tree.setVerticalScrollMode(QTreeWidget.ScrollMode.ScrollPerPixel)
        self._no_match = placeholder("No node type matches.")
        self._no_match.hide()
        self.items: dict[str, QTreeWidgetItem] = {}
        self._withheld = "Argument"
        self._unfolded: set[str] = set()
        self._groups = [self._add_group("Common", COMMON)]
        self._blocks = self._add_group(_MY_BLOCKS, ())
        for family in Family:
            names = [name for name, kind in NODE_TYPES.items() if kind.family is family]
            self._groups.append(self._add_group(family.value, names))
            self.items |= _members(self._groups[-1])
        self._unfolded |= {"Common", _MY_BLOCKS, Family.OWN.value}
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 0, 4, 4)
        column.addWidget(self.search)
        column.addWidget(self._no_match)
        column.addWidget(self.tree, 1)
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self._choose_current)
        # Not itemActivated, which some desktops send for a single click.
        self.tree.itemDoubleClicked.connect(self._choose)
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.tree.customContextMenuRequested.connect(self._offer_removal)
        self.tree.itemClicked.connect(self._fold)
        self.tree.itemExpanded.connect(self._show_fold)
        self.tree.itemCollapsed.connect(self._show_fold)
        theme_events().changed.connect(self._paint)
        self._paint()
        self._filter()

    @property
    def block_names(self) -> list[str]:
        return list(_members(self._blocks))

    def show_blocks(self, names: Sequence[str]) -> None:
        self._blocks.takeChildren()
        for name in names:
            QTreeWidgetItem(self._blocks, [name]).setToolTip(
                0, tooltip(f"{name}\nA block that you saved.")
            )
        self._paint()
        self._filter()

    def focus_search(self) -> None:
        dock_of(self).bring_up()
        self.search.setFocus()
        self.search.selectAll()

    def offer_for(self, *, is_inside: bool) -> None:
        """Offer Arguments inside a subgraph, and Inputs in the top graph."""
        self._withheld = "Input" if is_inside else "Argument"
        self._filter()

    def _add_group(self, title: str, names: Sequence[str]) -> QTreeWidgetItem:
        group = QTreeWidgetItem(self.tree, [title])
        group.setFlags(Qt.ItemFlag.ItemIsEnabled)
        group.setSizeHint(0, QSize(0, self.fontMetrics().height() + 11))
        for name in names:
            item = QTreeWidgetItem(group, [name])
            item.setToolTip(0, tooltip(f"{name}\n{NODE_TYPES[name].help}"))
        return group

    def _paint(self) -> None:
        self._magnifier.setIcon(icon("magnify", theme().muted))
        for group in (*self._groups, self._blocks):
            group.setForeground(0, QColor(theme().muted))
            group.setIcon(0, _chevron(group))
            for name, item in _members(group).items():
                family = Family.STRUCTURE if group is self._blocks else NODE_TYPES[name].family
                item.setIcon(0, family_icon(family))

    def _filter(self) -> None:
        """Show the matches of the search in every family. Clearing it folds them as they were."""
        query, blocks = self.search.text().strip(), _members(self._blocks)
        offered = [name for name in likeliest() if name != self._withheld]
        tried = {(False, name): match_type(query, NODE_TYPES[name]) for name in offered}
        tried |= {(True, name): match(query, name) for name in blocks}
        matches = without_guesses({key: hit for key, hit in tried.items() if hit is not None})
        for group in (*self._groups, self._blocks):
            shown = {name for is_block, name in matches if is_block == (group is self._blocks)}
            members = _members(group)
            for name, item in members.items():
                item.setHidden(name not in shown)
            is_repeat = bool(query) and group is self._groups[0]
            group.setHidden(is_repeat or shown.isdisjoint(members))
            group.setExpanded(bool(query) or group.text(0) in self._unfolded)
        self._no_match.setVisible(not matches)
        self.tree.clearSelection()
        if matches and query:
            is_block, best = min(matches, key=lambda key: matches[key][:2])
            self.tree.setCurrentItem((blocks if is_block else self.items)[best])

    def _offer_removal(self, point: QPoint) -> None:
        if (item := self.tree.itemAt(point)) is not None and _is_block(item):
            name, menu = item.text(0), named(QMenu(self), "block_menu", "Saved block")
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction("Remove from My Blocks", lambda: self.removal_requested.emit(name))
            menu.popup(self.tree.viewport().mapToGlobal(point))

    def _fold(self, item: QTreeWidgetItem) -> None:
        if item.childCount():
            item.setExpanded(not item.isExpanded())

    def _show_fold(self, group: QTreeWidgetItem) -> None:
        is_open, title = group.isExpanded(), group.text(0)
        group.setIcon(0, _chevron(group))
        if not self.search.text().strip():
            self._unfolded = self._unfolded | {title} if is_open else self._unfolded - {title}

    def _choose_current(self) -> None:
        for item in self.tree.selectedItems():
            self._choose(item)

    def _choose(self, item: QTreeWidgetItem) -> None:
        if not item.childCount():
            (self.block_chosen if _is_block(item) else self.chosen).emit(item.text(0))


def _members(group: QTreeWidgetItem) -> dict[str, QTreeWidgetItem]:
    children = (group.child(index) for index in range(group.childCount()))
    return {child.text(0): child for child in children if child is not None}


def _is_block(item: QTreeWidgetItem) -> bool:
    group = item.parent()
    return group is not None and group.text(0) == _MY_BLOCKS


def _chevron(group: QTreeWidgetItem) -> QIcon:
    return icon("chevron-down" if group.isExpanded() else "chevron-right", theme().muted)
