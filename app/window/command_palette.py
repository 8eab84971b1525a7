"""The command palette, which finds and runs anything that the menus offer."""

from functools import partial

from PySide6.QtCore import QPoint
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QMainWindow, QWidget

from gradloom.app.session.session import Session
from gradloom.app.widgets.quick_search import Offer, QuickSearch
from gradloom.app.window.menu_entries import MenuEntry, menu_entries

_WIDTH = 560
_TOP = 60


class CommandPalette(QuickSearch):
    def __init__(self, session: Session, window: QMainWindow, home: QWidget) -> None:
        super().__init__(window, home)
        self._session, self._editor = session, window
        self.setFixedWidth(min(_WIDTH, window.width()))
        self.closed.connect(self.deleteLater)

    def open(self) -> None:
        window = self._editor
        offers = [self._offer_for(entry) for entry in menu_entries(window.menuBar())]
        corner = QPoint((window.width() - self.width()) // 2, _TOP)
        self.offer("Commands", offers, window.mapToGlobal(corner))

    def _add_row(self, offer: Offer, alias: str) -> None:
        """Add a command, which has no family's icon, and whose aliases only repeat its title."""
        super()._add_row(offer, "")
        if (row := self.hits.topLevelItem(len(self.shown) - 1)) is not None:
            row.setIcon(0, QIcon())

    def _offer_for(self, entry: MenuEntry) -> Offer:
        is_enabled = entry.action.isEnabled()
        refusal = f"'{entry.title}' cannot be used just now."
        refuse = partial(self._session.workspace.notify, "info", refusal)
        return Offer(
            entry.title,
            entry.action.trigger if is_enabled else refuse,
            entry.help,
            detail=entry.keys[0] if entry.keys else "",
            aliases=(entry.title.replace(":", ""), entry.title.rpartition(": ")[2]),
            is_listed=is_enabled,
        )
