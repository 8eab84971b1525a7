"""Lets a file or folder be dropped anywhere on the window. One file may become the example."""

from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from gradloom.app.session.example import CurrentExample
from gradloom.app.system.text import elided
from gradloom.app.widgets.basics import label, named


class FileDrops(QObject):
    dropped = Signal(object)

    def __init__(self, window: QWidget, example: CurrentExample) -> None:
        super().__init__(window)
        self._window, self._example = window, example
        self._hint = named(label(), "drop_hint", "Drop here")
        self._hint.setParent(window)
        self._hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._hint.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._hint.hide()
        window.setAcceptDrops(True)
        window.installEventFilter(self)
        for field in window.findChildren(QLineEdit):
            field.setAcceptDrops(False)  # or it would take the file's address as text

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.DragLeave, QEvent.Type.Drop):
            self._hint.hide()
        if not isinstance(event, QDropEvent):  # which entering and moving are too
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths:
            return False
        # Never a move, after which the file manager would delete the file.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        if event.type() == QEvent.Type.Drop:
            # The file manager waits until this returns.
            QTimer.singleShot(0, self, lambda: self._take(paths))
        elif event.type() == QEvent.Type.DragEnter:
            name = elided(paths[0].name, 50)
            verb = "try" if self._is_example(paths) else "open"
            self._hint.setText(
                f"Drop to {verb} {name}" if len(paths) == 1 else "One at a time, please"
            )
            self._hint.setGeometry(self._window.rect().adjusted(8, 8, -8, -8))
            self._hint.show()
            self._hint.raise_()
        return True

    def _is_example(self, paths: list[Path]) -> bool:
        return len(paths) == 1 and self._example.takes_file(paths[0])

    def _take(self, paths: list[Path]) -> None:
        if self._is_example(paths):
            self._window.activateWindow()
            self._example.take_file(paths[0])
        else:
            self.dropped.emit(paths)
