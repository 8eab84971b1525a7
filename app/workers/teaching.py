"""Checking goals, writing an exercise and grading a file, as a worker does them."""

from pathlib import Path
from typing import Literal

from gradloom.app.workers.live_model import LiveModel
from gradloom.core.document.document import Document
from gradloom.core.document.goals import Goal
from gradloom.core.document.lesson import Lesson
from gradloom.core.document.sources import files_of
from gradloom.core.formats.document_file import save_document
from gradloom.core.formats.examples import open_document
from gradloom.core.formats.graph_output import require_apart_from_data
from gradloom.core.teaching.grading import Grade, grade
from gradloom.core.teaching.results import GoalResult, Observed

Start = Literal["untrained", "trained", "ends"]
"""What students get of the teacher's model."""


def goal_results(
    model: LiveModel, lesson: Lesson, step: int, observed: Observed
) -> list[GoalResult]:
    """The results of a step's goals, and with the last step's those of all lasting goals.

    The open document need not hold the lesson yet.
    """
    from gradloom.core.teaching.checking import check_goals

    def is_wanted(place: int, goal: Goal) -> bool:
        return place == step or (step == len(lesson.steps) - 1 and goal.is_lasting)

    document = model.document.without_history()
    document.lesson = lesson
    return check_goals(document, observed, model.dataset, is_wanted)


def write_exercise(document: Document, start: Start, path: Path) -> list[str]:
    """Save the students' copy. Returns notes on what it holds that a teacher may not expect."""
    from gradloom.core.teaching.exercises import handout_notes, make_exercise

    assert document.lesson is not None
    require_apart_from_data(path, files_of(document.data_source))
    exercise = make_exercise(
        document, document.lesson, keep_weights=start == "trained", keep_model=start != "ends"
    )
    save_document(exercise, path)
    return handout_notes(exercise)


def grade_file(path: Path, exercise: Path | None, secret: Path | None) -> Grade:
    return grade(open_document(path), None if exercise is None else open_document(exercise), secret)
