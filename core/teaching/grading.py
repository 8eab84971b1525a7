"""Grades a handed-in lesson or exercise: its lasting goals, checked afresh."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gradloom.core.base.errors import DataError
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import Lesson
from gradloom.core.document.sources import Origin
from gradloom.core.teaching.results import GoalResult

OWN_GOALS = (
    "The goals are those in the file, which its holder can edit. A teacher should grade it "
    "against their own copy."
)


@dataclass(frozen=True)
class Grade:
    """The lasting goals' results, with sentences on what a teacher should know."""

    title: str
    goals: tuple[GoalResult, ...]
    remarks: tuple[str, ...] = ()

    @property
    def met(self) -> int:
        return sum(goal.met for goal in self.goals)

    @property
    def passed(self) -> bool:
        return self.met == len(self.goals)

    def to_dict(self) -> dict[str, Any]:
        goals = [goal.to_dict() for goal in self.goals]
        about = {"title": self.title, "passed": self.passed}
        return about | {"goals": goals, "remarks": list(self.remarks)}


def graded_lesson(document: Document) -> Lesson:
    """The document's lesson, if it has goals to grade."""
    if (lesson := document.lesson) is None:
        raise DataError("It is no lesson or exercise, so it has no goals.")
    if not any(goal.is_lasting for *_, goal in lesson.numbered_goals()):
        raise DataError(f"The {lesson.kind} has no goal that a file can show to be met.")
    return lesson


def grade(
    document: Document, against: Document | None = None, secret: Origin | None = None
) -> Grade:
    """Check the lasting goals. With `against`, the goals, data and split are that document's.

    `secret` is a labelled file to score in the place of the held-out rows.
    """
    from gradloom.core.formats.lessons import with_fixed_data
    from gradloom.core.teaching.checking import check_goals

    lesson, graded = graded_lesson(against or document), document.without_history()
    remarks = [OWN_GOALS] * (against is None and lesson.kind == "exercise")
    if against is not None:
        lesson = with_fixed_data(lesson, against)
        remarks += _differences(document.lesson, lesson)
    graded.lesson = lesson
    # The learner's machine may have had a GPU, and every file should be scored alike.
    graded.training = replace(graded.training, device="cpu")
    results = check_goals(graded, chosen=lambda _, goal: goal.is_lasting, secret=secret)
    return Grade(lesson.title, tuple(results), tuple(remarks))


def _differences(handed_in: Lesson | None, original: Lesson) -> list[str]:
    if handed_in is None:
        return [f"The file does not hold the {original.kind} any more."]
    parts: dict[str, Callable[[Lesson], object]] = {
        "goals": lambda lesson: list(lesson.numbered_goals()),
        "data and split to score on": lambda lesson: (lesson.data, lesson.inputs),
        "rules on fixes and the doctor": lambda lesson: (lesson.allows_fixes, lesson.allows_doctor),
    }
    changed = [name for name, part in parts.items() if part(handed_in) != part(original)]
    return [f"The file's {name} differ from those of the original." for name in changed]
