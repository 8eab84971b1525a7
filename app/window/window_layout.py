"""The window's size and the places of its panels, kept from one launch to the next."""

from PySide6.QtCore import QByteArray, QSize
from PySide6.QtWidgets import QMainWindow, QWidget

from gradloom.app.system.preferences import preferences, recall
from gradloom.app.window.docks import Docks

_PREFERRED_SIZE = QSize(1500, 920)
_GEOMETRY, _PANELS = "window/geometry", "window/panels"


class WindowLayout:
    def __init__(self, window: QMainWindow, docks: Docks) -> None:
        self._window, self.docks = window, docks
        self.bars: list[QWidget] = []
        """They come and go with the panels."""
        self.has_panels = False

    def show_window(self) -> None:
        """Show the window where it last was.

        Qt moves a window whose screen has gone, or shrunk, onto one that is there.
        """
        window = self._window
        if window.restoreGeometry(recall(_GEOMETRY, QByteArray())):
            window.show()
            return
        window.resize(_PREFERRED_SIZE.boundedTo(window.screen().availableSize()))
        if window.size() == _PREFERRED_SIZE:
            window.show()
        else:
            window.showMaximized()

    def show_panels(self) -> None:
        self.set_panels_visible(True)
        if not self._window.restoreState(recall(_PANELS, QByteArray()), self.docks.version):
            self.reset()
        self.follow_document()
        if (title := self.docks.leading) is not None:
            self.docks[title].raise_()

    def follow_document(self) -> None:
        if self.has_panels:
            self.docks.follow_document()

    def reset(self) -> None:
        self.docks.place()
        self.set_panels_visible(True)
        self.docks.resize()
        self.follow_document()

    def remember(self) -> None:
        if self.docks.is_borrowed:  # it was remembered just before
            return
        stored = preferences()
        stored.setValue(_GEOMETRY, self._window.saveGeometry())
        if self.has_panels:  # the welcome view hides them all
            self.docks.release_withheld()
            stored.setValue(_PANELS, self._window.saveState(self.docks.version))
            self.follow_document()
            if (layout := self._window.layout()) is not None:
                layout.activate()  # the canvas gets back the room that those panels took

    def set_panels_visible(self, is_visible: bool) -> None:
        self.has_panels = is_visible
        self.docks.release_withheld()
        for part in (*self.bars, *self.docks.values()):
            part.setVisible(is_visible)
        for dock in self.docks.values():
            dock.toggleViewAction().setEnabled(is_visible)
