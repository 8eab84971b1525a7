"""The Why panel: what the answer for the current example rests on."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import (
    QHBoxLayout,
    QScrollArea,
    QSizePolicy,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.insight.why.bars import ContributionBars
from gradloom.app.insight.why.heat import HeatView
from gradloom.app.insight.why.words import WordsView
from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.widgets.basics import Dropdown, label, named, placeholder
from gradloom.app.widgets.figures import WIDE, Figure, FigureMenu
from gradloom.app.workers.explaining import Explained, explain_example
from gradloom.core.explanations.records import Explanation, Focus, Heat
from gradloom.core.explanations.wording import claim, sentence

_PATIENCE_MS = 400
"""How long an outdated explanation may stay while the next is worked out."""
_MOST_CHOICES = 2000
_WORKING = "Working it out…"


class WhyPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        named(self, "why", "Why this answer")
        self._example, self._focus = session.example, Focus()
        self.query = LiveQuery(session.mirror, self._question, self)
        self.shown: Explained | None = None
        self.bars = named(ContributionBars(), "why_bars", "Each column's contribution")
        self.heat = named(HeatView(), "why_heat", "The picture and its overlay")
        self.words = named(WordsView(), "why_words", "Each word's contribution")
        self._scroll = QScrollArea(widgetResizable=True)
        self.message = named(placeholder(_WORKING), "why_message", "Why there is no explanation")
        self.sentence = named(label(wrap=True), "why_sentence", "The explanation in words")
        self._title = named(label(role="strong"), "why_example", "The example")
        self._untrained = label("The model is not trained, so this is a guess.", "muted", wrap=True)
        self.classes = named(Dropdown(), "why_class", "Class", "The class to explain.")
        self.places = named(Dropdown(), "why_place", "Answer", "Which of the answers to explain.")
        self._export = FigureMenu(session.workspace, self, self.figure).button()
        self._views = QStackedWidget()
        self._lay_out()
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(lambda: self._show(None, _WORKING))
        self._show(None, _WORKING)

        self.query.updated.connect(self._on_answer)
        self.classes.activated.connect(
            lambda n: self._choose(Focus(self._focus.place, n - 1 if n else None))
        )
        self.places.activated.connect(lambda n: self._choose(Focus(n, self._focus.label)))
        session.example.changed.connect(self._outdate)
        session.mirror.edited.connect(self._outdate)
        session.workspace.opened.connect(lambda: self._choose(Focus()))

    def _lay_out(self) -> None:
        self._scroll.setWidget(self.words)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.words.setAutoFillBackground(False)
        for view in (self.message, self.bars, self.heat, self._scroll):
            self._views.addWidget(view)
        heading, choices = QHBoxLayout(), QHBoxLayout()
        heading.addWidget(self._title, 1)
        heading.addWidget(self._export)
        for choice in (self.places, self.classes):
            choices.addWidget(choice, 1)
        # Long names must not widen the dock.
        for widget in (self._title, self.sentence, self.places, self.classes):
            policy = widget.sizePolicy()
            policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
            widget.setSizePolicy(policy)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 8, 10, 8)
        layout.setSpacing(8)
        layout.addLayout(heading)
        layout.addLayout(choices)
        layout.addWidget(self.sentence)
        layout.addWidget(self._untrained)
        layout.addWidget(self._views, 1)

    def figure(self) -> Figure | None:
        if self.shown is None:
            return None
        found = self.shown.explanation
        return Figure(self._title.text(), self._view_of(found), WIDE, claim(found))

    def paintEvent(self, event: QPaintEvent) -> None:
        """A tab that comes to the front is painted, but gets no show event."""
        self.query.refresh()

    def _view_of(self, found: Explanation) -> QWidget:
        if isinstance(found, Heat):
            return self.heat
        return self.words if found.passages else self.bars

    def _is_in_view(self) -> bool:
        return not self.visibleRegion().isEmpty()

    def _question(self) -> Question[Explained] | None:
        if not self._is_in_view():
            self._show(None, _WORKING)
            return None
        return partial(explain_example, example=self._example.example, focus=self._focus)

    def _choose(self, focus: Focus) -> None:
        self._focus = focus
        self._outdate()

    def _outdate(self) -> None:
        self.query.outdate()
        if not self._patience.isActive():
            self._patience.start()

    def _on_answer(self) -> None:
        self._patience.stop()
        self._show(self.query.answer, self.query.problem or _WORKING)

    def _show(self, explained: Explained | None, otherwise: str) -> None:
        self.shown = explained
        for widget in (self._title, self._export, self.sentence):
            widget.setVisible(explained is not None)
        self._untrained.setVisible(explained is not None and not explained.is_trained)
        if explained is None:
            self.classes.hide()
            self.places.hide()
            self.message.setText(otherwise)
            self._views.setCurrentWidget(self.message)
            return
        found, name = explained.explanation, explained.example_name
        answer, words = found.answer, sentence(found)
        self._title.setText(f"Why this answer: {name.rpartition('/')[2]}")  # folders do not fit
        self.sentence.setText(words)
        chosen = answer.label + 1 if self._focus.label == answer.label else 0
        _offer(self.classes, ["Predicted class", *answer.labels], chosen)
        _offer(self.places, answer.places, answer.place)
        if isinstance(found, Heat):
            self.heat.show_heat(found)
        else:
            (self.words if found.passages else self.bars).show_contributions(found)
        view = self._view_of(found)
        view.setAccessibleDescription(words)
        self._views.setCurrentWidget(self._scroll if view is self.words else view)


def _offer(dropdown: Dropdown, entries: Sequence[str], chosen: int) -> None:
    """Refill it only if its entries differ, so that an open list stays as it is in training."""
    entries = [" ".join(entry.split()) for entry in entries[:_MOST_CHOICES]]
    if entries != [dropdown.itemText(n) for n in range(dropdown.count())]:
        dropdown.clear()
        dropdown.addItems(entries)
    if dropdown.currentIndex() != chosen:
        dropdown.setCurrentIndex(chosen)
    dropdown.setVisible(len(entries) > 1)
