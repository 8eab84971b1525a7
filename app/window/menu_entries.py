"""The menus as one flat list, for the command palette and the list of shortcuts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

# Standard keys that few keyboards have. They work, but are not worth listing.
_RARE_KEY = re.compile(
    r"F1[3-9]|F2\d|New|Open|Save|Close|Exit|Undo|Redo|Cut|Copy|Paste|Find|Help|Zoom.*"
)


@dataclass(frozen=True)
class MenuEntry:
    action: QAction
    menus: tuple[str, ...]
    """The titles that lead to it."""

    @property
    def title(self) -> str:
        """Its title after that of its submenu, without which 'Light' or 'Left' says little."""
        return ": ".join([*self.menus[1:], _unmarked(self.action.text())])

    @property
    def help(self) -> str:
        return self.action.whatsThis()

    @property
    def keys(self) -> list[str]:
        native = QKeySequence.SequenceFormat.NativeText
        names = (keys.toString(native) for keys in self.action.shortcuts())
        return [name for name in names if not _RARE_KEY.fullmatch(name.rpartition("+")[2])]


def menu_entries(holder: QMenuBar | QMenu, menus: tuple[str, ...] = ()) -> Iterator[MenuEntry]:
    submenus = {menu.menuAction(): menu for menu in holder.findChildren(QMenu)}
    for action in holder.actions():
        if (menu := submenus.get(action)) is not None:
            menu.aboutToShow.emit()  # which some fill themselves on
            yield from menu_entries(menu, (*menus, _unmarked(menu.title())))
        elif not action.isSeparator():
            yield MenuEntry(action, menus)


def _unmarked(text: str) -> str:
    return "&".join(part.replace("&", "") for part in text.split("&&"))
