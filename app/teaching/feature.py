"""The teaching feature: lessons, the panel that leads through them, exercises and grading."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from PySide6.QtWidgets import QWidget

from gradloom.app.session.session import Session
from gradloom.app.teaching.catalog import Catalog, LessonCards, lessons_menu
from gradloom.app.teaching.exercise_window import ExerciseWindow
from gradloom.app.teaching.grading_window import GradingWindow
from gradloom.app.teaching.panel import LessonPanel
from gradloom.app.teaching.tutor import Tutor
from gradloom.app.widgets.basics import trigger_action
from gradloom.app.widgets.contributions import (
    Action,
    ActionHost,
    Contribution,
    Embedded,
    Menu,
    Panel,
    Place,
    Slot,
    Submenu,
)

_STEPS = (Menu("Learn", "2_steps"),)
_TEACH = (Menu("Learn", "3_teach"),)


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    catalog = Catalog(session)
    tutor = Tutor(session, catalog)
    panel = LessonPanel(tutor, catalog, lambda: trigger_action(panel, "save_as"))
    tutor.moved.connect(session.feature_changed)

    # These two are made only when they are first wanted.
    @cache
    def grading_window() -> GradingWindow:
        return GradingWindow(session, parent)

    @cache
    def exercise_window() -> ExerciseWindow:
        window = ExerciseWindow(session, parent)
        window.written.connect(grade_against)
        return window

    def grade_against(path: Path) -> None:
        if not grading_window().grades:  # which would be of another exercise
            grading_window().set_exercise(path)

    def has_lesson() -> bool:
        return tutor.lesson is not None

    def is_exercise() -> bool:
        return tutor.lesson is not None and tutor.lesson.kind == "exercise"

    yield Panel("Lesson", panel, Place.UPPER_LEFT, applies=has_lesson)
    yield ActionHost(panel, ("save_as",))
    yield Embedded(LessonCards(catalog), Slot.WELCOME)
    yield Submenu(lessons_menu(catalog, parent), Menu("Learn", "1_lessons"))
    yield Action(
        "show_step",
        "Show the Step",
        panel.take_keyboard,
        _STEPS,
        ("F4",),
        help="Show the lesson's panel, and give it the keyboard",
        is_enabled=has_lesson,
    )
    yield Action(
        "next_step",
        "Next Step",
        lambda: tutor.go_to(tutor.step + 1),
        _STEPS,
        ("Ctrl+PgDown",),
        help="Go on to the lesson's next step",
        is_enabled=lambda: has_lesson() and not tutor.is_last_step,
    )
    yield Action(
        "previous_step",
        "Previous Step",
        lambda: tutor.go_to(tutor.step - 1),
        _STEPS,
        ("Ctrl+PgUp",),
        help="Go back a step in the lesson",
        is_enabled=lambda: tutor.step > 0,
    )
    yield Action(
        "hint",
        "Hint",
        tutor.give_hint,
        _STEPS,
        ("Ctrl+Shift+H",),
        help="Show one more hint for this step",
        is_enabled=lambda: tutor.has_hint,
    )
    yield Action(
        "start_again",
        "Start Again",
        tutor.start_again,
        _STEPS,
        help="Go back to the start of the lesson or exercise, after asking about unsaved work",
        is_enabled=has_lesson,
    )
    yield Action(
        "make_exercise",
        "Make Exercise…",
        lambda: exercise_window().bring_up(),
        _TEACH,
        help="Give this document instructions and goals, and save it with its data for students",
        is_enabled=lambda: not is_exercise(),
    )
    yield Action(
        "edit_exercise",
        "Edit Exercise…",
        lambda: exercise_window().bring_up(),
        _TEACH,
        help="Change this exercise's instructions and goals, and save it for students again",
        is_enabled=is_exercise,
    )
    yield Action(
        "grade",
        "Grade Files…",
        lambda: grading_window().bring_up(),
        _TEACH,
        help="Score the files that students have handed in again, from their weights",
        needs_document=False,
    )
