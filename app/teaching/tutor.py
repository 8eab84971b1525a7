"""Follows a learner through the open document's lesson, and has its goals checked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.teaching.catalog import Catalog
from gradloom.app.teaching.goal_list import GoalState
from gradloom.app.workers.teaching import goal_results
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import Lesson, LessonProgress
from gradloom.core.formats.lessons import LessonInfo
from gradloom.core.teaching.results import GoalResult, Observed, advanced
from gradloom.core.training.verdict import VerdictKind

_REST_SECONDS = 0.5


class GoalChecker(QObject):
    """The results of a lesson's goals for the open model, from the engine worker."""

    updated = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace, self._training = session.workspace, session.training
        self._data = session.data
        self._lesson: Lesson | None = None
        self._step = 0
        self._actions: frozenset[str] = frozenset()
        self._verdict: VerdictKind | None = None
        self._results: dict[tuple[int, int], GoalResult] = {}
        self._edits = self._asked_edits = 0
        self._answered_edits: int | None = None
        self._asked_lesson: Lesson | None = None
        self._was_settled = True
        self._query = LiveQuery(session.mirror, self._question, self, interval=_REST_SECONDS)
        self._query.updated.connect(self._take)
        session.mirror.edited.connect(self._on_edited)
        self._workspace.verdict_changed.connect(self._on_verdict)
        self._workspace.run_findings_changed.connect(self._ask_again)
        self._training.updated.connect(self._on_training)
        self._data.updated.connect(self._query.refresh)

    @property
    def is_fresh(self) -> bool:
        """Whether nothing has been edited since the results were asked for."""
        return self._answered_edits == self._edits

    @property
    def is_final(self) -> bool:
        """Whether the results are also of weights that have stopped changing."""
        return self.is_fresh and self._training.is_settled and self._query.is_current

    @property
    def results(self) -> list[GoalResult]:
        return list(self._results.values())

    def check(self, lesson: Lesson | None, step: int = 0) -> None:
        """Check this step from now on. Actions and verdicts from before do not count."""
        if lesson != self._lesson:
            self._lesson, self._results = lesson, {}
        self._step, self._actions, self._verdict = step, frozenset(), None
        self._edits += 1
        self._ask_again()

    def observe(self, action: str) -> None:
        if self._lesson is not None and action not in self._actions:
            self._actions |= {action}
            self._ask_again()

    def state_of(self, step: int, index: int) -> GoalState:
        assert self._lesson is not None
        text = self._lesson.steps[step].goals[index].wording
        if (result := self._results.get((step, index))) is None:
            problem = self._query.problem if self.is_fresh else ""
            return GoalState(text, False if problem else None, problem)
        return GoalState(text, result.met if self.is_fresh else None, result.reason)

    def _on_edited(self) -> None:
        # A trainer that hands its weights over changes nothing that the results rest on.
        if not self._training.is_adopting:
            self._edits += 1
            self.updated.emit()

    def _on_verdict(self) -> None:
        verdict = self._workspace.verdict
        self._verdict = None if verdict is None else verdict.kind
        self._ask_again()

    def _on_training(self) -> None:
        was_settled, self._was_settled = self._was_settled, self._training.is_settled
        if self._was_settled and not was_settled:
            self._ask_again()

    def _ask_again(self) -> None:
        if self._lesson is not None:
            self._query.outdate()

    def _question(self) -> Question[list[GoalResult]] | None:
        workspace = self._workspace
        if self._lesson is None or self._data.request.is_waiting:
            return None
        self._asked_edits, self._asked_lesson = self._edits, self._lesson
        observed = Observed(self._actions, self._verdict, tuple(workspace.run_findings))
        return partial(goal_results, lesson=self._lesson, step=self._step, observed=observed)

    def _take(self) -> None:
        answer, problem = self._query.answer, self._query.problem
        if self._asked_lesson == self._lesson and (answer is not None or problem):
            self._results = {(result.step, result.index): result for result in answer or ()}
            self._answered_edits = self._asked_edits
            self.updated.emit()


