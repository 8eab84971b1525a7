"""Explains the setting that is pointed at or has the focus."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget


class HelpFollower(QObject):
    """Calls `show` with a setting's help, and with '' once it is left."""

    def __init__(self, parent: QObject, show: Callable[[str], object]) -> None:
        super().__init__(parent)
        self._show = show

    def follow(self, text: str, *widgets: QWidget) -> None:
        for widget in widgets:
            widget.setProperty("help", text)
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Enter, QEvent.Type.FocusIn):
            self._show(watched.property("help"))
        elif event.type() in (QEvent.Type.Leave, QEvent.Type.FocusOut):
            self._show("")
        return False
