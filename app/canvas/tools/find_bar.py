"""A search field over the canvas's corner, with the nodes that match below it."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.icons import family_icon, icon
from gradloom.core.graph.records import NodeRecord

_WIDTH = 320
_MARGIN = 10
_ROWS = 7


class FindBar(QFrame):
    chosen = Signal(int)

    def __init__(self, host: QWidget) -> None:
        super().__init__(host)
        named(self, "find_bar", "Find a node")
        self.row = 0
        self._host = host
        self._offers: Sequence[tuple[str, NodeRecord]] = ()
        self.field = named(QLineEdit(), "find_field", "The name of a node")
        self.field.setPlaceholderText("Find a node by name")
        self.count = label(role="muted")
        self.list = named(QListWidget(), "find_matches", "Matching nodes")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.clicked.connect(lambda index: self.chosen.emit(self._page + index.row()))
        close = named(QToolButton(), "close_find", "Close the search")
        close.setIcon(icon("close"))
        close.clicked.connect(self.dismiss)
        top = QHBoxLayout()
        for part in (self.field, self.count, close):
            top.addWidget(part)
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 6, 6, 6)
        column.addLayout(top)
        column.addWidget(self.list)
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.setAutoFillBackground(True)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.hide()
        host.installEventFilter(self)

    def open(self) -> None:
        self.show()
        self.raise_()
        self._place()
        self.field.setFocus()
        self.field.selectAll()

    def dismiss(self) -> None:
        self._host.setFocus()
        self.hide()

    def offer(self, offers: Sequence[tuple[str, NodeRecord]]) -> None:
        self._offers = offers
        self.point_at(0)

    def point_at(self, row: int) -> None:
        """Make a row the current one.

        Only the page that holds the row is listed, however many match.
        """
        total = len(self._offers)
        self.row = row % total if total else 0
        self.list.clear()
        for name, node in self._offers[self._page : self._page + _ROWS]:
            family = node.declaration.family if node.declaration else None
            QListWidgetItem(family_icon(family), f"{name}  ·  {node.type}", self.list)
        self.list.setCurrentRow(self.row - self._page)
        self.list.setFixedHeight(self.list.count() * max(self.list.sizeHintForRow(0), 0) + 8)
        self.list.setVisible(total > 0)
        none = "No match" if self.field.text().strip() else ""
        self.count.setText(f"{self.row + 1:,} of {total:,}" if total else none)
        self._place()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Take every key that the field has left, so that none reaches the canvas."""
        key = Qt.Key
        steps = {key.Key_Down: 1, key.Key_Up: -1, key.Key_PageDown: _ROWS, key.Key_PageUp: -_ROWS}
        if (pressed := key(event.key())) in steps:
            self.point_at(self.row + steps[pressed])
        elif pressed == key.Key_Escape:
            self.dismiss()
        elif pressed in (key.Key_Return, key.Key_Enter) and self._offers:
            self.chosen.emit(self.row)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            # Enter and the arrows are the canvas's shortcuts too.
            event.setAccepted(Qt.Key.Key_Escape <= event.key() <= Qt.Key.Key_PageDown)
            return event.isAccepted()
        return super().event(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    @property
    def _page(self) -> int:
        return self.row - self.row % _ROWS

    def _place(self) -> None:
        width = min(_WIDTH, self._host.width() - 2 * _MARGIN)
        left = self._host.width() - width - _MARGIN
        self.setGeometry(left, _MARGIN, width, self.sizeHint().height())
