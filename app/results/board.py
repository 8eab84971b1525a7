"""The score, the verdict and the views: all of them if there is room, else one at a time."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QHBoxLayout,
    QLabel,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.panels.widgets import Dropdown, label, named, placeholder, shrink_font
from gradloom.app.results.evaluator import Evaluator
from gradloom.app.results.pages import Pages
from gradloom.app.results.verdict import baseline_help, rows_text, score_help, verdict
from gradloom.app.theme import icon, theme
from gradloom.app.wording import tooltip
from gradloom.core.training.results import PARTS, Evaluation, amount_text

_ICON = QSize(16, 16)


class Board(QWidget):
    def __init__(self, evaluator: Evaluator, prefix: str) -> None:
        """Its parts' object names begin with `prefix`."""
        super().__init__()
        self._evaluator = evaluator
        self.score = named(label(role="strong"), f"{prefix}_score", "Score")
        self.baseline = named(label(role="muted"), f"{prefix}_baseline", "Baseline")
        self.verdict = named(shrink_font(label()), f"{prefix}_verdict", "Verdict")
        self.rows = named(shrink_font(label(role="muted")), f"{prefix}_rows", "Rows scored")
        self.message = named(placeholder(""), f"{prefix}_message", "Results")
        self.message.setMargin(4)
        self._mark = QLabel()
        self.chooser = named(
            shrink_font(Dropdown(part.capitalize() for part in PARTS)),
            f"{prefix}_part",
            "Rows to score",
            "The rows to score. Test rows are scored once, each time that you choose them.",
        )
        self.chooser.activated.connect(lambda index: evaluator.choose(PARTS[index]))
        self.pages = Pages(prefix)
        self.tools = QVBoxLayout()
        self.tools.setSpacing(0)
        self._switches = QButtonGroup(self)
        for index, page in enumerate(self.pages.all):
            switch = tool_button(f"{page.objectName()}_switch", page.title, page.icon_name)
            switch.setCheckable(True)
            self._switches.addButton(switch, index)
            self.tools.addWidget(switch)
        self._switches.idClicked.connect(lambda index: self.pages.prefer(self.pages.all[index]))
        self.pages.arranged.connect(self._show_switches)
        self.tools.addStretch()
        self._lay_out()
        evaluator.updated.connect(self._show_outcome)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_outcome()
        self._evaluator.refresh()

    def _lay_out(self) -> None:
        # In a narrow dock these are cut short, and never push it wider.
        for part in (self.baseline, self.rows, self.message, self.pages):
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        headline, remark, left, body = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(), QHBoxLayout()
        headline.setSpacing(7)
        headline.addWidget(self.score)
        headline.addWidget(self.baseline, 1)
        headline.addWidget(self.chooser, alignment=Qt.AlignmentFlag.AlignRight)
        remark.setSpacing(4)
        remark.addWidget(self._mark)
        remark.addWidget(self.verdict)
        remark.addWidget(self.rows, 1)
        left.addLayout(remark)
        left.addWidget(self.pages, 1)
        left.addWidget(self.message, 1)
        left.setSpacing(3)
        body.addLayout(left, 1)
        body.addLayout(self.tools)
        body.setSpacing(2)
        column = QVBoxLayout(self)
        column.setContentsMargins(10, 0, 4, 2)
        column.setSpacing(0)
        column.addLayout(headline)
        column.addLayout(body, 1)

    def _show_outcome(self) -> None:
        if not self.isVisible():
            return
        evaluator, outcome = self._evaluator, self._evaluator.outcome
        evaluation = outcome if isinstance(outcome, Evaluation) else None
        for part in (self.score, self.baseline, self._mark, self.verdict, self.rows, self.pages):
            part.setVisible(evaluation is not None)
        self.message.setVisible(evaluation is None)
        self.chooser.setVisible(evaluation is not None or evaluator.part is not None)
        shown = evaluation.part if evaluation else evaluator.part
        if shown is not None and not self.chooser.view().isVisible():
            self.chooser.setCurrentIndex(PARTS.index(shown))
        if isinstance(outcome, Evaluation):
            self._show_figures(outcome)
        else:
            self.message.setText(outcome)
        self.pages.show_evaluation(evaluation)

    def _show_figures(self, evaluation: Evaluation) -> None:
        is_accuracy, colors = evaluation.metric == "accuracy", theme()
        score, baseline = (
            f"{figure:.1%}" if is_accuracy else amount_text(figure, 3)
            for figure in (evaluation.score, evaluation.baseline)
        )
        self.score.setText(f"{'Accuracy' if is_accuracy else 'RMSE'} {score}")
        self.score.setToolTip(tooltip(score_help(evaluation)))
        self.baseline.setText(f"baseline {baseline}")
        self.baseline.setToolTip(tooltip(f"Baseline {baseline}\n{baseline_help(evaluation)}"))
        text, tone = verdict(evaluation, self._evaluator.is_trained)
        marks = {
            "good": ("check-circle", colors.accent),
            "neutral": ("information", colors.info),
            "bad": ("alert", colors.warning),
        }
        self._mark.setPixmap(icon(*marks[tone]).pixmap(self.verdict.fontMetrics().height()))
        self.verdict.setText(text)
        self.rows.setText(f"· {rows_text(evaluation)}")
        counted = f"{evaluation.rows:,} of the {evaluation.part_rows:,} {evaluation.part} rows"
        self.rows.setToolTip(tooltip(f"Scored on {counted}."))

    def _show_switches(self) -> None:
        pages = self.pages
        for page, switch in zip(pages.all, self._switches.buttons(), strict=True):
            switch.setVisible(page in pages.offered and pages.shown != pages.offered)
            if [page] == pages.shown:
                switch.setChecked(True)


def tool_button(object_name: str, title: str, icon_name: str) -> QToolButton:
    button = named(QToolButton(), object_name, title, title)
    button.setIcon(icon(icon_name))
    button.setIconSize(_ICON)
    button.setFixedSize(24, 24)
    return button
