"""Checks a lesson's goals against the graph and weights, and never against saved figures."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gradloom.core.analysis import DataStats, Finding, analyze_document, context_of
from gradloom.core.base.errors import DataError, GradloomError, GraphError, listed
from gradloom.core.data import Dataset
from gradloom.core.document import goals
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import training_values
from gradloom.core.document.sources import Origin
from gradloom.core.tasks import metric_named
from gradloom.core.teaching.fair_data import FairData
from gradloom.core.teaching.results import GoalResult, Observed, UnusableRowsError
from gradloom.core.teaching.structure import PredictionPath

if TYPE_CHECKING:
    from gradloom.core.teaching.scoring import HeldOutScores

_OF_WEIGHTS = frozenset({"not-learning", "overfitting", "class-never-predicted"})
"""The findings of a run that the weights alone show again."""


class Outcome(NamedTuple):
    met: bool
    reason: str = ""


def check_goals(
    document: Document,
    observed: Observed | None = None,
    dataset: Dataset | None = None,
    chosen: Callable[[int, goals.Goal], bool] = lambda _step, _goal: True,
    secret: Origin | None = None,
) -> list[GoalResult]:
    """The result of each goal that is `chosen` by its step and itself. A broken graph meets none.

    `dataset` is the document's own, if it is at hand. `secret` is a labelled file to score in
    the place of the held-out rows.
    """
    if document.lesson is None:
        return []
    checker = _Checker(document, observed or Observed(), dataset, secret)
    return [
        GoalResult(step, index, goal.wording, *checker.outcome(goal), goal.is_lasting)
        for step, index, goal in document.lesson.numbered_goals()
        if chosen(step, goal)
    ]


class _Checker:
    """Works each fact out when a goal first asks for it."""

    def __init__(
        self, document: Document, observed: Observed, dataset: Dataset | None, secret: Origin | None
    ) -> None:
        self._document = document.without_history()
        self._document.muted.replace_with({})
        self._observed, self._secret = observed, secret
        self._data = FairData(self._document, dataset)

    def outcome(self, goal: goals.Goal) -> Outcome:
        try:
            return self._outcome(goal)
        except UnusableRowsError:
            raise
        except GradloomError as error:
            return Outcome(False, str(error))

    def _outcome(self, goal: goals.Goal) -> Outcome:
        match goal:
            case goals.MetricGoal():
                return self._score(goal)
            case goals.ParametersGoal():
                count, fixed = self._structure.parameters(self._data.exists)
                of_them = f", of which {fixed:,} are frozen or constants" * bool(fixed)
                return Outcome(goal.admits(count), f"It has {count:,}{of_them}.")
            case goals.BottleneckGoal():
                width = self._structure.bottleneck()
                return Outcome(goal.admits(width), f"At its narrowest it is {width:,} wide.")
            case goals.NodesGoal():
                return self._nodes(goal)
            case goals.SettingGoal():
                return self._setting(goal)
            case goals.NoFindingsGoal():
                grave = [f for f in self._findings if f.severity in ("error", goal.severity)]
                return Outcome(not grave, _first_of(grave))
            case goals.FindingGoal():
                return self._finding(goal)
            case goals.VerdictGoal():
                return self._verdict(goal)
            case goals.DidGoal():
                return Outcome(goal.action in self._observed.actions)
        assert isinstance(goal, goals.AnyGoal)
        outcomes = [self.outcome(replace(one, once=one.once or goal.once)) for one in goal.goals]
        reasons = dict.fromkeys(outcome.reason for outcome in outcomes if outcome.reason)
        # A text of its own does not list the parts, so their reasons would refer to nothing.
        unmet = Outcome(False, "" if goal.text else " ".join(reasons))
        return next((o for o in outcomes if o.met), unmet)

    def _score(self, goal: goals.MetricGoal) -> Outcome:
        scores = self._fair_scores(goal)
        goal = replace(goal, metric=goal.metric or scores.usual_metric)
        if isinstance(goal, goals.ScoreGoal):
            score = scores.of(goal.metric, goal.rows == "held-out")
            return Outcome(goal.admits(score), f"It is {goal.amount(score)}{self._place(goal)}.")
        seen, held = (scores.of(goal.metric, is_held_out) for is_held_out in (False, True))
        gap = seen - held if metric_named(goal.metric).higher_is_better else held - seen
        figures = f"{goal.amount(seen)} on the training rows and {goal.amount(held)} on the others"
        return Outcome(goal.admits(gap), f"It is {goal.amount(gap)}: {figures}.")

    def _place(self, goal: goals.ScoreGoal) -> str:
        """Which rows were scored, if a teacher has given some."""
        if self._secret is None or goal.rows != "held-out":
            return ""
        if goal.metric == goals.LOSS:
            return f" on the held-out rows, as the loss cannot be taken on '{self._secret.name}'"
        return f" on '{self._secret.name}'"

    def _fair_scores(self, goal: goals.Goal) -> "HeldOutScores":
        """The scores, unless the model sees its answers. A lesson may show that on the way."""
        leaking = self._structure.target_input
        if goal.is_lasting and self._data.exists:
            if leaking is not None:
                raise GraphError(f"The prediction depends on the target, through '{leaking}'.")
            if self._data.own.tokens and (leaks := self._coded(self._findings, ["future-leak"])):
                raise GraphError(leaks[0].message)
        return self._scores

    def _verdict(self, goal: goals.VerdictGoal) -> Outcome:
        kind = self._observed.verdict
        if goal.is_lasting:
            kind = self._fair_scores(goal).judgement.verdict.kind
        if kind is None:
            return Outcome(False, "Train, and let the run finish.")
        return Outcome(kind in goal.one_of, f"The verdict is '{kind}'.")

    def _nodes(self, goal: goals.NodesGoal) -> Outcome:
        names = [site.name for site in self._structure.matches(goal)]
        if not names:
            missing = "None lies on the way from the features to the prediction."
            if goal.types == ("activation",):
                missing = "None lies between the features and a later layer."
            return Outcome(goal.admits(0), missing * (not goal.admits(0)))
        return Outcome(goal.admits(len(names)), f"It uses {len(names):,}: {listed(names, 5)}.")

    def _setting(self, goal: goals.SettingGoal) -> Outcome:
        document = self._document
        holders = [training_values(document.training) | {"seed": document.seed}]
        if goal.node:
            holders = list(map(self._structure.settings_of, self._structure.named(goal.node)))
        values = [settings[goal.setting] for settings in holders if goal.setting in settings]
        if not values:
            return Outcome(False, f"The model has no {goal.subject} in use.")
        shown = dict.fromkeys("none" if value is None else str(value) for value in values)
        return Outcome(any(map(goal.accepts, values)), f"It is {' and '.join(shown)}.")

    def _finding(self, goal: goals.FindingGoal) -> Outcome:
        found = self._coded([*self._findings, *self._observed.findings], goal.codes)
        errors = [finding for finding in self._findings if finding.severity == "error"]
        # An error hides the findings behind it, so taking the graph apart mends nothing.
        if errors and not (found or goal.present):
            return Outcome(False, _first_of(errors))
        if not found and goal.is_lasting and not _OF_WEIGHTS.isdisjoint(goal.codes):
            found = self._coded(self._fair_scores(goal).judgement.findings, goal.codes)
        return Outcome(bool(found) == goal.present, _first_of(found))

    def _coded(self, findings: Iterable[Finding], codes: Iterable[str]) -> list[Finding]:
        return [f for cause in findings for f in (cause, *cause.symptoms) if f.code in codes]

    @cached_property
    def _scores(self) -> "HeldOutScores":
        from gradloom.core.teaching.scoring import HeldOutScores  # which loads the engine

        return HeldOutScores(self._document, self._data, self._secret)

    @cached_property
    def _structure(self) -> PredictionPath:
        stats: dict[int, DataStats] = {}
        if self._data.exists:
            dataset = self._data.given if self._data.is_replaced else self._data.own
            stats = dataset.summary.input_stats(self._document.graph)
        return PredictionPath(context_of(self._document, stats))

    @cached_property
    def _findings(self) -> list[Finding]:
        graph = self._document.graph
        if not graph.nodes:
            raise DataError("The graph is empty.")
        stats = self._data.own.summary.input_stats(graph) if self._data.exists else {}
        return analyze_document(self._document, stats).findings


def _first_of(findings: list[Finding]) -> str:
    more = f" There are {len(findings):,} in all." * (len(findings) > 1)
    return f"{findings[0].message}{more}" if findings else ""
