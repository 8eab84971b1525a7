"""What the doctor reports, while it works and at the end. All of it can cross between processes."""

from dataclasses import dataclass
from typing import Any, Literal

from gradloom.core.analysis import Finding, Fix
from gradloom.core.document.curves import Series
from gradloom.core.training.verdict import Verdict

DEFAULT_SECONDS = 20.0


@dataclass(frozen=True, eq=False)
class TrialReport:
    """One copy of the model, trained with some edits."""

    number: int
    """From 0, which is the model as it is."""
    edits: tuple[str, ...]
    """Their labels."""
    curve: Series
    """Its score so far, by epochs, which may be fractions."""
    state: Literal["running", "done", "failed"]
    """It has failed if it gave NaN or infinity."""
    headline: tuple[str, float] | None = None
    """The headline metric's name and last value, if it is not that of the loss."""

    @property
    def score(self) -> float | None:
        return self.curve.last


@dataclass(frozen=True, eq=False)
class DoctorProgress:
    """The trials so far."""

    activity: str
    """What the doctor is doing, in a few words."""
    share_done: float
    metric: str
    """The name of the metric that scores are in, or "loss"."""
    baseline: float | None
    """The score of guessing."""
    trials: tuple[TrialReport, ...]


@dataclass(frozen=True)
class SuspectRow:
    """A row whose label a model that never trained on it confidently contradicts."""

    example: int
    """Its index in the data set's arrays."""
    row: int
    """As `predict` counts it: from 1 for a file, and the index for arrays."""
    name: str
    """As the user would look for it, such as "row 17" or a picture's path."""
    label: str
    predicted: str
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "example"}


@dataclass(frozen=True, eq=False)
class DoctorReport:
    """What is wrong, and the edits that were seen to cure it."""

    verdict: Verdict
    """On the model as it is."""
    summary: str
    """The conclusion, in a few sentences."""
    causes: tuple[Finding, ...]
    """One for each edit, in their order, and then those that no edit cures."""
    edits: tuple[Fix, ...]
    """Each is for the document as those before it leave it."""
    cure: Fix | None
    """All the edits, and a reset of the weights."""
    metric: str
    part: Literal["validation", "training"]
    """The rows that the scores are of."""
    baseline: float | None
    before: TrialReport
    after: TrialReport | None
    """None if there is no cure."""
    trials: tuple[TrialReport, ...]
    suspect_rows: tuple[SuspectRow, ...]
    """The most suspect first."""

    def scores(self, trial: TrialReport | None) -> dict[str, float]:
        if trial is None or trial.score is None:
            return {}
        return {self.metric: trial.score} | dict([trial.headline] if trial.headline else [])

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.kind,
            "summary": self.summary,
            "causes": [cause.to_dict() for cause in self.causes],
            "edits": [edit.label for edit in self.edits],
            "before": self.scores(self.before),
            "after": self.scores(self.after or self.before),
            "baseline": {} if self.baseline is None else {self.metric: self.baseline},
            "suspect_rows": [row.to_dict() for row in self.suspect_rows],
        }
