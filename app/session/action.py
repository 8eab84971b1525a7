"""An action is declared once. Menus, the toolbar and shortcuts derive from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


@dataclass(frozen=True)
class Action:
    id: str
    title: str
    run: Callable[["MainWindow"], object]
    shortcuts: tuple[str, ...] = ()
    icon: str = ""
    help: str = ""
    is_enabled: Callable[["MainWindow"], bool] = lambda _: True
    needs_document: bool = True
    is_checked: Callable[["MainWindow"], bool] | None = None
    canvas_only: bool = False
    """Its shortcuts work only while the canvas has the focus."""
    submenu: str = ""
    """A title to gather it under."""


Groups = tuple[tuple[Action, ...], ...]
"""Separators go between the groups."""
