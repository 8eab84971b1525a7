"""What `gradloom evaluate` reports: an evaluation, with what was scored and any folds."""

from dataclasses import dataclass
from typing import Any, Literal

from gradloom.core.evaluation.results import Evaluation, Part

Subject = Part | Literal["file", "folds"]


@dataclass(frozen=True, eq=False)
class Fold:
    """One model of a cross-validation, scored on the rows that it never saw."""

    evaluation: Evaluation
    training_rows: int
    epochs: int
    """Those behind the weights that were scored."""

    def to_dict(self) -> dict[str, Any]:
        about = {"training_rows": self.training_rows, "epochs": self.epochs}
        return _figures(self.evaluation) | about


@dataclass(frozen=True, eq=False)
class Report:
    evaluation: Evaluation
    """With folds, that of all their scored rows together."""
    part: Subject
    subject: str
    """A sentence on which rows were scored."""
    warnings: tuple[str, ...] = ()
    folds: tuple[Fold, ...] = ()
    trained_rows: int = 0
    """How many of the scored rows the model was trained on."""

    def to_dict(self) -> dict[str, Any]:
        folds = {"folds": [fold.to_dict() for fold in self.folds]} if self.folds else {}
        about = {"part": self.part, "trained_rows": self.trained_rows}
        return _figures(self.evaluation) | folds | about | {"warnings": list(self.warnings)}


@dataclass(frozen=True, eq=False)
class FoldProgress:
    """How far a cross-validation has come."""

    folds: int
    finished: tuple[Fold, ...]
    epoch: int
    """Those that the fold in training has made."""
    epochs: int
    report: Report | None = None
    """In the last one only."""

    @property
    def share(self) -> float:
        return (len(self.finished) + self.epoch / max(self.epochs, 1)) / self.folds

    @property
    def text(self) -> str:
        if len(self.finished) == self.folds:
            return f"Trained {self.folds:,} folds"
        fold, epoch = len(self.finished) + 1, min(self.epoch + 1, self.epochs)
        return f"Fold {fold:,} of {self.folds:,}, epoch {epoch:,} of {self.epochs:,}"


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    figures = {name: value for name, value in evaluation.to_dict().items() if name != "part"}
    return figures | {"rows": evaluation.rows}
