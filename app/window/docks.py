"""The docks that hold the panels around the canvas."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QMainWindow, QMenu, QTabBar, QTabWidget, QWidget

from gradloom.app.widgets.contributions import Panel, Place
from gradloom.app.widgets.dock import Dock

_Area = Qt.DockWidgetArea
_AREAS = {Place.LEFT: _Area.LeftDockWidgetArea, Place.RIGHT: _Area.RightDockWidgetArea}
_SIDE_WIDTHS = {Place.LEFT: 180, Place.RIGHT: 300}
_BOTTOM_SHARES = {
    Place.BOTTOM_1: 0.19,
    Place.BOTTOM_2: 0.37,
    Place.BOTTOM_3: 0.21,
    Place.BOTTOM_4: 0.22,
}
"""Of the window's width."""
_BOTTOM_HEIGHT = 225
_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical


class Docks(dict[str, Dock]):
    """A dock for each panel, by title."""

    def __init__(self, window: QMainWindow, panels: Sequence[Panel]) -> None:
        self._window, self._panels = window, panels
        self._tabs: dict[Place, list[Dock]] = {}
        for panel in sorted(panels, key=lambda panel: (panel.place.value, panel.order)):
            if panel.title in self:
                raise ValueError(f"Two panels have the title '{panel.title}'.")
            dock = self[panel.title] = Dock(panel.title, panel.widget)
            self._tabs.setdefault(panel.place, []).append(dock)

    def add_to_window(self) -> None:
        window, panels = self._window, self._panels
        # A tab has no heading to drag it out by, so the user can make no more of them.
        window.setDockOptions(QMainWindow.DockOption.AnimatedDocks)
        window.setCorner(Qt.Corner.BottomLeftCorner, _Area.BottomDockWidgetArea)
        window.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.place()
        tabbed = [p for p in panels if len(self._tabs[p.place]) > 1 and p.fill_heading is None]
        self._hide_headings_under_tabs([self[panel.title] for panel in tabbed])
        for panel in panels:
            if panel.fill_heading is not None:
                panel.fill_heading(self[panel.title].titleBarWidget())
            if panel.width is not None:
                self._widen_in_view(self[panel.title], panel.width)

    def menu(self) -> QMenu:
        """The switches that show and hide them."""
        menu = QMenu("Panels", self._window)
        for title, dock in self.items():
            dock.toggleViewAction().setWhatsThis(f"Show or hide the {title} panel")
            menu.addAction(dock.toggleViewAction())
        return menu

    def place(self) -> None:
        """Put each in its usual place."""
        window = self._window
        for dock in self.values():
            window.removeDockWidget(dock)
            dock.setFloating(False)
        for place, (first, *_) in self._tabs.items():
            window.addDockWidget(_AREAS.get(place, _Area.BottomDockWidgetArea), first)
        for first, *others in self._tabs.values():
            for other in others:
                window.tabifyDockWidget(first, other)

    def resize(self) -> None:
        """Give each its usual size, with the first tab of each place in front."""
        window = self._window
        for first, *others in self._tabs.values():
            if others:
                first.raise_()
        sides = [self._tabs[place][0] for place in _SIDE_WIDTHS]
        window.resizeDocks(sides, list(_SIDE_WIDTHS.values()), _ACROSS)
        bottom = [self._tabs[place][0] for place in _BOTTOM_SHARES]
        widths = [round(share * window.width()) for share in _BOTTOM_SHARES.values()]
        window.resizeDocks(bottom, widths, _ACROSS)
        window.resizeDocks(bottom, [_BOTTOM_HEIGHT] * len(bottom), _DOWN)

    def _hide_headings_under_tabs(self, tabbed: Sequence[Dock]) -> None:
        """Hide a dock's heading while a tab names it. A panel that is left alone has no tab."""
        window = self._window
        headings = {dock: dock.titleBarWidget() for dock in tabbed}
        blanks = {dock: QWidget() for dock in tabbed}

        def show_headings() -> None:
            for dock in tabbed:
                others = window.tabifiedDockWidgets(dock)
                has_tab = any(other.toggleViewAction().isChecked() for other in others)
                shown = blanks[dock] if has_tab else headings[dock]
                if shown is not dock.titleBarWidget():
                    dock.setTitleBarWidget(shown)
            direct = Qt.FindChildOption.FindDirectChildrenOnly
            for tabs in window.findChildren(QTabBar, options=direct):
                tabs.setAccessibleName("Panels")  # Qt makes these as it needs them

        soon = QTimer(window, singleShot=True, interval=0)  # once Qt has regrouped the tabs
        soon.timeout.connect(show_headings)
        for dock in tabbed:
            dock.toggleViewAction().toggled.connect(lambda: soon.start())
            dock.toggleViewAction().triggered.connect(dock.raise_)
            dock.dockLocationChanged.connect(lambda: soon.start())

    def _widen_in_view(self, dock: Dock, width: int) -> None:
        """Widen a dock while it is in view. The tabs behind it get their own width back."""
        window, left = self._window, self._tabs[Place.LEFT][0]
        other_width: int | None = None
        left_width = 0  # which gives way too, when the canvas can shrink no further

        def resize(width: int) -> None:
            sharers = [dock, *window.tabifiedDockWidgets(dock)]
            window.resizeDocks(sharers, [width] * len(sharers), _ACROSS)

        def follow(is_in_view: bool) -> None:
            nonlocal other_width, left_width
            if is_in_view and other_width is None:
                wanted = min(width, window.width() // 2)
                # It is wide already if the last launch ended with it in view.
                other_width = dock.width() if dock.width() < wanted else _SIDE_WIDTHS[Place.RIGHT]
                left_width = left.width()
                resize(max(wanted, dock.width()))
            elif not is_in_view and other_width is not None:
                resize(other_width)
                other_width = None
                if left.width() < left_width:
                    window.resizeDocks([left], [left_width], _ACROSS)

        dock.visibilityChanged.connect(follow)
