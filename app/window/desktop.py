"""How the application presents itself to the desktop."""

from PySide6.QtCore import QProcess
from PySide6.QtWidgets import QApplication

from gradloom.app.session.workspace import Workspace
from gradloom.app.system import launcher
from gradloom.app.system.preferences import preferences, recall
from gradloom.app.widgets.icons import application_icon
from gradloom.app.widgets.theme import THEME_NAMES, ThemeChoice, apply_theme, choose_theme
from gradloom.core.base.errors import GradloomError


def set_up(application: QApplication) -> None:
    application.setApplicationName("Gradloom")
    application.setDesktopFileName(launcher.DESKTOP_NAME)  # ties the window to its launcher
    application.setWindowIcon(application_icon())
    choose_theme(next((name for name in THEME_NAMES if name == recall("theme", "")), "system"))
    apply_theme(application)


def switch_theme(choice: ThemeChoice) -> None:
    choose_theme(choice)
    preferences().setValue("theme", choice)


def open_new_window(workspace: Workspace) -> None:
    """Start another editor in a process of its own, so that both windows can train."""
    process = QProcess()
    process.setProgram(launcher.EDITOR_COMMAND[0])
    process.setArguments(launcher.EDITOR_COMMAND[1:])
    if not process.startDetached():
        workspace.notify("error", f"Cannot open another window. {process.errorString()}")


def toggle_launcher(workspace: Workspace) -> None:
    try:
        if launcher.is_installed():
            launcher.remove()
            workspace.notify("info", "Gradloom is no longer in your menu of applications.")
        else:
            launcher.install()
            workspace.notify("info", "Gradloom is now in your menu of applications.")
    except GradloomError as error:
        workspace.notify("error", str(error))
