"""The forms in which a teacher sets an exercise's goals, one for each kind."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QDoubleSpinBox,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QToolButton,
    QWidget,
)

from gradloom.app.teaching.goal_list import GoalState
from gradloom.app.widgets.basics import Counter, Dropdown, IconLabel, label, named
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.core.document.goals import (
    NODE_FAMILIES,
    Goal,
    NodesGoal,
    NoFindingsGoal,
    ParametersGoal,
    ScoreGoal,
)
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.tasks.metric import Metric

_ANY = "any "
_LARGEST_SCORE = 1e12

Fields = tuple[Sequence[QWidget], Callable[[], Goal]]
"""A goal's widgets from left to right, and the function that reads the goal from them."""


class _Bound(QDoubleSpinBox):
    """A score in its metric's own terms: an accuracy is typed in per cent."""

    def __init__(self) -> None:
        super().__init__(decimals=6)
        self.setKeyboardTracking(False)
        self.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 13))
        self._scale = 1

    @property
    def score(self) -> float:
        return round(self.value() / self._scale, 8)

    def show_score(self, metric: Metric, score: float) -> None:
        self._scale = 100 if metric.is_percentage else 1
        self.setSuffix("%" if metric.is_percentage else "")
        self.setRange(*((0, self._scale) if metric.is_share else (-_LARGEST_SCORE, _LARGEST_SCORE)))
        self.setValue(score * self._scale)

    def textFromValue(self, value: float) -> str:
        return super().textFromValue(value).rstrip("0").rstrip(self.locale().decimalPoint())


class GoalForm(QFrame):
    """One goal's fields, with how the teacher's own model fares beneath them.

    A goal that the fields cannot express, as a file may have, is shown in words and kept as it is.
    """

    edited = Signal()
    removed = Signal()

    def __init__(self, goal: Goal, metrics: Sequence[Metric]) -> None:
        super().__init__()
        self.setProperty("role", "goal")
        fields, self.read = self._fields(goal, metrics)
        if self.read() != goal:
            fields, self.read = _in_words(goal)
        self._mark, self._reason = IconLabel(18), label(role="muted", wrap=True)
        remove = named(QToolButton(), "remove_goal", "Remove this goal", "Remove this goal.")
        remove.setIcon(icon("close", theme().muted))
        remove.clicked.connect(self.removed)
        row = QHBoxLayout()
        row.setSpacing(6)
        for field in fields:
            row.addWidget(field, int(len(fields) == 1))
        row.addStretch()
        grid = QGridLayout(self)
        grid.setContentsMargins(8, 6, 4, 6)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        grid.addWidget(self._mark, 0, 0)
        grid.addLayout(row, 0, 1)
        grid.addWidget(remove, 0, 2, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(self._reason, 1, 1, 1, 2)

    def show_state(self, state: GoalState) -> None:
        self._mark.show_icon(state.mark)
        self._reason.setText(f"{state.word} by your model. {state.reason}")
        self.setAccessibleDescription(self._reason.text())

    def _fields(self, goal: Goal, metrics: Sequence[Metric]) -> Fields:
        if isinstance(goal, ScoreGoal) and any(m.name == goal.metric for m in metrics):
            return self._score(goal, metrics)
        if isinstance(goal, ParametersGoal):
            budget = self._counter("goal_parameters", "The most parameters", goal.at_most or 1)
            budget.setGroupSeparatorShown(True)
            fields = label("At most"), budget, label("parameters")
            return fields, lambda: ParametersGoal(at_most=budget.value())
        if isinstance(goal, NodesGoal):
            return self._nodes(goal)
        return _in_words(goal)

    def _score(self, goal: ScoreGoal, metrics: Sequence[Metric]) -> Fields:
        place = [metric.name for metric in metrics].index(goal.metric or "")
        chooser = self._chooser("goal_metric", "Metric", [m.title for m in metrics], place)
        relation, bound = label(), named(_Bound(), "goal_score", "The score to reach")
        parts = ["held-out rows", "training rows"]
        rows = self._chooser("goal_rows", "Rows", parts, int(goal.rows == "training"))

        def show(score: float) -> None:
            metric = metrics[chooser.currentIndex()]
            relation.setText("of at least" if metric.higher_is_better else "of at most")
            bound.show_score(metric, score)

        def read() -> Goal:
            metric = metrics[chooser.currentIndex()]
            made = score_goal(metric, bound.score)
            return replace(made, rows="training" if rows.currentIndex() else "held-out")

        show(goal.at_most or 0.0 if goal.at_least is None else goal.at_least)
        chooser.activated.connect(lambda: show(bound.score))
        bound.valueChanged.connect(self.edited)
        return (chooser, relation, bound, label("on the"), rows), read

    def _nodes(self, goal: NodesGoal) -> Fields:
        names = [*NODE_FAMILIES, *sorted(NODE_TYPES, key=str.casefold)]
        titles = [_ANY + name if name in NODE_FAMILIES else name for name in names]
        place = names.index(goal.types[0]) if goal.types[0] in names else 0
        kind = self._chooser("goal_node", "Node type", titles, place)
        if goal.at_most == 0:
            fields = label("Does not use"), kind
            return fields, lambda: NodesGoal(types=(names[kind.currentIndex()],), at_most=0)
        count = self._counter("goal_count", "How many", goal.at_least or 1)
        count.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 8))

        def read() -> Goal:
            return NodesGoal(types=(names[kind.currentIndex()],), at_least=count.value())

        return (label("Uses at least"), count, label("of"), kind), read

    def _chooser(self, object_name: str, spoken: str, options: list[str], place: int) -> Dropdown:
        chooser = named(Dropdown(options), object_name, spoken)
        chooser.setCurrentIndex(place)
        chooser.activated.connect(self.edited)
        return chooser

    def _counter(self, object_name: str, spoken: str, value: float) -> Counter:
        counter = named(Counter(1), object_name, spoken)
        counter.show_value(int(value))
        counter.valueChanged.connect(self.edited)
        return counter


def _in_words(goal: Goal) -> Fields:
    return (label(goal.wording, wrap=True),), lambda: goal


def score_goal(metric: Metric, score: float) -> ScoreGoal:
    if metric.higher_is_better:
        return ScoreGoal(metric=metric.name, at_least=score)
    return ScoreGoal(metric=metric.name, at_most=score)


def usual_goals(metrics: Sequence[Metric]) -> dict[str, Goal]:
    """The goal that each entry of Add Goal begins as."""
    first = metrics[0]
    return {
        "A Score": score_goal(first, 0.9 if first.higher_is_better else 1.0),
        "A Parameter Budget": ParametersGoal(at_most=1000),
        "A Required Node": NodesGoal(types=("activation",), at_least=1),
        "A Forbidden Node": NodesGoal(types=("convolution",), at_most=0),
        "No Findings": NoFindingsGoal(),
    }
