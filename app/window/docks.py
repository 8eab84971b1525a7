"""The docks that hold the panels around the canvas."""

import zlib
from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QMainWindow, QMenu, QTabBar, QTabWidget, QWidget

from gradloom.app.widgets.contributions import Panel, Place
from gradloom.app.widgets.dock import Dock

_Area = Qt.DockWidgetArea
_LEFT_WIDTH = 170
_UPPER_LEFT_SHARE, _UPPER_LEFT_WIDTHS = 0.25, (300, 420)
_PALETTE_SHARE = 0.27
"""Of the left column's height, while it has a panel above the palette."""
_RIGHT_SHARE, _RIGHT_WIDTHS = 0.24, (350, 520)
"""Of the window's width, and the least and the most in pixels."""
_UPPER_SHARE = 0.65
"""Of the right column's height. It leaves the upper panels about square."""
_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical


class Docks(dict[str, Dock]):
    """A dock for each panel, by title."""

    def __init__(self, window: QMainWindow, panels: Sequence[Panel]) -> None:
        self._window, self._panels = window, panels
        self._tabs: dict[Place, list[Dock]] = {}
        self.is_borrowed = False
        """While a presentation arranges them, their sizes are not followed or remembered."""
        self._marks: dict[Dock, QIcon] = {}
        self._withheld: dict[Dock, bool] = {}
        """Those that do not apply to the document, and whether each would be open."""
        for panel in sorted(panels, key=lambda panel: (panel.place.value, panel.order)):
            if panel.title in self:
                raise ValueError(f"Two panels have the title '{panel.title}'.")
            dock = self[panel.title] = Dock(panel.title, panel.widget)
            self._tabs.setdefault(panel.place, []).append(dock)

    @property
    def version(self) -> int:
        """Differs between releases whose panels or places do, so that Qt refuses their layouts."""
        names = " ".join(f"{panel.title} {panel.place.name}" for panel in self._panels)
        return zlib.crc32(names.encode()) >> 1

    def add_to_window(self) -> None:
        window, panels = self._window, self._panels
        # A tab has no heading to drag it out by, so the user can make no more of them.
        window.setDockOptions(QMainWindow.DockOption.AnimatedDocks)
        window.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.place()
        self._hide_headings_under_tabs(
            [dock for tabs in self._tabs.values() if len(tabs) > 1 for dock in tabs]
        )
        for panel in panels:
            if panel.place is Place.UPPER_LEFT:
                self._widen_left_for(self[panel.title])
            elif panel.width is not None:
                self._widen_in_view(self[panel.title], panel.width)

    def menu(self) -> QMenu:
        """The switches that show and hide them."""
        menu = QMenu("Panels", self._window)
        for title, dock in self.items():
            dock.toggleViewAction().setWhatsThis(f"Show or hide the {title} panel")
            menu.addAction(dock.toggleViewAction())
        return menu

    @property
    def applying(self) -> list[str]:
        """The titles of the panels that have a use for the open document."""
        return [title for title, dock in self.items() if dock not in self._withheld]

    @property
    def leading(self) -> str | None:
        """The title of the open panel that best shows what this kind of model does."""
        leaders = (panel.title for panel in self._panels if panel.leads and panel.applies())
        return next((title for title in leaders if not self[title].isHidden()), None)

    def follow_document(self) -> None:
        """Hide the panels that have ceased to apply, and show those that have begun to."""
        for panel in self._panels:
            dock, applies = self[panel.title], panel.applies()
            dock.toggleViewAction().setVisible(applies)
            if not applies:
                self._withheld.setdefault(dock, self.is_borrowed or not dock.isHidden())
                dock.hide()
            elif self._withheld.pop(dock, False) and not self.is_borrowed:
                dock.show()
                if panel.leads:
                    dock.raise_()

    def release_withheld(self) -> None:
        """Open those that only the document keeps hidden, so that the layout is the user's own."""
        for dock, is_open in self._withheld.items():
            dock.setVisible(is_open)
        self._withheld.clear()

    def place(self) -> None:
        """Put each in its usual place."""
        window = self._window
        for dock in self.values():
            window.removeDockWidget(dock)
            dock.setFloating(False)
        for place, (first, *_) in self._tabs.items():
            is_left = place in (Place.UPPER_LEFT, Place.LEFT)
            area = _Area.LeftDockWidgetArea if is_left else _Area.RightDockWidgetArea
            window.addDockWidget(area, first)
        for first, *others in self._tabs.values():
            for other in others:
                window.tabifyDockWidget(first, other)

    def resize(self) -> None:
        """Give each its usual size, with the first tab of each place in front."""
        window = self._window
        for first, *others in self._tabs.values():
            if others:
                first.raise_()
        places = Place.LEFT, Place.RIGHT, Place.LOWER_RIGHT
        left, upper, lower = (self._tabs[place][0] for place in places)
        window.resizeDocks([left, upper], [_LEFT_WIDTH, self.right_width()], _ACROSS)
        above = round(_UPPER_SHARE * window.height())
        window.resizeDocks([upper, lower], [above, window.height() - above], _DOWN)
        QTimer.singleShot(0, window, self._make_room_for_tabs)

    def right_width(self) -> int:
        """The usual width of the right column."""
        least, most = _RIGHT_WIDTHS
        return min(max(round(_RIGHT_SHARE * self._window.width()), least), most)

    def in_front_of(self, dock: Dock) -> Dock | None:
        """The tab that hides this one, if it is open and any does."""
        if dock.isHidden() or dock.is_in_front:
            return None
        others = self._window.tabifiedDockWidgets(dock)
        return next((d for d in self.values() if d in others and d.is_in_front), None)

    def mark(self, dock: Dock, icon: QIcon | None) -> None:
        """Put an icon on a dock's tab, so that it is noticed behind the others."""
        self._marks[dock] = icon or QIcon()
        self._dress_tabs()

    def _dress_tabs(self) -> None:
        """Name and mark the tab bars, which Qt makes as it needs them."""
        marks = {dock.windowTitle(): icon for dock, icon in self._marks.items()}
        direct = Qt.FindChildOption.FindDirectChildrenOnly
        for tabs in self._window.findChildren(QTabBar, options=direct):
            tabs.setAccessibleName("Panels")
            tabs.setIconSize(QSize(14, 14))
            for index in range(tabs.count()):
                tabs.setTabIcon(index, marks.get(tabs.tabText(index), QIcon()))

    def _make_room_for_tabs(self) -> None:
        """Widen the right column if a further tab would cut the names short."""
        window, direct = self._window, Qt.FindChildOption.FindDirectChildrenOnly
        bars = [tabs for tabs in window.findChildren(QTabBar, options=direct) if tabs.isVisible()]
        wanted = max((tabs.sizeHint().width() for tabs in bars), default=0)
        wanted = min(wanted, _RIGHT_WIDTHS[1], window.width() // 3)
        shown = [dock for dock in self._tabs[Place.RIGHT] if dock.is_in_front]
        narrow = [dock for dock in shown if dock.width() < wanted and not dock.isFloating()]
        if narrow and not self.is_borrowed:
            window.resizeDocks(narrow, [wanted] * len(narrow), _ACROSS)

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
            self._dress_tabs()
            self._make_room_for_tabs()

        soon = QTimer(window, singleShot=True, interval=0)  # once Qt has regrouped the tabs
        soon.timeout.connect(show_headings)
        for dock in tabbed:
            dock.toggleViewAction().toggled.connect(lambda: soon.start())
            dock.toggleViewAction().triggered.connect(dock.raise_)
            dock.dockLocationChanged.connect(lambda: soon.start())
            dock.windowTitleChanged.connect(lambda: soon.start())

    def _widen_left_for(self, dock: Dock) -> None:
        """Give a dock most of a wider left column while it is open."""
        window, palette = self._window, self._tabs[Place.LEFT][0]

        def follow() -> None:
            least, most = _UPPER_LEFT_WIDTHS
            if self.is_borrowed or window.dockWidgetArea(dock) != window.dockWidgetArea(palette):
                return
            if not dock.isHidden():
                wanted = min(max(round(_UPPER_LEFT_SHARE * window.width()), least), most)
                window.resizeDocks([dock], [max(wanted, palette.width())], _ACROSS)
                below = round(_PALETTE_SHARE * window.height())
                window.resizeDocks([dock, palette], [window.height() - below, below], _DOWN)
            elif palette.width() >= least:
                window.resizeDocks([palette], [_LEFT_WIDTH], _ACROSS)

        soon = QTimer(window, singleShot=True, interval=0)  # once the layout has been restored
        soon.timeout.connect(follow)
        dock.toggleViewAction().toggled.connect(lambda: soon.start())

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
            if self.is_borrowed:
                return
            if is_in_view and other_width is None:
                wanted = min(width, window.width() // 2)
                # It is wide already if the last launch ended with it in view.
                other_width = dock.width() if dock.width() < wanted else self.right_width()
                left_width = left.width()
                resize(max(wanted, dock.width()))
            elif not is_in_view and other_width is not None:
                resize(other_width)
                other_width = None
                if left.width() < left_width:
                    window.resizeDocks([left], [left_width], _ACROSS)

        dock.visibilityChanged.connect(follow)
