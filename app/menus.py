"""Builds the menus and the toolbar from the declared actions, and keeps them enabled rightly."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QComboBox, QLineEdit, QMenu, QToolBar, QToolButton

from gradloom.app import actions
from gradloom.app.actions.action import Action, Groups
from gradloom.app.panels.widgets import named
from gradloom.app.theme import icon, theme
from gradloom.core.data.downloads import DOWNLOADS
from gradloom.core.formats.examples import EXAMPLES

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class Menus(QObject):
    about_to_run = Signal()

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        declared = [a for groups in actions.MENUS.values() for group in groups for a in group]
        self.actions = {action: self._make_action(action) for action in declared}
        self.by_title = {title: window.menuBar().addMenu(f"&{title}") for title in actions.MENUS}
        for title, groups in actions.MENUS.items():
            self._fill(self.by_title[title], groups)
        file_menu = self.by_title["File"]
        file_menu.insertMenu(file_menu.actions()[2], self._make_examples())
        file_menu.insertMenu(self.actions[actions.data.IMPORT_OPTIONS], self._make_public_sets())
        self.canvas_menu = named(QMenu(window), "canvas_menu", "Canvas menu")
        self._fill(self.canvas_menu, actions.CANVAS_MENU)
        self.toolbar = self._make_toolbar()

    def refresh(self) -> None:
        window = self._window
        for action, shown in self.actions.items():
            is_available = window.has_document or not action.needs_document
            shown.setEnabled(is_available and action.is_enabled(window))
            if action.is_checked is not None:
                shown.setChecked(action.is_checked(window))
        stack = window.workspace.undo_stack
        self.actions[actions.documents.UNDO].setText(f"Undo {stack.undoText()}".strip())
        self.actions[actions.documents.REDO].setText(f"Redo {stack.redoText()}".strip())

    def _make_action(self, action: Action) -> QAction:
        shown = QAction(action.title, self._window)
        shown.setObjectName(f"action_{action.id}")
        shown.setShortcuts([QKeySequence(keys) for keys in action.shortcuts])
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
        shown.setToolTip((action.help or action.title) + (f" ({keys})" if keys else ""))
        shown.triggered.connect(partial(self._run, action))
        return shown

    def _run(self, action: Action, _is_checked: bool = False) -> None:
        self.about_to_run.emit()
        # Buttons and shortcuts take no focus, so a value that is still being typed would be lost.
        if isinstance(self._window.focusWidget(), QLineEdit | QAbstractSpinBox | QComboBox):
            self._window.canvas.setFocus()
        action.run(self._window)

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

    def _make_examples(self) -> QMenu:
        menu = QMenu("Open Example", self._window)
        for name, example in EXAMPLES.items():
            entry = menu.addAction(example.title)
            entry.triggered.connect(lambda _=False, n=name: self._window.files.open_example(n))
        return menu

    def _make_public_sets(self) -> QMenu:
        menu = QMenu("Import Public Data", self._window)
        for name, public in DOWNLOADS.items():
            entry = menu.addAction(f"{public.title}…")
            entry.triggered.connect(lambda _=False, n=name: self._window.importing.import_public(n))
        return menu

    def _make_toolbar(self) -> QToolBar:
        toolbar = QToolBar("Main toolbar", self._window, movable=False, iconSize=QSize(18, 18))
        toolbar.setObjectName("toolbar")
        self._fill(toolbar, actions.TOOLBAR)
        for action, shown in self.actions.items():
            if isinstance(button := toolbar.widgetForAction(shown), QToolButton):
                named(button, action.id, action.title)
                button.setProperty("primary", action is actions.running.TRAIN)
                if action.help and action not in (actions.running.PAUSE, actions.running.STEP):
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
