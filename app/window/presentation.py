"""Presentation mode: the whole screen, large text, the canvas and one panel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QByteArray, QEvent, QObject, QPointF, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QGuiApplication, QKeyEvent
from PySide6.QtWidgets import QMainWindow, QToolBar, QToolButton, QWidget

from gradloom.app.session.session import Session
from gradloom.app.system.preferences import preferences, recall
from gradloom.app.widgets.basics import Dropdown, label, named
from gradloom.app.window.pages import Pages
from gradloom.app.window.status import RunStatus
from gradloom.app.window.window_layout import WindowLayout

_PANEL_KEY, _NO_PANEL = "window/presented_panel", "None"
_CONTROLS = ("train", "pause", "reset")
_PANEL_SHARE = 0.33
"""Of the window's width."""
_PLAIN_HEIGHT, _TEXT_SCALES = 620, (1.45, 2.0)
"""Text grows with the screen's height over this one, within these limits."""
_UNLIMITED = 2**24 - 1
"""Qt's mark of a widget with no largest size."""
_SETTLE_MILLISECONDS = 1000
"""How long a window manager may take to give the window its size back."""


@dataclass(frozen=True)
class _Before:
    """All that presenting changes."""

    panels: QByteArray
    window_state: Qt.WindowState
    size: QSize
    view: tuple[float, QPointF] | None
    """The canvas's zoom and middle, unless it was fitted."""
    sheets: Mapping[QWidget, str]


