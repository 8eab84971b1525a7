"""What the checking of goals takes and gives, as plain data that the window can hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gradloom.core.analysis.findings import Finding
from gradloom.core.base.errors import FileError
from gradloom.core.document.lesson import Lesson, LessonProgress
from gradloom.core.training.verdict import VerdictKind


class UnusableRowsError(FileError):
    """The teacher's own rows cannot be scored. It stops the grading, and fails no learner."""


@dataclass(frozen=True)
class Observed:
    """What the window has seen, and no file can show."""

    actions: frozenset[str] = frozenset()
    verdict: VerdictKind | None = None
    findings: tuple[Finding, ...] = ()
    """These two are of the last run."""


@dataclass(frozen=True)
class GoalResult:
    """Whether a goal is met."""

    step: int
    index: int
    text: str
    met: bool
    reason: str
    """What was measured, or why the goal is not met. A goal that is met may have none."""
    is_lasting: bool

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "met": self.met, "reason": self.reason, "step": self.step + 1}


def advanced(
    lesson: Lesson, progress: LessonProgress, results: Sequence[GoalResult]
) -> LessonProgress:
    """The progress with the current step's passing goals ticked, and a step on if all are met."""
    if progress.step >= len(lesson.steps):
        return progress
    own = [result for result in results if result.step == progress.step]
    ticked = progress.ticked | {(r.step, r.index) for r in own if r.met and not r.is_lasting}
    is_done = all(r.met if r.is_lasting else (r.step, r.index) in ticked for r in own)
    return LessonProgress(progress.step + is_done, ticked)
