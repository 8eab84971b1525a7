"""A list to type into that floats over the canvas, and is gone once something is chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, Signal
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QHeaderView,
    QLineEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.icons import family_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.nodes import Family
from gradloom.core.nodes.search import Match, match, without_guesses

_WIDTH = 360
_ROWS_IN_SIGHT = 9
_MOST_ROWS = 200
_HELP_LINES = 3
_Key = Qt.Key
_LIST_KEYS = _Key.Key_Up, _Key.Key_Down, _Key.Key_PageUp, _Key.Key_PageDown


@dataclass(frozen=True)
class Offer:
    title: str
    take: Callable[[], object]
    help: str = ""
    family: Family | None = None
    detail: str = ""
    aliases: tuple[str, ...] = ()
    is_listed: bool = True
    """Otherwise it shows only when it is searched for, and greyed."""


class QuickSearch(QFrame):
    closed = Signal()

    def __init__(self, window: QWidget, home: QWidget) -> None:
        """The focus goes back to `home`."""
        super().__init__(window)
        named(self, "quick_search", "Search")
        self._window, self._home = window, home
        self._offers: Sequence[Offer] = ()
        self.shown: list[Offer] = []
        self._heading = label(role="heading")
        self.field = named(QLineEdit(), "quick_search_field", "Search")
        self.field.setPlaceholderText("Type to search")
        self.field.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.hits = named(QTreeWidget(), "quick_search_hits", "Matches")
        self.hits.setColumnCount(2)
        self.hits.setHeaderHidden(True)
        self.hits.setIndentation(0)
        self.hits.setMouseTracking(True)
        self.hits.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hits.header().setStretchLastSection(False)
        self.hits.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.hits.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.help = label(role="muted", wrap=True)
        self.help.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.help.setFixedHeight(_HELP_LINES * self.fontMetrics().lineSpacing() + 2)
        column = QVBoxLayout(self)
        column.setContentsMargins(10, 8, 10, 8)
        for widget in (self._heading, self.field, self.hits, self.help):
            column.addWidget(widget)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setFocusProxy(self.field)
        self.setFixedWidth(_WIDTH)
        self.field.installEventFilter(self)
        self.field.textChanged.connect(self._filter)
        self.hits.currentItemChanged.connect(self._show_help)
        self.hits.itemEntered.connect(self.hits.setCurrentItem)
        self.hits.itemClicked.connect(self._take)
        self.hide()

    def offer(self, heading: str, offers: Sequence[Offer], at: QPoint) -> None:
        """Open the list.

        `at` is a point on the screen. Offers that match equally well keep their order.
        """
        room = self._window.rect()
        self._offers = offers
        self._heading.setText(heading)
        self.field.setAccessibleName(heading)
        self.field.clear()
        self.hits.ensurePolished()  # for the height of its rows
        self._filter()
        corner = self._window.mapFromGlobal(at)
        self.move(
            max(0, min(corner.x(), room.width() - self.width())),
            max(0, min(corner.y(), room.height() - self.height())),
        )
        self.show()
        self.raise_()
        self.field.setFocus()

    def dismiss(self) -> None:
        if not self.isHidden():
            if self.field.hasFocus():
                self._home.setFocus()
            self.hide()
            self.closed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QFocusEvent) and event.type() == QEvent.Type.FocusOut:
            self.dismiss()
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.accept()  # no key may act on the document behind
            return True
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return self._on_key(event)
        return False

    def _on_key(self, event: QKeyEvent) -> bool:
        if event.key() in _LIST_KEYS:
            QApplication.sendEvent(self.hits, event)
        elif event.key() in (_Key.Key_Return, _Key.Key_Enter):
            self._take()
        elif event.key() in (_Key.Key_Escape, _Key.Key_Tab, _Key.Key_Backtab):
            self.dismiss()
        else:
            return False
        return True

    def _filter(self) -> None:
        query = self.field.text().strip()
        found: dict[int, Match] = {}
        for index, offer in enumerate(self._offers):
            words = f"{offer.detail} {offer.help}"
            if (query or offer.is_listed) and (
                hit := match(query, offer.title, offer.aliases, words)
            ):
                found[index] = hit
        found = without_guesses(found)
        order = sorted(found, key=lambda i: (*found[i][:2], not self._offers[i].is_listed, i))
        self.shown = []
        self.hits.clear()
        for index in order[:_MOST_ROWS]:
            self._add_row(self._offers[index], found[index].alias)
        if (best := self.hits.topLevelItem(0)) is not None:
            self.hits.setCurrentItem(best)
        rows = min(len(self.shown), _ROWS_IN_SIGHT)
        self.hits.setFixedHeight(rows * self.hits.sizeHintForRow(0) + 2 * self.hits.frameWidth())
        self.adjustSize()
        self._show_help()

    def _add_row(self, offer: Offer, alias: str) -> None:
        self.shown.append(offer)
        title = f"{offer.title} ({alias})" if alias else offer.title
        row = QTreeWidgetItem(self.hits, [title, offer.detail])
        row.setIcon(0, family_icon(offer.family))
        row.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        for column in (1,) if offer.is_listed else (0, 1):
            row.setForeground(column, QColor(theme().muted))

    def _current(self) -> Offer | None:
        row = self.hits.currentIndex().row()
        return self.shown[row] if 0 <= row < len(self.shown) else None

    def _show_help(self) -> None:
        offer = self._current()
        self.help.setText("Nothing matches." if offer is None else offer.help)

    def _take(self) -> None:
        if (offer := self._current()) is not None:
            self.dismiss()
            offer.take()
