"""The headline score with its interval, beside its baselines, and the choice of rows."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QBoxLayout, QHBoxLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from gradloom.app.results.evaluator import Evaluator, ResultSource
from gradloom.app.results.verdict import (
    baseline_help,
    epoch_text,
    linear_remark,
    remark,
    rows_text,
    score_help,
)
from gradloom.app.results.wording import INTERVAL_HELP, LINEAR_HELP, interval_text, score_text
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import Dropdown, IconLabel, label, named, shrink_font
from gradloom.app.widgets.icons import Tone, tone_icon
from gradloom.app.widgets.plots.painted_view import write
from gradloom.core.evaluation.results import PARTS, Evaluation
from gradloom.core.tasks import METRICS

_NO_LIMIT = 2**24 - 1  # Qt's QWIDGETSIZE_MAX


class _Figure(QLabel):
    """A label that says when it is cut short, since a number without its end reads as another."""

    def __init__(self, role: str) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)

    def paintEvent(self, event: QPaintEvent) -> None:
        color = self.palette().windowText().color().name()
        write(
            QPainter(self),
            QRectF(self.rect()).adjusted(0, 0, 1, 0),
            self.text(),
            color,
            self.alignment(),
        )


class _Standing(QWidget):
    """A remark on how the score compares with another, which follows it."""

    def __init__(self, object_name: str, spoken: str) -> None:
        super().__init__()
        self.remark = named(shrink_font(label()), f"{object_name}_remark", "Remark")
        self.figure = named(shrink_font(_Figure("muted")), object_name, spoken)
        self.figure.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._mark = IconLabel(self.remark.fontMetrics().height())
        row, self._words = QHBoxLayout(self), QHBoxLayout()
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(4)
        row.addWidget(self._mark)
        row.addLayout(self._words, 1)
        self._words.addWidget(self.remark)
        self._words.addWidget(self.figure)

    def stand(self, *, is_upright: bool) -> None:
        _turn(self._words, is_upright)
        self._words.setStretchFactor(self.figure, int(not is_upright))
        self.remark.setWordWrap(is_upright)

    def show_remark(self, text: str, tone: Tone, figure: str, help_text: str) -> None:
        self._mark.show_icon(tone_icon(tone))
        self.remark.setText(text)
        self.figure.setText(figure)
        self.setToolTip(tooltip(help_text))


class Summary(QWidget):
    def __init__(self, source: ResultSource, prefix: str) -> None:
        super().__init__()
        self._source = source
        self.score = named(_Figure("strong"), f"{prefix}_score", "Score")
        self.interval = named(
            shrink_font(_Figure("muted")), f"{prefix}_interval", "95% interval", INTERVAL_HELP
        )
        self._constant = _Standing(f"{prefix}_baseline", "Baseline")
        self._linear = _Standing(f"{prefix}_linear", "Linear model")
        self.verdict, self.baseline = self._constant.remark, self._constant.figure
        named(self.verdict, f"{prefix}_verdict", "Verdict")
        self.rows = named(shrink_font(_Figure("muted")), f"{prefix}_rows", "Rows scored")
        self.epoch = named(
            shrink_font(_Figure("muted")),
            f"{prefix}_epoch",
            "Epoch scored",
            "The epoch whose weights are scored. With patience, a run keeps those of its best.",
        )
        self.chooser = named(
            shrink_font(Dropdown(part.capitalize() for part in PARTS)),
            f"{prefix}_part",
            "Rows to score",
            "The rows to score. Test rows are scored once, each time that you choose them.",
        )
        self.epoch.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.rows.setMinimumWidth(1)
        self._figures, self._standings, self._choice = QHBoxLayout(), QVBoxLayout(), QVBoxLayout()
        for figure in (self.score, self.interval, self.epoch):
            self._figures.addWidget(figure)
        for standing in (self._constant, self._linear):
            self._standings.addWidget(standing)
        self._standings.setSpacing(3)
        self._choice.setSpacing(0)
        self._choice.addWidget(self.chooser)
        self._choice.addWidget(self.rows)
        self._remarks = QHBoxLayout()
        self._remarks.addLayout(self._standings)
        self._remarks.addStretch()
        self._remarks.addLayout(self._choice)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.addLayout(self._figures)
        self._column.addLayout(self._remarks, 1)
        if isinstance(source, Evaluator):
            self.chooser.activated.connect(lambda index: source.choose(PARTS[index]))
        else:
            self.chooser.hide()
        self.stand(is_upright=False)

    def stand(self, *, is_upright: bool) -> None:
        """Lay the summary out as a narrow column, or else as three lines."""
        align = Qt.AlignmentFlag
        for group in (self._figures, self._remarks):
            _turn(group, is_upright)
        for standing in (self._constant, self._linear):
            standing.stand(is_upright=is_upright)
        self._column.setSpacing(6 if is_upright else 2)
        self._figures.setStretchFactor(self.epoch, int(not is_upright))
        self._remarks.setStretch(0, int(not is_upright))
        self._remarks.setStretch(1, int(is_upright))
        for figure in (self.epoch, self.rows):
            side = align.AlignLeft if is_upright else align.AlignRight
            figure.setAlignment(align.AlignVCenter | side)
        width = self.fontMetrics().horizontalAdvance("Balanced accuracy 100.0%") * 9 // 8
        self.setMinimumWidth(width)
        self.setMaximumWidth(width if is_upright else _NO_LIMIT)

    def show_evaluation(self, evaluation: Evaluation | None) -> None:
        """Show an evaluation.

        Without one, only a choice that the user has made stays, to be taken back.
        """
        chosen = self._source.part if isinstance(self._source, Evaluator) else None
        shown = evaluation.part if evaluation else chosen
        self.setVisible(shown is not None)
        if shown is not None and not self.chooser.view().isVisible():
            self.chooser.setCurrentIndex(PARTS.index(shown))
        for part in (self.score, self.interval, self._constant, self.rows, self.epoch):
            part.setVisible(evaluation is not None)
        linear = None if evaluation is None else evaluation.scores[evaluation.metric].linear
        self._linear.setVisible(linear is not None)
        if evaluation is not None:
            self._show_figures(evaluation)

    def _show_figures(self, evaluation: Evaluation) -> None:
        source, name = self._source, evaluation.metric
        metric, score = METRICS[name], evaluation.scores[name]
        self.score.setText(f"{metric.title} {score_text(metric, score.value)}")
        self.score.setToolTip(tooltip(score_help(evaluation, name)))
        self.interval.setText(interval_text(metric, score.interval))
        text, tone = remark(evaluation, source.is_trained, source.verdict)
        figure = score_text(metric, score.baseline.score)
        told = f"{baseline_help(evaluation, name)} It is {figure}."
        if not text.endswith("baseline"):
            figure = f"baseline {figure}"
        self._constant.show_remark(text, tone, figure, told)
        if score.linear is not None:
            text, tone = linear_remark(evaluation, source.is_trained)
            told = f"{evaluation.linear_remark * source.is_trained}\n{LINEAR_HELP}".strip()
            self._linear.show_remark(text, tone, score_text(metric, score.linear.score), told)
        self.epoch.setText(epoch_text(evaluation, source.is_kept))
        self.rows.setText(rows_text(evaluation))
        whole = f"rows of {source.origin}" if source.origin else f"{evaluation.part} rows"
        counted = f"{evaluation.rows:,} of the {evaluation.part_rows:,} {whole}"
        self.rows.setToolTip(tooltip(f"Scored on {counted}."))


def _turn(layout: QBoxLayout, is_upright: bool) -> None:
    ways = QBoxLayout.Direction
    layout.setDirection(ways.TopToBottom if is_upright else ways.LeftToRight)
    layout.setSpacing(1 if is_upright else 6)
