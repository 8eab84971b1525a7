"""The summary with the views: all of them if there is room, else one at a time."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QButtonGroup,
    QHBoxLayout,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.results.evaluator import Evaluator
from gradloom.app.results.pages import ResultPages
from gradloom.app.results.summary import Summary
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.widgets.icons import icon
from gradloom.core.evaluation.results import Evaluation

# In a dock that is this wide and no higher, the summary stands beside the views.
_LONG_AND_LOW = QSize(430, 280)


class ResultBoard(QWidget):
    def __init__(self, evaluator: Evaluator, prefix: str) -> None:
        """Its parts' object names begin with `prefix`."""
        super().__init__()
        self._evaluator = evaluator
        self.summary, self.pages = Summary(evaluator, prefix), ResultPages(prefix)
        self.message = named(placeholder(""), f"{prefix}_message", "Results")
        self.message.setMargin(4)
        self.tools = QVBoxLayout()
        self.tools.setSpacing(0)
        self._switches = QButtonGroup(self)
        for index, page in enumerate(self.pages.all):
            switch = tool_button(f"{page.objectName()}_switch", page.title, page.icon_name)
            switch.setCheckable(True)
            switch.hide()
            self._switches.addButton(switch, index)
            self.tools.addWidget(switch)
        self.tools.addStretch()
        body = QHBoxLayout()
        body.setSpacing(2)
        for part in (self.pages, self.message):
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            body.addWidget(part, 1)
        body.addLayout(self.tools)
        self._whole = QVBoxLayout(self)
        self._whole.setContentsMargins(10, 3, 4, 3)
        self._whole.addWidget(self.summary)
        self._whole.addLayout(body, 1)
        self._switches.idClicked.connect(lambda index: self.pages.prefer(self.pages.all[index]))
        self.pages.arranged.connect(self._show_switches)
        evaluator.updated.connect(self._show_outcome)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_outcome()

    def paintEvent(self, event: QPaintEvent) -> None:
        self._evaluator.refresh()  # the only sign that a dock's tab has come to the front

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_low = self.width() >= _LONG_AND_LOW.width() and self.height() <= _LONG_AND_LOW.height()
        ways = QBoxLayout.Direction
        self._whole.setDirection(ways.LeftToRight if is_low else ways.TopToBottom)
        self._whole.setSpacing(10 if is_low else 3)
        self.summary.stand(is_upright=is_low)

    def _show_outcome(self) -> None:
        if not self.isVisible():
            return
        outcome = self._evaluator.outcome
        evaluation = outcome if isinstance(outcome, Evaluation) else None
        self.message.setText(outcome if isinstance(outcome, str) else "")
        self.message.setVisible(evaluation is None)
        self.pages.setVisible(evaluation is not None)
        self.summary.show_evaluation(evaluation)
        self.pages.show_evaluation(evaluation)

    def _show_switches(self) -> None:
        pages = self.pages
        for page, switch in zip(pages.all, self._switches.buttons(), strict=True):
            switch.setVisible(page in pages.offered and pages.shown != pages.offered)
            if [page] == pages.shown:
                switch.setChecked(True)


def tool_button(object_name: str, title: str, icon_name: str) -> QToolButton:
    button = named(QToolButton(), object_name, title, title)
    button.setIcon(icon(icon_name))
    button.setIconSize(QSize(16, 16))
    button.setFixedSize(24, 24)
    return button
