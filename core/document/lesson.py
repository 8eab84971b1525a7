"""A lesson or an exercise: steps with goals, which a document carries beside its model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from gradloom.core.base.errors import DataError
from gradloom.core.document.goals import Goal
from gradloom.core.document.sources import DataSource


@dataclass(frozen=True, kw_only=True)
class Step:
    """Something to read and do. Its text and hints are Markdown."""

    title: str = ""
    text: str = ""
    hints: tuple[str, ...] = ()
    goals: tuple[Goal, ...] = ()


@dataclass(frozen=True)
class FixedData:
    """The data and split that the goals are scored on, whatever the learner has chosen since."""

    source: DataSource
    seed: int
    validation: float
    reconstructs: bool | None = None
    """Whether the right answer is the features themselves. None goes by each goal's metric."""


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """The steps of a lesson, or of an exercise that a teacher has made."""

    title: str
    summary: str = ""
    kind: Literal["lesson", "exercise"] = "lesson"
    allows_fixes: bool = True
    allows_doctor: bool = True
    allows_other_data: bool = False
    """Whether the learner is meant to change the data, and so is scored on their own."""
    data: FixedData | None = None
    inputs: Mapping[str, int] = field(default_factory=dict)
    """Without a data set: by the name of each Input, the checksum of its stored value."""
    steps: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        if not self.title.strip():
            raise DataError(f"The {self.kind} needs a title.")
        if not self.steps:
            raise DataError(f"The {self.kind} needs a step or more.")

    def numbered_goals(self) -> Iterator[tuple[int, int, Goal]]:
        """Each goal after its step's index and its own."""
        for number, step in enumerate(self.steps):
            yield from ((number, index, goal) for index, goal in enumerate(step.goals))


@dataclass(frozen=True)
class LessonProgress:
    """How far the learner has come in the window. Grading does not look at it."""

    step: int = 0
    """The index of the current step, or the number of steps once all are done."""
    ticked: frozenset[tuple[int, int]] = frozenset()
    """The step and index of each goal that need be met only once, and has been."""