class Tutor(QObject):
    """The step that the learner is on, the hints given so far, and the state of the goals."""

    updated = Signal()
    moved = Signal()
    """The lesson, the step or the hints have changed."""
    began = Signal()
    """The open document has a lesson that is new to the window."""

    def __init__(self, session: Session, catalog: Catalog) -> None:
        super().__init__(session)
        self._session, self._workspace, self._catalog = session, session.workspace, catalog
        self.lesson: Lesson | None = None
        self._start: Document | None = None
        self._hints: dict[int, int] = {}
        self._checker = checker = GoalChecker(session, self)
        checker.updated.connect(self._on_results)
        self.moved.connect(self.updated)
        self._workspace.opened.connect(self._begin)
        self._workspace.changed.connect(self._follow_lesson)
        session.action_ran.connect(checker.observe)
        session.fixes.applied.connect(lambda: checker.observe("fix"))
        session.doctor.consulted.connect(lambda: checker.observe("doctor"))

    @property
    def step(self) -> int:
        """From 0."""
        last = len(self.lesson.steps) - 1 if self.lesson else 0
        return min(self._workspace.document.lesson_progress.step, last)

    @property
    def is_last_step(self) -> bool:
        return self.lesson is not None and self.step == len(self.lesson.steps) - 1

    @property
    def hints_given(self) -> int:
        return self._hints.get(self.step, 0)

    @property
    def has_hint(self) -> bool:
        """Whether there is one more to give."""
        return bool(self.lesson and self.hints_given < len(self.lesson.steps[self.step].hints))

    @property
    def entry(self) -> LessonInfo | None:
        return None if self.lesson is None else self._catalog.entry_of(self.lesson)

    @property
    def is_finished(self) -> bool:
        """Whether it is on the last step, at rest, with all met that is graded."""
        if self.lesson is None or not self.is_last_step or not self._session.training.is_settled:
            return False
        goals = self.lesson.numbered_goals()
        lasting = [self._checker.state_of(step, n) for step, n, goal in goals if goal.is_lasting]
        return self.is_done(self.step) and _all_met(lasting)

    def goals_of(self, step: int) -> list[GoalState]:
        goals = self.lesson.steps[step].goals if self.lesson else ()
        ticked = self._workspace.document.lesson_progress.ticked
        return [
            GoalState(goal.wording, True)
            if not goal.is_lasting and (step, index) in ticked
            else self._checker.state_of(step, index)
            for index, goal in enumerate(goals)
        ]

    def is_done(self, step: int) -> bool:
        return _all_met(self.goals_of(step))

    def lapsed_goals(self) -> list[GoalState]:
        """On the last step, the lasting goals of earlier ones that were skipped or undone."""
        lapsed = (r for r in self._checker.results if r.is_lasting and not r.met)
        earlier = (r for r in lapsed if self.is_last_step and r.step < self.step)
        return [self._checker.state_of(result.step, result.index) for result in earlier]

    def go_to(self, step: int) -> None:
        self._record(replace(self._workspace.document.lesson_progress, step=step))
        self._checker.check(self.lesson, self.step)
        self.moved.emit()

    def give_hint(self) -> None:
        self._hints[self.step] = self.hints_given + 1
        self.moved.emit()

    def start_again(self) -> None:
        """Open a shipped lesson afresh. Any other goes back to how it was opened, as a new file."""
        if (entry := self.entry) is not None:
            self._catalog.open(entry)
        elif self._start is not None:
            start, workspace = self._start.copy(), self._workspace
            start.lesson_progress = LessonProgress()
            self._session.guard.when_safe(lambda: workspace.open(start, workspace.stem))

    def _begin(self) -> None:
        document = self._workspace.document
        self.lesson, self._hints = document.lesson, {}
        self._start = None if self.lesson is None else document.copy()
        self._checker.check(None)  # another document's results say nothing of this one
        self._checker.check(self.lesson, self.step)
        self.moved.emit()
        if self.lesson is not None:
            self.began.emit()

    def _follow_lesson(self) -> None:
        if self._workspace.document.lesson != self.lesson:
            self._begin()

    def _on_results(self) -> None:
        progress = self._workspace.document.lesson_progress
        if self.lesson is not None and self._checker.is_fresh:
            ticked = advanced(self.lesson, replace(progress, step=self.step), self._checker.results)
            self._record(replace(ticked, step=progress.step))
            if self._checker.is_final and self.is_finished and (entry := self.entry) is not None:
                self._catalog.mark_finished(entry)
        self.updated.emit()

    def _record(self, progress: LessonProgress) -> None:
        if progress != self._workspace.document.lesson_progress:
            self._workspace.document.lesson_progress = progress
            self._workspace.mark_modified()


def _all_met(states: Sequence[GoalState]) -> bool:
    return all(state.met for state in states)
