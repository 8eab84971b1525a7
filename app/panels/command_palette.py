"""Finds and runs anything that the menus offer."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QSize

from gradloom.app.menu_entries import MenuEntry, menu_entries
from gradloom.app.panels.quick_search import Offer, QuickSearch

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow

_SIZE = QSize(560, 420)
_TOP = 60


class CommandPalette(QuickSearch):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window, window.canvas if window.has_document else window.pages)
        self._editor = window
        self.setFixedSize(_SIZE.boundedTo(window.size()))
        self.hits.setIconSize(QSize(0, 0))
        self.closed.connect(self.deleteLater)

    def open(self) -> None:
        window = self._editor
        window.menus.refresh()
        offers = [self._offer_for(entry) for entry in menu_entries(window.menuBar())]
        corner = QPoint((window.width() - self.width()) // 2, _TOP)
        self.offer("Commands", offers, window.mapToGlobal(corner))

    def _offer_for(self, entry: MenuEntry) -> Offer:
        is_enabled = entry.action.isEnabled()
        refusal = f"'{entry.title}' cannot be used just now."
        refuse = partial(self._editor.workspace.notify, "info", refusal)
        return Offer(
            entry.title,
            entry.action.trigger if is_enabled else refuse,
            entry.help,
            detail=entry.keys[0] if entry.keys else "",
            is_listed=is_enabled,
        )
