"""The main window."""

from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QMainWindow

from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Panel, Slot
from gradloom.app.widgets.theme import style_sheet_deferred
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.window.actions import window_actions
from gradloom.app.window.docks import Docks
from gradloom.app.window.drops import FileDrops
from gradloom.app.window.features import build_features, by_slot, of_kind
from gradloom.app.window.menus import Menus
from gradloom.app.window.pages import Pages
from gradloom.app.window.panel_turns import PanelTurns
from gradloom.app.window.presentation import Presentation
from gradloom.app.window.settings_bar import SettingsBar
from gradloom.app.window.status import RunStatus, StatusBar
from gradloom.app.window.window_layout import WindowLayout


class MainWindow(QMainWindow):
    """Lays out what the features contribute, around the canvas or the welcome view."""

    @style_sheet_deferred()
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        session.setParent(self)
        self._may_close = False

        contributions = build_features(session, self)
        slots = by_slot(contributions)
        self.pages = Pages(session, slots)
        self.setCentralWidget(self.pages)
        self.docks = Docks(self, of_kind(Panel, contributions))
        self.window_layout = WindowLayout(self, self.docks)
        self.presentation = presentation = Presentation(
            session, self, self.pages, self.window_layout
        )
        contributions += window_actions(session, self, self.pages, self.window_layout, presentation)
        self.menus = Menus(session, self, self.pages.canvas, contributions)
        presentation.actions = self.menus.actions
        self._add_bars(SettingsBar(session, *slots[Slot.DATA_SETTING]))
        self.docks.add_to_window()  # after the bars, which the Tab key then reaches first
        self.window_layout.set_panels_visible(False)
        PanelTurns(session, self.docks)
        FileDrops(self, session.example).dropped.connect(self._take_drop)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)

        session.workspace.opened.connect(self._show_document)
        session.on_any_change(self.window_layout.follow_document)
        session.workspace.title_changed.connect(self._show_title)
        session.document_closed.connect(self._show_welcome)
        self._show_title()
        self.pages.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        session = self.session
        self.pages.canvas.setFocus()  # commits a value that is still being typed
        is_safe = not session.workspace.is_modified and not session.guard.is_saving
        event.setAccepted(self._may_close or is_safe)
        if event.isAccepted():
            self.window_layout.remember()
            session.close()
        else:
            session.guard.when_safe(self._close_for_good)

    def _close_for_good(self) -> None:
        self._may_close = True
        QTimer.singleShot(0, self, self.close)  # once the dialog that led here has gone

    def _add_bars(self, settings: SettingsBar) -> None:
        session, toolbar = self.session, self.menus.toolbar
        toolbar.addWidget(RunStatus(session))
        self.addToolBar(toolbar)
        self.addToolBarBreak()
        self.addToolBar(settings)
        self.setStatusBar(StatusBar(session.workspace, session.data))
        settings.explained.connect(self.statusBar().showMessage)
        self.window_layout.bars = [toolbar, settings, self.statusBar()]

    def _take_drop(self, paths: list[Path]) -> None:
        self.activateWindow()
        if len(paths) == 1:
            self.session.open(paths[0])
        else:
            message = "Drop one file, or the folder that holds them all."
            self.session.workspace.notify("warning", message)

    def _show_document(self) -> None:
        if not self.window_layout.has_panels:
            self.pages.show_canvas(True)
            self.window_layout.show_panels()
        if (layout := self.layout()) is not None:
            layout.activate()  # fitting needs the canvas's final size
        self.pages.fit_canvas()

    def _show_welcome(self) -> None:
        for tool in self.findChildren(ToolWindow):
            tool.hide()
        self.window_layout.remember()  # not after a presentation, which may still fill the screen
        self.presentation.end()
        self.window_layout.set_panels_visible(False)
        self.pages.show_canvas(False)
        self._show_title()
        self.pages.setFocus()

    def _show_title(self) -> None:
        session = self.session
        # Doubled, the mark is a file's own, and no longer Qt's place for the asterisk.
        name = session.workspace.name.replace("[*]", "[*][*]")
        self.setWindowTitle(f"{name}[*] – Gradloom" if session.has_document else "[*]Gradloom")
        self.setWindowModified(session.workspace.is_modified)
