"""How the application presents itself to the desktop."""

from PySide6.QtWidgets import QApplication

from gradloom.app.theme import application_icon, apply_theme


def set_up(application: QApplication) -> None:
    application.setApplicationName("Gradloom")
    application.setDesktopFileName("gradloom")  # ties the window to its launcher
    application.setWindowIcon(application_icon())
    apply_theme(application)
