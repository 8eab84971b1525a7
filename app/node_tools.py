"""Adding, wiring and changing nodes."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class NodeTools(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