class Presentation(QObject):
    def __init__(
        self, session: Session, window: QMainWindow, pages: Pages, layout: WindowLayout
    ) -> None:
        super().__init__(window)
        self._session, self._window, self._pages, self._layout = session, window, pages, layout
        self._docks = layout.docks
        self.actions: Mapping[str, QAction] = {}
        """The window's, by id."""
        self._before: _Before | None = None
        self._returning: _Before | None = None
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._settled.timeout.connect(self._stop_returning)
        self._bar: QToolBar | None = None
        self._chooser: Dropdown | None = None
        for title, dock in self._docks.items():
            dock.toggleViewAction().toggled.connect(partial(self._on_toggled, title))
        for signal in (session.workspace.opened, session.workspace.scope_changed):
            signal.connect(self._forget_view)
        self._has_same_graph = True

    @property
    def is_on(self) -> bool:
        return self._before is not None

    def toggle(self) -> None:
        (self.leave if self.is_on else self.enter)()

    def enter(self) -> None:
        window, canvas, layout = self._window, self._pages.canvas, self._layout
        enlarged = [*self._docks.values(), *self._pages.strips, self._pages.notice]
        layout.remember()
        # The window may not yet have its size back from the last time.
        self._before = self._returning or _Before(
            window.saveState(),
            window.windowState(),
            window.size(),
            None if canvas.stays_fitted else (canvas.zoom, canvas.visible_area().center()),
            {widget: widget.styleSheet() for widget in enlarged},
        )
        self._returning, self._has_same_graph = None, True
        self._docks.is_borrowed = True
        for bar in layout.bars:
            bar.hide()
        window.menuBar().setMaximumHeight(0)  # hidden, it would take its shortcuts with it
        least, most = _TEXT_SCALES
        scale = min(max(window.screen().size().height() / _PLAIN_HEIGHT, least), most)
        sheet = f"* {{ font-size: {window.font().pointSizeF() * scale:.0f}pt; }}"
        for widget in enlarged:
            widget.setStyleSheet(sheet)
        canvas.largest_fit = scale
        self._bar = self._make_bar(scale)
        self._bar.setStyleSheet(sheet)
        window.addToolBar(self._bar)
        for watched in (window, canvas):
            watched.installEventFilter(self)
        window.setWindowState(window.windowState() | Qt.WindowState.WindowFullScreen)
        self._show_panel(recall(_PANEL_KEY, self._docks.leading or "Results"))
        self._session.feature_changed.emit()

    def leave(self) -> None:
        window, before, bar = self._window, self._before, self._bar
        if before is None or bar is None:
            return
        self._before = self._bar = self._chooser = None
        window.removeToolBar(bar)
        bar.setParent(None)
        bar.deleteLater()
        for widget, sheet in before.sheets.items():
            widget.setStyleSheet(sheet)
        window.menuBar().setMaximumHeight(_UNLIMITED)
        window.statusBar().show()
        self._pages.canvas.largest_fit = 1.0
        self._pages.canvas.removeEventFilter(self)
        self._returning = before
        self._settled.start()
        window.setWindowState(before.window_state)
        self._put_back()
        self._pages.canvas.setFocus()
        self._session.feature_changed.emit()

    def end(self) -> None:
        """Leave at once, before the layout is changed in another way."""
        self.leave()
        self._stop_returning()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and watched is self._window:
            QTimer.singleShot(0, self, self._fit if self.is_on else self._put_back)
        if event.type() == QEvent.Type.KeyPress and self.is_on and self._is_way_out(watched, event):
            self.leave()
            return True
        return False

    def _is_way_out(self, watched: QObject, event: QEvent) -> bool:
        """Whether this is an Esc that has no drag, typing or subgraph to end first."""
        canvas = self._pages.canvas
        is_busy = watched is canvas and (
            self._session.workspace.scope.route
            or canvas.graph_scene.focusItem() is not None
            or QGuiApplication.mouseButtons()
        )
        return isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape and not is_busy

    def _put_back(self) -> None:
        """Restore the panels and the view. They fit exactly once the window has its old size."""
        window, canvas, before = self._window, self._pages.canvas, self._returning
        if before is None:
            return
        window.restoreState(before.panels)
        if (layout := window.layout()) is not None:
            layout.activate()
        self._pages.fit_canvas()
        if before.view is not None and self._has_same_graph:
            canvas.look_at(*before.view)
        if window.size() == before.size and not window.isFullScreen():
            self._stop_returning()

    def _stop_returning(self) -> None:
        if not self.is_on:
            self._returning, self._docks.is_borrowed = None, False
            self._window.removeEventFilter(self)

    def _forget_view(self) -> None:
        self._has_same_graph = False

    def _make_bar(self, scale: float) -> QToolBar:
        bar = QToolBar("Presentation", self._window, movable=False, iconSize=QSize(18, 18) * scale)
        bar.setObjectName("presentation_bar")
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        for action_id in _CONTROLS:
            bar.addAction(action := self.actions[action_id])
            button = named(bar.widgetForAction(action), f"present_{action_id}", action.text())
            button.setProperty("primary", action_id == _CONTROLS[0])
        bar.addWidget(RunStatus(self._session))
        help_text = "The panel to show beside the canvas."
        self._chooser = named(Dropdown(), "presented_panel", "Panel", help_text)
        self._chooser.addItems([_NO_PANEL, *self._docks.applying])
        self._chooser.textActivated.connect(self._show_panel)
        caption = label("Panel", "muted")
        caption.setContentsMargins(16, 0, 4, 0)
        leave = named(QToolButton(), "leave_presentation", "Leave", "Leave presentation mode.")
        leave.setText("Leave (Esc)")
        leave.clicked.connect(self.leave)
        for widget in (caption, self._chooser, leave):
            bar.addWidget(widget)
        return bar

    def _show_panel(self, title: str) -> None:
        chooser, self._chooser = self._chooser, None  # so that the docks' toggling is not followed
        if chooser is None:
            return
        title = title if title in self._docks.applying else _NO_PANEL
        preferences().setValue(_PANEL_KEY, title)
        for other, dock in self._docks.items():
            dock.setVisible(other == title)
        if title != _NO_PANEL:
            self._window.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self._docks[title])
        chooser.setCurrentText(title)
        self._chooser = chooser
        self._fit()

    def _on_toggled(self, title: str, is_shown: bool) -> None:
        """Keep to one panel when a command brings up another."""
        chooser = self._chooser
        if chooser is not None and is_shown and title != chooser.currentText():
            QTimer.singleShot(0, self, partial(self._show_panel, title))

    def _fit(self) -> None:
        window = self._window
        if not self.is_on:
            return
        if shown := [dock for dock in self._docks.values() if not dock.isHidden()]:
            width = round(_PANEL_SHARE * window.width())
            window.resizeDocks(shown, [width] * len(shown), Qt.Orientation.Horizontal)
        if (layout := window.layout()) is not None:
            layout.activate()
        self._pages.fit_canvas()
