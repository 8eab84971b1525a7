"""Keeps the canvas in order."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class Arranging(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
