"""Keeps unsaved work safe from a crash."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class Recovery(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
