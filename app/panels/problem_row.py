"""One finding in the Problems panel, with its buttons."""

import textwrap

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import (
    QHBoxLayout,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.icons import icon, severity_icon
from gradloom.app.theme import theme
from gradloom.app.widgets.basics import Sign, label, named
from gradloom.app.wording import literal, tooltip
from gradloom.core.analysis import Finding

# A button does not wrap its own text.
_FIX_CHARACTERS = 34


class ProblemRow(QWidget):
    fix_clicked = Signal(object)
    mute_clicked = Signal(object, bool)
    """The finding, and whether it is to be muted."""

    def __init__(self, finding: Finding, is_muted: bool) -> None:
        super().__init__()
        self._icon = Sign(16)
        self._title = label(role="muted" if is_muted else "strong")
        self._title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.message = label(wrap=True)
        self.fix = named(QPushButton(), "fix", "Fix")
        self.fix.setIcon(icon("wrench-outline", theme().accent))
        self.fix.setProperty("role", "fix")
        self.mute = named(QToolButton(), "mute", "Unmute" if is_muted else "Mute")
        self.mute.setText(self.mute.accessibleName())
        self.mute.setProperty("role", "quiet")
        self.mute.setToolTip(
            "Report this again" if is_muted else "Stop reporting this on this node"
        )
        for button in (self.fix, self.mute):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        heading = QHBoxLayout()
        heading.addWidget(self._icon)
        heading.addWidget(self._title, 1)
        heading.addWidget(self.mute)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 3, 4, 5)
        column.setSpacing(3)
        column.addLayout(heading)
        column.addWidget(self.message)
        column.addWidget(self.fix, alignment=Qt.AlignmentFlag.AlignLeft)
        self.fix.clicked.connect(lambda: self.fix_clicked.emit(self.finding))
        self.mute.clicked.connect(lambda: self.mute_clicked.emit(self.finding, not is_muted))
        self._is_muted = is_muted
        self.show_finding(finding)

    def show_finding(self, finding: Finding) -> None:
        self.finding = finding
        is_muted = self._is_muted
        picture = (
            icon("bell-off-outline", theme().muted) if is_muted else severity_icon(finding.severity)
        )
        self._icon.show_icon(picture)
        self._icon.setToolTip(finding.severity)
        self._title.setText(" · ".join([finding.code, *finding.nodes[:1]]))
        self._title.setToolTip(tooltip(finding.message) if is_muted else "")
        self.message.setText(finding.message)
        self.message.setVisible(not is_muted)
        self.mute.setVisible(finding.severity != "error" and bool(finding.nodes))
        self.fix.setVisible(finding.fix is not None and not is_muted)
        if finding.fix is not None:
            self.fix.setText(literal(textwrap.fill(finding.fix.label, _FIX_CHARACTERS)))
            self.fix.setAccessibleName(finding.fix.label)

    def size_at(self, width: int) -> QSize:
        return QSize(width, max(self.heightForWidth(width), self.minimumSizeHint().height()))
