"""The About window, with the versions to name in a report of a fault."""

import platform
from importlib.metadata import version

from PySide6.QtCore import QSize, Qt, qVersion
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gradloom.app.widgets.basics import IconLabel, label, named
from gradloom.app.widgets.icons import application_icon
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.window.welcome import TAGLINE


class AboutWindow(ToolWindow):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "about_window", "About Gradloom", QSize(0, 0))
        self.setSizeGripEnabled(False)
        text = (
            f"Version {version('gradloom')}\nPython {platform.python_version()} · Qt {qVersion()}"
            f" · NumPy {version('numpy')} · numba {version('numba')}"
        )
        versions = named(label(text, "muted"), "versions", "Versions")
        versions.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        column = QVBoxLayout(self)
        column.setContentsMargins(32, 24, 32, 24)
        column.setSpacing(10)
        column.setSizeConstraint(QVBoxLayout.SizeConstraint.SetFixedSize)
        column.addWidget(IconLabel(64, application_icon()), alignment=Qt.AlignmentFlag.AlignHCenter)
        for line in (label("Gradloom", "title"), label(TAGLINE), versions):
            line.setAlignment(Qt.AlignmentFlag.AlignHCenter)
            column.addWidget(line)
