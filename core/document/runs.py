"""The record of a training run, and the table in which a document keeps them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gradloom.core.base.errors import GraphError
from gradloom.core.document.curves import Curves
from gradloom.core.document.headline import Headline
from gradloom.core.document.model import Model
from gradloom.core.document.sources import FileData
from gradloom.core.document.weights import WeightStore
from gradloom.core.graph.journal import Journal, JournalTable
from gradloom.core.tasks import metric_named

Outcome = Literal["finished", "stopped early", "halted", "unfinished"]
"""Patience stops a run early, and a failing step halts it."""
TrialState = Literal["complete", "pruned", "failed", "running"]

_HEADLINES = (
    "validation_headline",
    "validation_score",
    "validation_loss",
    "headline",
    "score",
    "loss",
)
"""The figures by which runs are ranked, the most telling first."""


@dataclass(frozen=True)
class Metrics:
    """The losses and scores of the epoch whose weights a run ended with."""

    epoch: int = 0
    loss: float | None = None
    validation_loss: float | None = None
    score: float | None = None
    validation_score: float | None = None
    headline: float | None = None
    validation_headline: float | None = None
    """These two are by the curves' `headline_metric`."""


@dataclass(frozen=True)
class Trial:
    """A run's part in a sweep: its hyperparameter values and its result."""

    sweep: int
    """Which of the document's sweeps, from 1."""
    number: int
    """From 1."""
    values: Mapping[str, object]
    """By hyperparameter name. None for a setting that this trial's optimizer or schedule lacks."""
    state: TrialState = "running"
    score: float | None = None
    """On the validation rows, if there are any. A failed trial has none."""
    metric: str = "loss"
    """A metric's name, or "loss"."""
    error: str = ""
    device: str = ""

    @property
    def higher_is_better(self) -> bool:
        return metric_named(self.metric).higher_is_better


@dataclass(frozen=True, eq=False)
class RunRecord:
    """One training run: its model, curves and results."""

    id: int
    name: str
    setup: Model
    """What was trained. It is never edited."""
    curves: Curves = field(default_factory=Curves)
    """From the starting weights on, so they include those of any run that this one continues."""
    figures: Metrics = field(default_factory=Metrics)
    outcome: Outcome = "finished"
    first_step: int = 0
    """The step of the curves at which it took over; 0 if it began with untrained weights."""
    is_edited: bool = False
    """Whether the setup changed on the way. `setup` is the last."""
    is_pinned: bool = False
    trial: Trial | None = None
    headline: Headline | None = None
    """The final score with its interval. A run that was cut short has none."""

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise GraphError(f"A run's name must be a line of visible text, not {self.name!r:.80}.")

    @property
    def has_weights(self) -> bool:
        """Whether it holds more than the imported values that it started from."""
        return any(not parameter.is_start for parameter in self.setup.values.by_id)

    @property
    def is_running_trial(self) -> bool:
        return self.trial is not None and self.trial.state == "running"

    def without_weights(self, current: WeightStore | None = None) -> "RunRecord":
        """The run with only its imported values, so that Restore can start from those.

        It shares them with the `current` weights of its document where it can.
        """
        setup = self.setup.without_history(tensors=False)
        setup.values.put_all(self.setup.weights.starts())
        if current is not None:
            setup.weights.share_starts(current)
        return replace(self, setup=setup)


def best_trial(runs: Iterable[RunRecord]) -> RunRecord | None:
    """The best trial of the latest sweep that completed any. The lower loss breaks a tie."""
    ranked = []
    for run in runs:
        trial, figures = run.trial, run.figures
        if trial is not None and trial.state == "complete" and trial.score is not None:
            score = -trial.score if trial.higher_is_better else trial.score
            losses = figures.validation_loss, figures.loss, math.inf
            loss = next(loss for loss in losses if loss is not None)
            ranked.append(((-trial.sweep, score, loss, trial.number), run))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def contests(runs: Iterable[RunRecord]) -> list[list[RunRecord]]:
    """The runs that compete, in groups with the best first; the older wins a tie.

    Those with the same headline figure for the same data do. Trials compete only in their sweep.
    """
    groups: dict[object, list[tuple[float, int, RunRecord]]] = {}
    for run in runs:
        names = (name for name in _HEADLINES if getattr(run.figures, name) is not None)
        if run.trial is not None or (name := next(names, None)) is None:
            continue
        metrics = {"score": run.curves.metric, "headline": run.curves.headline_metric}
        metric = metrics.get(name.removeprefix("validation_"))
        rank = metric_named(metric).rank(getattr(run.figures, name))
        groups.setdefault((name, metric, _data_of(run)), []).append((rank, run.id, run))
    return [[run for _, _, run in sorted(group)] for group in groups.values()]


