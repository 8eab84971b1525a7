"""Sets a model's threshold: to a given probability, or for a goal on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gradloom.core.base.errors import DataError, GraphError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data import load_dataset
from gradloom.core.data.bundled import bundled_names
from gradloom.core.data.encoders import OneHotEncoder
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.table import Column
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData
from gradloom.core.document.threshold import Threshold
from gradloom.core.evaluation.decision import decision_of
from gradloom.core.evaluation.evaluation import evaluate
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks.metric import share_text
from gradloom.core.tasks.positive import positive_class
from gradloom.core.tasks.thresholds import OperatingPoint, ThresholdCurve

_FEW_POSITIVES = 30


@dataclass(frozen=True)
class ThresholdGoal:
    """The least recall, or the least precision. With neither, it is the best F1."""

    recall: float | None = None
    precision: float | None = None

    def __post_init__(self) -> None:
        if self.recall is not None and self.precision is not None:
            raise DataError("Ask for a recall or a precision. One follows from the other.")
        for name, share in vars(self).items():
            if share is not None and not (isinstance(share, Real) and 0 < float(share) <= 1):
                raise DataError(
                    f"The {name} must be above 0 and at most 1, such as 0.8, not {share!r:.80}."
                )

    def point_on(self, curve: ThresholdCurve) -> OperatingPoint:
        if self.recall is not None:
            return curve.for_recall(self.recall)
        if self.precision is None:
            return curve.best_f1()
        if (point := curve.for_precision(self.precision)) is None:
            raise DataError(
                f"No threshold gives {curve.label!r:.80} a precision of {self.precision:g}. "
                f"The highest is {share_text(curve.precision_recall[1].max())}."
            )
        return point


@dataclass(frozen=True)
class Choice:
    """A chosen threshold, and what it gives on the rows that it was chosen on."""

    positive: str
    point: OperatingPoint
    rows: int
    rows_name: str

    def __str__(self) -> str:
        point = self.point
        return (
            f"Chose the threshold {point.threshold:.10g} for {self.positive!r:.80} on "
            f"{counted(self.rows, self.rows_name)}. There its recall is "
            f"{share_text(point.recall)} and its precision {share_text(point.precision)}."
        )

    @property
    def warnings(self) -> list[str]:
        doubt = (
            f"The threshold rests on only {counted(self.point.positives, 'row')} of "
            f"{self.positive!r:.80}, so new rows may give quite another recall and precision."
        )
        return [doubt] * (self.point.positives < _FEW_POSITIVES)

    def to_dict(self) -> dict[str, Any]:
        return {"positive_class": self.positive, **self.point.to_dict(), "rows": self.rows}


def set_threshold(document: Document, probability: float, positive: object = None) -> Threshold:
    """`positive` is a label. By default it is the present threshold's, or the usual one."""
    document.threshold = threshold = _with_threshold(document, probability, positive).threshold
    assert threshold is not None
    return threshold


def meet_goal(
    document: Document,
    goal: ThresholdGoal,
    positive: object = None,
    score: Callable[[Document], Evaluation] | None = None,
) -> Choice:
    """Set the threshold that meets the goal on the validation rows, or on those of `score`."""
    trial = _with_threshold(document, 0.5, positive)
    label = trial.threshold_labels[trial.positive_class or 0]
    if positive is None:  # the rows' own counts then settle which class is the rare one
        trial.threshold = trial.threshold if document.threshold else None
    evaluation = (score or _on_validation_rows)(trial)
    curves = {curve.label: curve for curve in evaluation.curves}
    if (curve := curves.get(evaluation.positive or label)) is None:
        raise DataError("All of the rows are of one class, so no threshold can be chosen on them.")
    point = goal.point_on(curve)
    set_threshold(document, point.threshold, curve.label)
    return Choice(curve.label, point, evaluation.rows, "row" if score else "validation row")


def _on_validation_rows(document: Document) -> Evaluation:
    if document.data_source is None:
        raise DataError(
            "A threshold is chosen on validation rows, but the graph names no data of its own. "
            "Give the probability itself, or in Python the rows to choose on."
        )
    return evaluate(document, load_dataset(document), "validation", with_linear=False)


def _with_threshold(document: Document, probability: float, positive: object) -> Document:
    """A copy with this threshold, if the model can take one."""
    is_unfitted = isinstance(document.data_source, FileData) and not document.is_trained
    if is_unfitted or not document.values:
        raise GraphError("The model has not been trained, so it has no use for a threshold yet.")
    copy, labels = document.without_history(), document.threshold_labels
    label = labels[_positive_index(document, positive)] if len(labels) == 2 else ""
    copy.threshold = Threshold(label, probability)
    if decision_of(copy) is None:
        raise GraphError(
            "A threshold needs a model whose output gives scores or probabilities for two classes, "
            "once for each row."
        )
    return copy


def _positive_index(document: Document, positive: object) -> int:
    fitted, source = document.preprocessing, document.data_source
    labels = names = document.threshold_labels
    if fitted is None and len(known := bundled_names(source).classes) == 2:
        names = known
    if positive is None:
        target = fitted.targets[0] if fitted else None
        usual = positive_class(names, target.counts if isinstance(target, OneHotEncoder) else ())
        return usual if document.positive_class is None else document.positive_class
    wanted = Column("", "category", np.zeros(1, np.int32), [str(positive)])
    for known in (names, labels):
        if (place := match_labels(known, wanted)[0]) is not None:
            return place
    raise DataError(
        f"There is no class {str(positive)!r:.80}. The classes are {listed(list(names))}."
    )
