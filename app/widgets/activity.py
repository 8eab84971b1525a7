"""What stands in for a result: the wait for it, or the reason why there is none."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.system.text import elided, literal
from gradloom.app.widgets.basics import IconLabel, clear, label, named
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.theme import theme
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure

_BAR_STEPS = 1000
_TEXT_WIDTH = 560
_CENTER = Qt.AlignmentFlag.AlignHCenter


def link(text: str, object_name: str) -> QToolButton:
    """A button that is no higher than a line of text."""
    button = named(QToolButton(), object_name, text)
    button.setText(text)
    button.setProperty("role", "link")
    return button


class Activity(QWidget):
    """A request's progress, shown for as long as it is awaited."""

    cancel_clicked = Signal()

    def __init__(self, request: Job, object_name: str) -> None:
        super().__init__()
        named(self, object_name, "Progress")
        self._request = request
        self._text = label(role="muted")
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedWidth(140)
        cancel = link("Cancel", f"cancel_{object_name}")
        cancel.clicked.connect(self.cancel_clicked)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for widget in (self._text, self._bar, cancel):
            row.addWidget(widget)
        request.updated.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        request = self._request
        done, total = request.progress or (0, 0)
        self._text.setText(elided(request.activity, 60))
        self._bar.setMaximum(_BAR_STEPS if done < total else 0)
        self._bar.setValue(done * _BAR_STEPS // max(total, 1))
        self.setVisible(request.is_waiting)


class ProgressPage(QWidget):
    """A page with the progress, or else a failure. An ambiguous file's choices are buttons."""

    chosen = Signal(str, object)
    """A field of the file's `ReadOptions`, and the value for it."""

    def __init__(self, request: Job, object_name: str) -> None:
        super().__init__()
        self.activity = Activity(request, f"{object_name}_progress")
        self._icon = IconLabel(32)
        self._text = named(label(wrap=True), f"{object_name}_message", "What went wrong")
        self._text.setAlignment(_CENTER)
        self._text.setFixedWidth(_TEXT_WIDTH)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._buttons = QVBoxLayout()
        self._buttons.setSpacing(6)
        column = QVBoxLayout(self)
        column.setSpacing(14)
        column.addStretch(2)
        for widget in (self.activity, self._icon, self._text):
            column.addWidget(widget, alignment=_CENTER)
        column.addLayout(self._buttons)
        column.addStretch(3)
        self.explain(None)

    def explain(self, failure: Failure | None) -> None:
        clear(self._buttons)
        self._icon.setVisible(failure is not None)
        self._text.setVisible(failure is not None)
        if failure is None:
            return
        sign = icon("help-circle", theme().accent) if failure.choices else severity_icon("error")
        self._icon.show_icon(sign)
        self._text.setText(failure.message)
        self._text.setFixedHeight(self._text.heightForWidth(_TEXT_WIDTH))
        for meaning, value in failure.choices.items():
            self.offer(meaning, partial(self.chosen.emit, failure.option, value))

    def offer(self, caption: str, choose: Callable[[], object]) -> None:
        button = QPushButton(literal(elided(caption, 80)), autoDefault=False)
        named(button, f"choice_{self._buttons.count()}", caption)
        button.setProperty("role", "large")
        button.setMinimumWidth(_TEXT_WIDTH // 2)
        button.clicked.connect(lambda: choose())
        self._buttons.addWidget(button, alignment=_CENTER)