def is_within_noise(run: RunRecord, other: RunRecord) -> bool | None:
    """Whether the choice of validation rows could account for the difference between two runs.

    None if they are not ranked by the same score on the same data, or lack its interval.
    """
    if run.headline is None or other.headline is None or _data_of(run) != _data_of(other):
        return None
    if any(r.trial and r.headline and r.trial.metric != r.headline.metric for r in (run, other)):
        return None
    return run.headline.is_within_noise_of(other.headline)


def tied_with_best(runs: Sequence[RunRecord]) -> dict[int, RunRecord]:
    """By the id of each run that is within noise of the best of its contest or sweep, that best."""
    sweeps: dict[int, list[RunRecord]] = {}
    for run in runs:
        if run.trial is not None:
            sweeps.setdefault(run.trial.sweep, []).append(run)
    groups = [(group[0], group) for group in contests(runs)]
    groups += [(best, group) for group in sweeps.values() if (best := best_trial(group))]
    return {
        run.id: best
        for best, group in groups
        for run in group
        if run is not best and is_within_noise(run, best)
    }


def _data_of(run: RunRecord) -> object:
    source = run.setup.data_source
    return (source.origin.name, *source.named("target")) if isinstance(source, FileData) else source


class RunTable(JournalTable[int, RunRecord]):
    """A document's runs, with a journal of their own so that no undone edit takes one along."""

    def __init__(self, current: WeightStore | None = None) -> None:
        self._current = current
        self.journal = Journal()
        super().__init__(self.journal)
        self.next_id = 1
        self._highest_number = 0

    def next_name(self) -> str:
        """A name such as 'Run 3'. That of a deleted run is not used again, as it may return."""
        count = sum(run.trial is None for run in self.values())
        return f"Run {max(count, self._highest_number) + 1}"

    def by_age(self) -> list[RunRecord]:
        return [self[run_id] for run_id in sorted(self)]

    def keep(self, run: RunRecord) -> None:
        """Add a run, or a newer state of one. Weights that it supersedes are let go."""
        with self.journal.transaction():
            self.put(run.id, run if run.has_weights else run.without_weights(self._current))
            if run.has_weights:
                entitled = self.entitled_to_weights()
                for other in self.by_age():
                    if other.has_weights and other.id not in entitled:
                        self.put(other.id, other.without_weights(self._current))

    def entitled_to_weights(self) -> set[int]:
        """The ids of the runs that keep their weights: those that are pinned, the best on their
        data, the best trial of each sweep, and the latest that is no trial."""
        holders = [run for run in self.by_age() if run.has_weights]
        sweeps: dict[int, list[RunRecord]] = {}
        for run in holders:
            if run.trial is not None:
                sweeps.setdefault(run.trial.sweep, []).append(run)
        latest = [run for run in holders if run.trial is None][-1:]
        # A run that leads while it is under way may yet fall behind.
        settled = [run for run in holders if run not in latest or run.outcome != "unfinished"]
        entitled = [
            *(group[0] for runs in (holders, settled) for group in contests(runs)),
            *(run for run in holders if run.is_pinned),
            *filter(None, map(best_trial, sweeps.values())),
            *latest,
        ]
        return {run.id for run in entitled}

    def _reindex(self, old: RunRecord | None, new: RunRecord | None) -> None:
        if new is not None:
            self.next_id = max(self.next_id, new.id + 1)
            if numbered := re.fullmatch(r"Run ([0-9]{1,9})", new.name):
                self._highest_number = max(self._highest_number, int(numbered[1]))
