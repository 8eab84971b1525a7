"""Builds the menus and the toolbar from the declared actions, and keeps them enabled rightly."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QComboBox, QLineEdit, QMenu, QToolBar, QToolButton

from gradloom.app.session.action import Action, Groups
from gradloom.app.system.text import literal
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.dock import Dock
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.app.window import menu_layout as actions
from gradloom.app.window.file_menus import examples_menu, public_data_menu, recent_menu
from gradloom.app.window.shortcuts import shortcuts_of

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


class Menus(QObject):
    about_to_run = Signal()

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        self.actions = {
            action: self._make_action(action, keys)
            for action, keys in shortcuts_of(actions.ALL).items()
        }
        self.by_title = {title: window.menuBar().addMenu(f"&{title}") for title in actions.MENUS}
        for title, groups in actions.MENUS.items():
            self._fill(self.by_title[title], groups)
            self.by_title[title].aboutToShow.connect(self.refresh)
        self._add_file_lists()
        self.canvas_menu = named(QMenu(window), "canvas_menu", "Canvas menu")
        self._fill(self.canvas_menu, actions.CANVAS_MENU)
        self.toolbar = self._make_toolbar()

    def offer_panels(self, docks: Mapping[str, Dock]) -> None:
        view = self.by_title["View"]
        panels = QMenu("Panels", view)
        for title, dock in docks.items():
            dock.toggleViewAction().setWhatsThis(f"Show or hide the {title} panel")
            panels.addAction(dock.toggleViewAction())
        view.insertMenu(self.actions[actions.desktop.RESET_LAYOUT], panels)

    def refresh(self) -> None:
        window = self._window
        for action, shown in self.actions.items():
            is_available = window.has_document or not action.needs_document
            shown.setEnabled(is_available and action.is_enabled(window))
            if action.is_checked is not None:
                shown.setChecked(action.is_checked(window))
        stack = window.workspace.undo_stack
        edits = {actions.documents.UNDO: stack.undoText(), actions.documents.REDO: stack.redoText()}
        for action, edit in edits.items():
            self.actions[action].setText(f"{action.title} {literal(edit)}".strip())
            self.actions[action].setProperty("declared_title", action.title)

    def _add_file_lists(self) -> None:
        window, menu = self._window, self.by_title["File"]
        shown = menu.actions()
        after_open = shown[shown.index(self.actions[actions.documents.OPEN]) + 1]
        menu.insertMenu(after_open, recent_menu(window, menu))
        menu.insertMenu(after_open, examples_menu(window, menu))
        menu.insertMenu(self.actions[actions.data.IMPORT_OPTIONS], public_data_menu(window, menu))

    def _make_action(self, action: Action, shortcuts: list[QKeySequence]) -> QAction:
        shown = QAction(action.title, self._window)
        shown.setObjectName(f"action_{action.id}")
        shown.setShortcuts(shortcuts)
        shown.setWhatsThis(action.help)
        if action.canvas_only:
            shown.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            self._window.canvas.addAction(shown)
        shown.setCheckable(action.is_checked is not None)
        shown.setIconVisibleInMenu(False)
        if action.icon:
            shown.setIcon(
                icon(action.icon, theme().on_accent if action is actions.running.TRAIN else None)
            )
        keys = shown.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        shown.setToolTip(
            (action.help.removesuffix(".") or action.title) + (f" ({keys})" if keys else "")
        )
        shown.triggered.connect(partial(self._run, action))
        return shown

    def _run(self, action: Action, _is_checked: bool = False) -> None:
        self.about_to_run.emit()
        # Buttons and shortcuts take no focus, so a value that is still being typed would be lost.
        if isinstance(self._window.focusWidget(), QLineEdit | QAbstractSpinBox | QComboBox):
            self._window.canvas.setFocus()
        action.run(self._window)
        if action.is_checked is not None:
            self.refresh()

    def _fill(self, holder: QMenu | QToolBar, groups: Groups) -> None:
        submenus: dict[str, QMenu] = {}
        for group in groups:
            for part in (holder, *submenus.values()):
                if part.actions() and not part.actions()[-1].isSeparator():
                    part.addSeparator()
            for action in group:
                title = action.submenu if isinstance(holder, QMenu) else ""
                if title and title not in submenus:
                    submenus[title] = QMenu(title, holder)
                    holder.addAction(submenus[title].menuAction())
                submenus.get(title, holder).addAction(self.actions[action])

    def _make_toolbar(self) -> QToolBar:
        toolbar = QToolBar("Main toolbar", self._window, movable=False, iconSize=QSize(18, 18))
        toolbar.setObjectName("toolbar")
        self._fill(toolbar, actions.TOOLBAR)
        for action, shown in self.actions.items():
            if isinstance(button := toolbar.widgetForAction(shown), QToolButton):
                named(button, action.id, action.title)
                button.setProperty("primary", action is actions.running.TRAIN)
                if action in actions.CAPTIONED:
                    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._offer_both_predictions(toolbar)
        return toolbar

    def _offer_both_predictions(self, toolbar: QToolBar) -> None:
        shown = self.actions[actions.data.PREDICT]
        shown.setIconText("Predict")
        if isinstance(button := toolbar.widgetForAction(shown), QToolButton):
            menu = QMenu(button)
            menu.addActions([shown, self.actions[actions.data.PREDICT_FOLDER]])
            button.setMenu(menu)
            button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
