"""Makes and unmakes subgraphs."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class Blocks(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
