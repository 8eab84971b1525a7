"""The Lesson panel: a step's text, goals and hints, and the way to the next."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.system.text import elided, tooltip
from gradloom.app.teaching.catalog import Catalog
from gradloom.app.teaching.goal_list import GoalList
from gradloom.app.teaching.prose import Prose
from gradloom.app.teaching.tutor import Tutor
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.dock import dock_of
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.core.document.lesson import Lesson
from gradloom.core.formats.lessons import LessonInfo

_MARGIN = 10
_LONGEST_TITLE = 34


class _StepBar(QWidget):
    """A segment for each step. Those up to the present one are filled."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(4)
        self._step, self._count = 0, 1

    def show_step(self, step: int, count: int) -> None:
        self._step, self._count = step, count
        self.setVisible(count > 1)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        gap = 3
        pitch = (self.width() + gap) / self._count
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for step in range(self._count):
                painter.setBrush(QColor(theme().accent if step <= self._step else theme().border))
                painter.drawRoundedRect(QRectF(step * pitch, 0, pitch - gap, self.height()), 2, 2)


class LessonPanel(QWidget):
    """The text scrolls, and the buttons stay in view."""

    def __init__(self, tutor: Tutor, catalog: Catalog, hand_in: Callable[[], object]) -> None:
        super().__init__()
        named(self, "lesson_panel", "Lesson")
        self._tutor, self._catalog, self._hand_in = tutor, catalog, hand_in
        self._shown: tuple[int, int, bool] | None = None
        """The step, the hints given, and whether it was finished."""
        self._bar = _StepBar()
        self._title = named(label(role="step", wrap=True), "step_title", "")
        self._count = label(role="muted")
        self._tally = named(label(role="muted"), "goal_tally", "")
        self._text = named(Prose(), "step_text", "")
        self.goals = GoalList("goals", "Goals")
        self.lapsed = GoalList("lapsed_goals", "Still needed from earlier steps")
        self._hints = named(Prose("hint"), "hints", "")
        self._ending = named(Prose("finished"), "lesson_ending", "")
        self._rules = named(label(role="muted", wrap=True), "exercise_rules", "")
        self._hint = _button("Hint", "hint", "Show one more hint.", tutor.give_hint)
        self._hint.setIcon(icon("lightbulb-outline", theme().warning))
        self._back = _button("Back", "step_back", "Go back a step.", self._go_back)
        self._next = _button("Next", "step_next", "", self.go_on)
        again = named(QToolButton(), "start_again", "Start again", "Start again.")
        again.setIcon(icon("restart", theme().muted))
        again.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        again.clicked.connect(tutor.start_again)
        self._scroll = named(QScrollArea(widgetResizable=True), "step_page", "The step")
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(self._page())
        self._lay_out(again)
        tutor.updated.connect(self._refresh)
        tutor.began.connect(self._on_began)

    def go_on(self) -> None:
        """To the next step, and from the last to the next lesson or to handing in."""
        if not self._tutor.is_last_step:
            self._tutor.go_to(self._tutor.step + 1)
        elif (following := self._following()) is not None:
            self._catalog.open(following)
        else:
            self._hand_in()

    def bring_up(self) -> None:
        if self._tutor.lesson is not None:
            dock_of(self).bring_up()

    def take_keyboard(self) -> None:
        self.bring_up()
        self._scroll.setFocus(Qt.FocusReason.ShortcutFocusReason)

    def _page(self) -> QWidget:
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(_MARGIN, 0, _MARGIN, 4)
        column.setSpacing(6)
        heading = QHBoxLayout()
        heading.addWidget(self._title, 1)
        heading.addWidget(self._count, alignment=Qt.AlignmentFlag.AlignTop)
        column.addLayout(heading)
        for part in (self._text, self.goals, self.lapsed, self._rules, self._hints, self._ending):
            column.addWidget(part)
        column.addStretch()
        return page

    def _lay_out(self, again: QToolButton) -> None:
        bar = QHBoxLayout()
        bar.setContentsMargins(_MARGIN, 0, _MARGIN, 0)
        bar.addWidget(self._bar)
        buttons = QHBoxLayout()
        buttons.setContentsMargins(_MARGIN // 2, 0, _MARGIN, 0)
        buttons.setSpacing(4)
        buttons.addWidget(again)
        buttons.addWidget(self._hint)
        buttons.addStretch()
        buttons.addWidget(self._tally)
        buttons.addStretch()
        buttons.addWidget(self._back)
        buttons.addWidget(self._next)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 8)
        column.addLayout(bar)
        column.addWidget(self._scroll, 1)
        column.addLayout(buttons)

    def _go_back(self) -> None:
        self._tutor.go_to(self._tutor.step - 1)

    def _following(self) -> LessonInfo | None:
        entry = self._tutor.entry
        return None if entry is None else self._catalog.after(entry)

    def _on_began(self) -> None:
        self._scroll.verticalScrollBar().setValue(0)
        QTimer.singleShot(0, self, self.bring_up)  # once the window has restored its layout

    def _refresh(self) -> None:
        tutor = self._tutor
        if (lesson := tutor.lesson) is None:
            return
        step, count, given = lesson.steps[tutor.step], len(lesson.steps), tutor.hints_given
        title = lesson.title if count > 1 else lesson.kind.capitalize()
        self.setWindowTitle(elided(title, _LONGEST_TITLE))
        self._bar.show_step(tutor.step, count)
        self._title.setText(step.title or lesson.title)
        self._count.setText(f"Step {tutor.step + 1} of {count}" if count > 1 else "")
        self._text.show_text(step.text)
        self.goals.show_goals(tutor.goals_of(tutor.step))
        self.lapsed.show_goals(tutor.lapsed_goals())
        states = self.goals.states + self.lapsed.states  # some may be scrolled out of view
        met = sum(bool(state.met) for state in states)
        self._tally.setText(f"{met} of {len(states)} met" if states else "")
        self._rules.setText(_rules_of(lesson))
        self._rules.setVisible(bool(self._rules.text()))
        hints = enumerate(step.hints[:given], 1)
        self._hints.show_text("\n\n".join(f"**Hint {number}.** {hint}" for number, hint in hints))
        self._ending.show_text(self._ending_of(lesson) if tutor.is_finished else "")
        self._hint.setVisible(bool(step.hints))
        self._hint.setEnabled(tutor.has_hint)
        self._back.setVisible(count > 1)
        self._back.setEnabled(tutor.step > 0)
        self._dress_next()
        self._scroll_to_news()

    def _ending_of(self, lesson: Lesson) -> str:
        if self._tutor.entry is None:
            return "**Every goal is met.** Save your work, and hand in that one file."
        if (following := self._following()) is None:
            return "**That was the last lesson.** Now try File > Import Data on data of your own."
        return f"**You have finished this {lesson.kind}.** Next: {following.title}."

    def _dress_next(self) -> None:
        tutor, button = self._tutor, self._next
        is_done = tutor.is_finished if tutor.is_last_step else tutor.is_done(tutor.step)
        if not tutor.is_last_step:
            is_unmet = any(state.met is False for state in self.goals.states)
            text, help_text = "Skip" if is_unmet else "Next", "Go to the next step."
        elif (following := self._following()) is not None:
            text, help_text = "Next lesson", f"Open '{following.title}'."
        else:
            text, help_text = "Save As…", "Save your work in one file."
        button.setText(text)
        button.setAccessibleName(text)
        button.setToolTip(tooltip(help_text))
        if button.property("primary") != is_done:
            button.setProperty("primary", is_done)
            button.style().polish(button)

    def _scroll_to_news(self) -> None:
        """Show the top of a new step, and the foot of one that has a new hint or its ending."""
        before, bar = self._shown, self._scroll.verticalScrollBar()
        now = self._shown = self._tutor.step, self._tutor.hints_given, self._tutor.is_finished
        if before is None or now[0] != before[0]:
            bar.setValue(0)
        elif now[1] > before[1] or now[2] > before[2]:
            QTimer.singleShot(30, self, lambda: bar.setValue(bar.maximum()))  # once it is laid out


def _button(text: str, object_name: str, help_text: str, run: Callable[[], object]) -> QPushButton:
    button = named(QPushButton(text), object_name, text, help_text)
    button.setProperty("role", "compact")
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the keyboard with the canvas
    button.clicked.connect(lambda: run())
    return button


def _rules_of(lesson: Lesson) -> str:
    if lesson.allows_fixes:
        return "" if lesson.allows_doctor else f"The doctor is off in this {lesson.kind}."
    closed = "Fixes are" if lesson.allows_doctor else "Fixes and the doctor are"
    return f"{closed} off in this {lesson.kind}."
