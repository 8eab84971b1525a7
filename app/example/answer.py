"""The model's answer to the current example, as a line of text."""

from functools import partial

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from gradloom.app.session.example import CurrentExample
from gradloom.app.session.example_query import ExampleQuery
from gradloom.app.session.live import Question
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.plots.painted_view import LEFT, write
from gradloom.app.widgets.theme import theme
from gradloom.app.workers.example_rows import answer_to
from gradloom.core.evaluation.example_answer import ExampleAnswer

_MARK, _GAP = 16, 6


class AnswerLine(QWidget):
    """A mark for right or wrong, the sentence, and a remark. It gives way where room is short."""

    def __init__(self, example: CurrentExample) -> None:
        super().__init__()
        named(self, "example_answer", "The model's answer")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._example = example
        self.query = ExampleQuery(example, self._question, self)
        self.query.updated.connect(self._refresh)
        example.rows_changed.connect(self.query.outdate)
        example.remark_changed.connect(self._refresh)

    def text(self) -> str:
        answer, problem = self.query.answer, self.query.problem
        if answer is not None:
            return answer.sentence
        workspace = self._example.mirror.training.workspace
        if not workspace.answers_rows and not workspace.analysis.errors:
            return "Each row comes with a sample from other noise."
        if problem and (errors := workspace.analysis.errors):
            problem = errors[0].message
        if workspace.data is None and self._example.rows is None:
            return "The data has not been read."
        return f"No answer. {problem}" if problem else "…"

    def remark(self) -> str:
        training = self._example.mirror.training
        is_untrained = not training.workspace.document.is_trained and not training.is_ahead
        return self._example.remark or "untrained" * (is_untrained and bool(self.query.answer))

    def quote(self) -> str:
        answer = self.query.answer
        return f"“{answer.text}”" if answer and answer.text else ""

    def sizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        answer, box, colors = self.query.answer, QRectF(self.rect()), theme()
        with QPainter(self) as painter:
            if answer is not None and answer.is_right is not None:
                right, wrong = ("check-circle", colors.accent), ("close-circle", colors.warning)
                mark = icon(*(right if answer.is_right else wrong))
                mark.paint(painter, 0, (self.height() - _MARK) // 2, _MARK, _MARK)
                box.setLeft(_MARK + _GAP)
            font = self.font()
            font.setBold(answer is not None)
            painter.setFont(font)
            write(painter, box, self.text(), colors.text if answer else colors.muted, LEFT)
            box.setLeft(
                box.left() + painter.fontMetrics().horizontalAdvance(self.text()) + 2 * _GAP
            )
            painter.setFont(self.font())
            if box.width() >= self.fontMetrics().horizontalAdvance(self.remark()):
                painter.setPen(colors.muted)
                painter.drawText(box, LEFT | Qt.TextFlag.TextSingleLine, self.remark())

    def _question(self) -> Question[ExampleAnswer] | None:
        return None if self._example.rows is None else partial(answer_to, self._example.example)

    def _refresh(self) -> None:
        whole = " · ".join(filter(None, (self.text(), self.remark(), self.quote())))
        self.setToolTip(tooltip(whole))
        self.setAccessibleDescription(whole)
        self.update()


class QuoteLine(QWidget):
    """The example's text. It has a line to itself, since the answer leaves it no room."""

    def __init__(self, answer: AnswerLine) -> None:
        super().__init__()
        named(self, "example_quote", "The example's text")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._answer = answer
        answer.query.updated.connect(self._refresh)

    def sizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height() + _GAP // 2)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            write(painter, QRectF(self.rect()), self._answer.quote(), theme().text, LEFT)

    def _refresh(self) -> None:
        self.setToolTip(tooltip(self._answer.quote()))
        self.update()
