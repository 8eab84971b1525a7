"""The menus, the toolbar and the shortcuts, built from the contributed actions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import get_args

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QMainWindow,
    QMenu,
    QToolBar,
    QToolButton,
)

from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.session.session import Session
from gradloom.app.system.text import literal
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.contributions import (
    Action,
    ActionHost,
    Contribution,
    Menu,
    MenuName,
    Submenu,
)
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.app.window.bars import MainToolBar
from gradloom.app.window.features import of_kind
from gradloom.app.window.shortcuts import shortcuts_of

_MENU_BAR = [name for name in get_args(MenuName) if name not in ("toolbar", "canvas")]

Groups = list[list[Action | Submenu]]


class Menus(QObject):
    """Makes a QAction of each Action, and keeps it in step with the session."""

    def __init__(
        self,
        session: Session,
        window: QMainWindow,
        canvas: Canvas,
        contributions: Sequence[Contribution],
    ) -> None:
        super().__init__(window)
        self._session, self._window, self._canvas = session, window, canvas
        self._declared = of_kind(Action, contributions)
        self.actions: dict[str, QAction] = {}
        """By id."""
        for action, keys in shortcuts_of(self._declared).items():
            if action.id in self.actions:
                raise ValueError(f"Two actions have the id '{action.id}'.")
            self.actions[action.id] = self._make_action(action, keys)
        for host in of_kind(ActionHost, contributions):
            host.widget.addActions([self.actions[action_id] for action_id in host.ids])

        groups = _grouped(contributions)
        for title in _MENU_BAR:
            menu = window.menuBar().addMenu(f"&{title}")
            self._fill(menu, groups[title])
            menu.aboutToShow.connect(self.refresh)
        canvas_menu = named(QMenu(window), "canvas_menu", "Canvas menu")
        self._fill(canvas_menu, groups["canvas"])
        canvas.menu_requested.connect(canvas_menu.popup)
        self.toolbar = self._make_toolbar(groups["toolbar"])
        session.on_any_change(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        has_document = self._session.has_document
        for action in self._declared:
            shown = self.actions[action.id]
            shown.setEnabled((has_document or not action.needs_document) and action.is_enabled())
            if action.is_checked is not None:
                shown.setChecked(action.is_checked())
            if action.detail is not None:
                shown.setText(f"{action.title} {literal(action.detail())}".strip())

    def _make_action(self, action: Action, shortcuts: list[QKeySequence]) -> QAction:
        shown = QAction(action.title, self._window)
        shown.setObjectName(f"action_{action.id}")
        shown.setShortcuts(shortcuts)
        shown.setWhatsThis(action.help)
        shown.setIconText(action.caption)
        if action.detail is not None:
            shown.setProperty("declared_title", action.title)
        if action.canvas_only:
            shown.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            self._canvas.addAction(shown)
        shown.setCheckable(action.is_checked is not None)
        shown.setIconVisibleInMenu(False)
        if action.icon:
            shown.setIcon(icon(action.icon, theme().on_accent if action.is_primary else None))
        keys = shown.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        shown.setToolTip(action.help.removesuffix(".") + (f" ({keys})" if keys else ""))
        shown.triggered.connect(partial(self._run, action))
        return shown

    def _run(self, action: Action, _is_checked: bool = False) -> None:
        self._session.action_started.emit()
        # Buttons and shortcuts take no focus, so a value that is still being typed would be lost.
        if isinstance(self._window.focusWidget(), QLineEdit | QAbstractSpinBox | QComboBox):
            self._canvas.setFocus()
        action.run()
        self._session.action_ran.emit(action.id)
        if action.is_checked is not None:
            self.refresh()

    def _fill(self, holder: QMenu | QToolBar, groups: Groups) -> None:
        submenus: dict[str, QMenu] = {}
        for group in groups:
            for part in (holder, *submenus.values()):
                if part.actions() and not part.actions()[-1].isSeparator():
                    part.addSeparator()
            for entry in group:
                if isinstance(entry, Submenu):
                    entry.menu.setParent(holder, entry.menu.windowFlags())
                    holder.addAction(entry.menu.menuAction())
                    continue
                title = entry.submenu if isinstance(holder, QMenu) else ""
                if title and title not in submenus:
                    submenus[title] = QMenu(title, holder)
                    holder.addAction(submenus[title].menuAction())
                submenus.get(title, holder).addAction(self.actions[entry.id])

    def _make_toolbar(self, groups: Groups) -> QToolBar:
        toolbar = MainToolBar(self._window)
        self._fill(toolbar, groups)
        for action in self._declared:
            shown = self.actions[action.id]
            if isinstance(button := toolbar.widgetForAction(shown), QToolButton):
                named(button, action.id, action.title)
                button.setProperty("primary", action.is_primary)
                if action.caption:
                    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
                    if not action.is_primary:
                        toolbar.captioned.append(button)
                if action.alternative:
                    menu = QMenu(button)
                    menu.addActions([shown, self.actions[action.alternative]])
                    button.setMenu(menu)
                    button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        return toolbar


def _grouped(contributions: Sequence[Contribution]) -> dict[str, Groups]:
    """The entries of each menu, in their order."""
    placed: list[tuple[Menu, Action | Submenu]] = []
    for part in contributions:
        if isinstance(part, Action):
            placed += [(menu, part) for menu in part.menus]
        elif isinstance(part, Submenu):
            placed.append((part.place, part))
    placed.sort(key=lambda pair: pair[0])
    groups: dict[str, Groups] = defaultdict(list)
    for (name, _), pairs in groupby(placed, key=lambda pair: (pair[0].name, pair[0].group)):
        groups[name].append([entry for _, entry in pairs])
    return groups
