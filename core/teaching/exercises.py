"""Makes an exercise of a document: a copy to hand out, with goals and its data packed in."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.base.errors import DataError, listed, suggestion
from gradloom.core.data import load_dataset
from gradloom.core.document import goals
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import Lesson, LessonProgress
from gradloom.core.document.sources import Download, FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.formats.lessons import with_fixed_data
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.plugins import SCRIPT
from gradloom.core.tasks import METRICS
from gradloom.core.teaching.fair_data import held_out_part, load_fixed
from gradloom.core.teaching.gathering import packed_source
from gradloom.core.teaching.grading import graded_lesson


def make_exercise(
    document: Document, lesson: Lesson, keep_weights: bool = False, keep_model: bool = True
) -> Document:
    """A copy with these steps and its data, and without runs, curves or what training taught it.

    Without `keep_model`, only the Inputs, losses and Outputs are left.
    """
    document.require_tensors()
    exercise = document.without_history()
    exercise.lesson_progress = LessonProgress()
    exercise.muted.replace_with({})
    exercise.gradients.replace_with({})
    if not keep_weights:
        _forget_training(exercise)
    source = exercise.data_source
    if isinstance(source, FileData) and isinstance(source.origin, Path):
        exercise.data_source, exercise.packed_data = packed_source(source, exercise.training)
    exercise.lesson = with_fixed_data(replace(lesson, data=None, inputs={}), exercise)
    _require_reachable(graded_lesson(exercise))
    if keep_weights:
        _adopt_split(exercise)
    if not keep_model:
        _leave_only_ends(exercise)
    return exercise


def handout_notes(exercise: Document) -> list[str]:
    """Sentences on what the learners get that a teacher may not expect."""
    source, notes = exercise.data_source, []
    if exercise.is_trained:
        notes.append(f"It holds {'trained' if exercise.progress.step else 'imported'} weights.")
    if isinstance(source, FileData) and isinstance(source.origin, Download):
        notes.append(
            f"The public set '{source.origin.name}' is not packed. Each learner downloads it."
        )
    elif isinstance(source, FileData) and (ignored := source.named("ignore")):
        notes.append(f"The packed data is whole, so learners can also read {listed(ignored, 5)}.")
    graph = exercise.graph
    nodes = (node for scope in (graph, *graph.subgraphs.values()) for node in scope.nodes.values())
    if packages := sorted({node.package for node in nodes} - {"", SCRIPT}):
        notes.append(f"Packages are not packed. Each learner must install {listed(packages, 5)}.")
    return notes


def _forget_training(exercise: Document) -> None:
    """Imported weights stay, and so do those that were set by hand and have not trained since."""
    has_trained = exercise.progress.step > 0 or exercise.split_history != SplitHistory()
    if not has_trained:
        return
    for key in list(exercise.values):
        node = exercise.graph.node(key.node_id)
        # Reset alone would keep a layer that was frozen after it had trained.
        is_given = node.type == "Input" or (
            node.type == "Parameter" and key not in exercise.moments
        )
        if not (key.is_start or is_given):
            exercise.values.put(key, None)
    exercise.reset_training()
    exercise.split_history = SplitHistory()


def _adopt_split(exercise: Document) -> None:
    """Give trained weights the exercise's split as their history, if they have kept to it."""
    if exercise.lesson is None or exercise.lesson.data is None or not exercise.progress.step:
        return
    given = load_fixed(exercise.lesson.data)
    held = getattr(given.split, held_out_part(given))
    if not given.tokens and np.intersect1d(held, load_dataset(exercise).split.training).size:
        raise DataError(
            "The weights have trained on rows that the exercise would hold out. Reset them and "
            "train again, or hand the model out untrained."
        )
    exercise.split_history = given.split_history or SplitHistory()


def _leave_only_ends(exercise: Document) -> None:
    """Remove the teacher's solution, with the notes that would give it away."""
    graph = exercise.graph
    ends = [*graph.of_type("Input"), *graph.of_type("Output"), *graph.losses()]
    exercise.remove_nodes(graph.nodes.keys() - {node.id for node in ends})
    for name in list(graph.subgraphs):
        exercise.remove_subgraph(name)
    exercise.notes.replace_with({})


def _require_reachable(lesson: Lesson) -> None:
    """Refuse goals that a slip of the pen has made empty or impossible."""
    every = [goal for *_, goal in lesson.numbered_goals()]
    every += [one for goal in every if isinstance(goal, goals.AnyGoal) for one in goal.goals]
    known = [*NODE_TYPES, *goals.NODE_FAMILIES]
    for goal in every:
        if isinstance(goal, goals.NodesGoal):
            for name in {*goal.types, *goal.after, *goal.before}.difference(known):
                families = f" The families are {', '.join(goals.NODE_FAMILIES)}."
                hint = suggestion(name, known) or families
                raise DataError(f"There is no node type or family {name!r:.80}.{hint}")
        elif isinstance(goal, goals.MetricGoal):
            _require_scorable(goal, lesson)


def _require_scorable(goal: goals.MetricGoal, lesson: Lesson) -> None:
    if lesson.data is None:
        if goal.metric != goals.LOSS and not lesson.allows_other_data:
            raise DataError("A score needs data, and the document has none. Choose some first.")
        return
    dataset = load_fixed(lesson.data)
    is_on_training = isinstance(goal, goals.ScoreGoal) and goal.rows == "training"
    if not is_on_training and not len(dataset.split.validation) + len(dataset.split.test):
        raise DataError("No rows are held out to score on. Set a validation share first.")
    has_classes = dataset.summary.classes is not None and not lesson.data.reconstructs
    metric = METRICS.get(goal.metric)
    is_open = has_classes and lesson.data.reconstructs is None
    if metric is not None and metric.scores_classes != has_classes and not is_open:
        wanted = "classes" if has_classes else "numbers"
        raise DataError(f"The model predicts {wanted}, so it has no {metric.label}.")
