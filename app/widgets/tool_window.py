"""A window that floats over the editor and leaves it usable."""

from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QProgressBar, QStackedLayout, QVBoxLayout, QWidget

from gradloom.app.training.experiments import Experiment
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.workers.serve import Failure

_TITLE_BAR = 30


class ToolWindow(QDialog):
    def __init__(self, parent: QWidget, object_name: str, title: str, size: QSize) -> None:
        super().__init__(parent)
        named(self, object_name, title)
        self.setWindowTitle(title)
        self.setSizeGripEnabled(True)
        self.resize(size)

    def bring_up(self) -> None:
        self.show()
        self.raise_()
        self.activateWindow()


class LowWindow(ToolWindow):
    """First opens over the plots, so that the canvas stays in view."""

    _is_placed = False

    def showEvent(self, event: QShowEvent) -> None:
        if not self._is_placed and (parent := self.parentWidget()) is not None:
            self._is_placed = True
            editor = parent.geometry()
            self.resize(self.size().boundedTo(editor.size()))
            self.move(editor.left(), editor.bottom() - self.height() - _TITLE_BAR)
        super().showEvent(event)


class ExperimentWindow(ToolWindow):
    """Opens when its experiment starts, and shows the wait, a failure, or else `page`."""

    def follow(self, experiment: Experiment[Any], waiting_text: str, page: QWidget) -> None:
        self._followed, self._waiting_text = experiment, waiting_text
        self._message = named(placeholder(""), f"{self.objectName()}_message", "Progress")
        self._activity = QProgressBar(textVisible=False, maximum=0)
        self._activity.setFixedWidth(200)
        waiting = QWidget()
        column = QVBoxLayout(waiting)
        column.addStretch()
        column.addWidget(self._message)
        column.addWidget(self._activity, alignment=Qt.AlignmentFlag.AlignHCenter)
        column.addStretch()
        self._pages = QStackedLayout(self)
        self._pages.addWidget(waiting)
        self._pages.addWidget(page)
        experiment.started.connect(self.bring_up)
        experiment.dropped.connect(self.hide)
        experiment.updated.connect(self._show_state)

    def _show_state(self) -> None:
        outcome = self._followed.outcome
        self._message.setText(
            outcome.message if isinstance(outcome, Failure) else self._waiting_text
        )
        self._activity.setVisible(outcome is None)
        self._pages.setCurrentIndex(0 if outcome is None or isinstance(outcome, Failure) else 1)
