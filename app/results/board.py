"""The summary with the views: as many as there is room for."""

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QHBoxLayout,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.results.evaluator import ResultSource
from gradloom.app.results.pages import ResultPages
from gradloom.app.results.summary import Summary
from gradloom.app.results.tuner import ThresholdTuner
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import label, named, placeholder, shrink_font

# In a dock that is this wide and no higher, the summary stands beside the views.
_LONG_AND_LOW = QSize(500, 280)


class ResultBoard(QWidget):
    exposed = Signal()
    """It may have come into view."""

    def __init__(
        self,
        workspace: Workspace,
        source: ResultSource,
        prefix: str,
        tuner: ThresholdTuner | None = None,
    ) -> None:
        """Its parts' object names begin with `prefix`."""
        super().__init__()
        self._source, self._tuner = source, tuner
        self.summary = Summary(source, prefix)
        self.pages = ResultPages(workspace, source, tuner, prefix)
        self.message = named(placeholder(""), f"{prefix}_message", "Results")
        self.message.setMargin(4)
        self.offer = named(
            shrink_font(label(role="reason")), f"{prefix}_offer", "Offer of a threshold"
        )
        self.offer.setMinimumWidth(1)
        accept = shrink_font(link("Set a threshold", f"{prefix}_accept_offer"))
        accept.clicked.connect(lambda: self.pages.open_section("Threshold"))
        self._offer_row = QWidget()
        row = QHBoxLayout(self._offer_row)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.offer, 1)
        row.addWidget(accept)
        self._offer_row.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        views = QVBoxLayout()
        views.setSpacing(3)
        views.addWidget(self._offer_row)
        for part in (self.pages, self.message):
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            views.addWidget(part, 1)
        self._whole = QVBoxLayout(self)
        self._whole.setContentsMargins(0, 0, 0, 0)
        self.setContentsMargins(10, 6, 8, 4)
        self._whole.addWidget(self.summary)
        self._whole.addLayout(views, 1)
        self._offer_row.hide()
        source.updated.connect(self._show_outcome)
        self.pages.arranged.connect(self._show_offer)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_outcome()

    def paintEvent(self, event: QPaintEvent) -> None:
        self.exposed.emit()  # the only sign that a dock's tab has come to the front

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_low = self.width() >= _LONG_AND_LOW.width() and self.height() <= _LONG_AND_LOW.height()
        ways = QBoxLayout.Direction
        self._whole.setDirection(ways.LeftToRight if is_low else ways.TopToBottom)
        self._whole.setSpacing(10 if is_low else 5)
        self.summary.stand(is_upright=is_low)

    def _show_outcome(self) -> None:
        if not self.isVisible():
            return
        outcome, evaluation = self._source.outcome, self._source.evaluation
        self.message.setText(outcome if isinstance(outcome, str) else "")
        self.message.setVisible(evaluation is None)
        self.pages.setVisible(evaluation is not None)
        self.summary.show_evaluation(evaluation)
        self.pages.show_evaluation(evaluation)

    def _show_offer(self) -> None:
        tuner = self._tuner
        text = "" if tuner is None or self.pages.section == "Threshold" else tuner.offer
        self.offer.setText(text)
        self._offer_row.setVisible(bool(text))
