"""What passes between a sweep and the processes that run its trials."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gradloom.core.data import Dataset
from gradloom.core.document.curves import Curves
from gradloom.core.document.document import Document
from gradloom.core.document.headline import Headline
from gradloom.core.document.runs import Metrics, Outcome
from gradloom.core.document.search_space import Hyperparameter
from gradloom.core.document.state import Checkpoint


@dataclass(frozen=True)
class SweepSetup:
    """What all trials have in common. It is sent once."""

    start: Document
    dataset: Dataset | None
    device: str
    checkpoint_epochs: int
    """A trial may be pruned after each multiple of this."""
    metric: str | None = None
    """What trials are ranked by: a metric's name, "loss", or with None each trial's headline."""


@dataclass(frozen=True)
class TrialSpec:
    """The hyperparameter values that one trial is to train with."""

    number: int
    values: Mapping[Hyperparameter, Any]


@dataclass(frozen=True)
class TrialReport:
    """A trial so far. The last one has an outcome."""

    number: int
    device: str = ""
    curves: Curves = field(default_factory=Curves)
    figures: Metrics = field(default_factory=Metrics)
    score: float | None = None
    is_checkpoint: bool = False
    outcome: Outcome | None = None
    learned: Checkpoint | None = None
    error: str = ""
    headline: Headline | None = None


@dataclass(frozen=True)
class Ready:
    """A worker has started, or a cluster has changed its size."""

    slots: int
    """How many trials can run at once."""


@dataclass(frozen=True)
class HandedBack:
    """A trial that is large enough for the GPU, from a worker that may not start that."""

    trial: TrialSpec


@dataclass(frozen=True)
class PoolFault:
    """A fault of the machine or cluster. It ends the sweep, and counts against no trial."""

    message: str


def failure(number: int, error: str) -> TrialReport:
    return TrialReport(number, outcome="halted", error=error)


def described(error: BaseException) -> str:
    """The type and last line of an error that no one expected."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[-1]:.300}" if lines else type(error).__name__
