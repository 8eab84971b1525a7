"""A lesson or an exercise, as a graph file holds it."""

from collections.abc import Mapping
from dataclasses import fields
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, structs

from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.document.goals import SIMPLE_GOALS, AnyGoal, Goal, Plain
from gradloom.core.document.lesson import FixedData, Lesson, LessonProgress, Step
from gradloom.core.formats.graph_file.data_entries import SourceEntry, source_entry, source_of
from gradloom.core.formats.graph_file.structs import Count, Entry, mirror


def _mirrored(kind: type[Goal], stored_as: dict[Any, Any]) -> Any:
    return mirror(kind, stored_as, tag=kind.tag, kw_only=True, omit_defaults=True)


_SETTINGS = {Mapping[str, Plain]: dict[str, Plain] | UnsetType}
_ENTRIES = {kind: _mirrored(kind, _SETTINGS) for kind in SIMPLE_GOALS}
_SimpleEntry: Any = reduce(or_, _ENTRIES.values())
_ENTRIES[AnyGoal] = _mirrored(AnyGoal, {tuple[Goal, ...]: tuple[_SimpleEntry, ...]})
_KINDS = {entry: kind for kind, entry in _ENTRIES.items()}
GoalEntry: Any = reduce(or_, _KINDS)


class StepEntry(Entry, kw_only=True):
    """Something to read and do. Its text and hints are Markdown."""

    title: str = ""
    text: str = ""
    hints: list[str] = []
    goals: Annotated[list[GoalEntry], Meta(max_length=100)] = []


class FixedDataEntry(Entry):
    """The data and split that the goals are scored on."""

    source: SourceEntry
    seed: Count
    validation: Annotated[float, Meta(ge=0, lt=1)]
    reconstructs: bool | None = None


class LessonProgressEntry(Entry, kw_only=True):
    """The current step, and the step and index of each goal that has been met once. From 0."""

    step: Count = 0
    ticked: list[tuple[Count, Count]] = []


class LessonEntry(Entry, kw_only=True):
    """The steps of a lesson or an exercise."""

    title: str
    summary: str = ""
    kind: Literal["lesson", "exercise"] = "lesson"
    allows_fixes: bool = True
    allows_doctor: bool = True
    allows_other_data: bool = False
    data: FixedDataEntry | None = None
    inputs: dict[str, Count] = {}
    progress: LessonProgressEntry | UnsetType = UNSET
    steps: Annotated[list[StepEntry], Meta(max_length=100)]


def lesson_entry(lesson: Lesson, progress: LessonProgress, folder: Path) -> LessonEntry:
    members = dict(vars(lesson))
    members["steps"] = [
        StepEntry(
            title=step.title,
            text=step.text,
            hints=list(step.hints),
            goals=list(map(_goal_entry, step.goals)),
        )
        for step in lesson.steps
    ]
    if (data := lesson.data) and (source := source_entry(data.source, folder, None)):
        members["data"] = FixedDataEntry(source, data.seed, data.validation, data.reconstructs)
    if progress != LessonProgress():
        members["progress"] = LessonProgressEntry(
            step=progress.step, ticked=sorted(progress.ticked)
        )
    return LessonEntry(**members)


def lesson_of(entry: LessonEntry, folder: Path) -> tuple[Lesson, LessonProgress]:
    members = structs.asdict(entry)
    saved = members.pop("progress") or LessonProgressEntry()
    members["steps"] = tuple(_step_of(step, number) for number, step in enumerate(entry.steps, 1))
    if (data := entry.data) and (source := source_of(data.source, folder, None)):
        members["data"] = FixedData(source, data.seed, data.validation, data.reconstructs)
    progress = LessonProgress(min(saved.step, len(entry.steps)), frozenset(saved.ticked))
    return Lesson(**members), progress


def goal_of(entry: Any) -> Goal:
    members = {name: value for name, value in structs.asdict(entry).items() if value is not UNSET}
    if "goals" in members:
        members["goals"] = tuple(map(goal_of, entry.goals))
    return _KINDS[type(entry)](**members)


def _step_of(entry: StepEntry, number: int) -> Step:
    try:
        goals = tuple(map(goal_of, entry.goals))
    except GradloomError as error:
        raise FileError(f"In step {number}: {error}") from None
    return Step(title=entry.title, text=entry.text, hints=tuple(entry.hints), goals=goals)


def _goal_entry(goal: Goal) -> Any:
    members = {member.name: getattr(goal, member.name) for member in fields(goal)}
    if "where" in members:
        members["where"] = dict(members["where"]) or UNSET
    if isinstance(goal, AnyGoal):
        members["goals"] = tuple(map(_goal_entry, goal.goals))
    return _ENTRIES[type(goal)](**members)
