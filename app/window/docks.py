"""Where the panels lie around the canvas."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QMainWindow, QTabBar, QTabWidget, QWidget

from gradloom.app.widgets.dock import Dock

_PALETTE_WIDTH = 180
_INSPECTOR_WIDTH = 300
_CODE_WIDTH = 760
_PLOT_HEIGHT = 225
# Their shares of the window's width, from left to right. Loss, gradients and problems always show.
_BOTTOM = {"Loss": 0.19, "Accuracy": 0.37, "Gradients": 0.21, "Problems": 0.22}
_TABBED = (("Accuracy", "Results", "Runs"), ("Inspector", "Code"))
_Area = Qt.DockWidgetArea


def add_docks(window: QMainWindow, panels: Mapping[str, QWidget]) -> dict[str, Dock]:
    docks = {title: Dock(title, panel) for title, panel in panels.items()}
    # A tab has no heading to drag it out by, so the user can make no more of them.
    window.setDockOptions(QMainWindow.DockOption.AnimatedDocks)
    window.setCorner(Qt.Corner.BottomLeftCorner, _Area.BottomDockWidgetArea)
    window.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
    place_docks(window, docks)
    tabbed = [docks[title] for group in _TABBED for title in group]
    headings = {dock: dock.titleBarWidget() for dock in tabbed}
    blanks = {dock: QWidget() for dock in tabbed}

    def show_headings() -> None:
        """A tab already names its panel, but a panel that is left alone has none."""
        for dock in tabbed:
            others = window.tabifiedDockWidgets(dock)
            has_tab = any(other.toggleViewAction().isChecked() for other in others)
            shown = blanks[dock] if has_tab else headings[dock]
            if shown is not dock.titleBarWidget():
                dock.setTitleBarWidget(shown)
        for tabs in window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
            tabs.setAccessibleName("Panels")  # Qt makes these as it needs them

    soon = QTimer(window, singleShot=True, interval=0)  # once Qt has regrouped the tabs
    soon.timeout.connect(show_headings)
    for dock in tabbed:
        dock.toggleViewAction().toggled.connect(lambda: soon.start())
        dock.toggleViewAction().triggered.connect(dock.raise_)
        dock.dockLocationChanged.connect(lambda: soon.start())
    _widen_for_code(window, docks["Code"], docks["Nodes"])
    return docks


def _widen_for_code(window: QMainWindow, code: Dock, palette: Dock) -> None:
    """Code needs more room than the inspector behind it, which gets its own width back."""
    other_width: int | None = None
    palette_width = 0  # which gives way too, when the canvas can shrink no further

    def resize(width: int) -> None:
        sharers = [code, *window.tabifiedDockWidgets(code)]
        window.resizeDocks(sharers, [width] * len(sharers), Qt.Orientation.Horizontal)

    def follow(is_in_view: bool) -> None:
        nonlocal other_width, palette_width
        if is_in_view and other_width is None:
            wanted = min(_CODE_WIDTH, window.width() // 2)
            # It is wide already if the last launch ended with the code in view.
            other_width = code.width() if code.width() < wanted else _INSPECTOR_WIDTH
            palette_width = palette.width()
            resize(max(wanted, code.width()))
        elif not is_in_view and other_width is not None:
            resize(other_width)
            other_width = None
            if palette.width() < palette_width:
                window.resizeDocks([palette], [palette_width], Qt.Orientation.Horizontal)

    code.visibilityChanged.connect(follow)


def place_docks(window: QMainWindow, docks: Mapping[str, Dock]) -> None:
    for dock in docks.values():
        window.removeDockWidget(dock)
        dock.setFloating(False)
    window.addDockWidget(_Area.LeftDockWidgetArea, docks["Nodes"])
    window.addDockWidget(_Area.RightDockWidgetArea, docks["Inspector"])
    for title in _BOTTOM:
        window.addDockWidget(_Area.BottomDockWidgetArea, docks[title])
    for first, *others in _TABBED:
        for title in others:
            window.tabifyDockWidget(docks[first], docks[title])


def size_docks(window: QMainWindow, docks: Mapping[str, Dock]) -> None:
    across, down = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
    for first, *_ in _TABBED:
        docks[first].raise_()
    sides = [docks["Nodes"], docks["Inspector"]]
    window.resizeDocks(sides, [_PALETTE_WIDTH, _INSPECTOR_WIDTH], across)
    bottom = [docks[title] for title in _BOTTOM]
    window.resizeDocks(bottom, [round(s * window.width()) for s in _BOTTOM.values()], across)
    window.resizeDocks(bottom, [_PLOT_HEIGHT] * len(bottom), down)
