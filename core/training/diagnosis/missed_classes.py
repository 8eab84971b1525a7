"""Notices classes that a model gives to no row."""

from collections.abc import Iterator

import numpy as np

from gradloom.core.analysis import Finding, Fix
from gradloom.core.analysis.findings import Severity
from gradloom.core.analysis.fixes import Configure
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import listed
from gradloom.core.graph.records import NodeRecord
from gradloom.core.tasks import ACCURACY
from gradloom.core.training.diagnosis.assessment import Assessor
from gradloom.core.training.diagnosis.grading import Grades

MISSED_CLASS = "class-never-predicted"

_FEWEST_ROWS = 5
_FEWEST_UNSURE_ROWS = 15
"""In a sample, or among training rows. A class that large a share of all needs no more than 5."""
_TELLING_SHARE = 0.1
_MOST_PLACE_CLASSES = 20
"""Beyond this, answers at many places are tokens, of which the rare are rightly never chosen."""
_TAIL_SHARE = 0.05
"""Among several classes, so few rows are the ends of a scale, which sound models miss too."""
_RARE = 1.5
"""How many times the commonest class outnumbers one that weights would help."""


def missed_classes(grades: Grades, assessor: Assessor, loss: NodeRecord) -> Iterator[Finding]:
    scored, taught = grades.leading, assessor.training_answers
    answers = scored.answers
    if scored.headline is not None and scored.headline.metric.scores_classes:
        answers = scored.headline.answers  # they obey a threshold
    if scored.metric != ACCURACY.name or answers is None or taught is None:
        return
    actual = answers.actual
    counts = np.bincount(actual.ravel())
    missed = np.setdiff1d(np.flatnonzero(counts >= _FEWEST_ROWS), answers.predicted)
    if not len(missed) or (actual.shape[1] > 1 and len(counts) > _MOST_PLACE_CLASSES):
        return
    if actual.shape[1] > 1:
        counts[missed] = [(actual == index).any(1).sum() for index in missed]
    fewest = float(_FEWEST_ROWS)
    if scored.is_sample or grades.validation is None:
        fewest = max(fewest, min(_FEWEST_UNSURE_ROWS, _TELLING_SHARE * len(actual)))
    missed = missed[counts[missed] >= fewest]
    if not len(missed):
        return
    missed = missed[np.argsort(-counts[missed], kind="stable")]
    names = [assessor.class_name(scored, index) for index in missed]
    shares = np.bincount(taught.ravel(), minlength=len(counts))
    chosen = np.intersect1d(answers.predicted, np.flatnonzero(shares))
    is_rare = bool(shares[chosen].max(initial=0) >= _RARE * shares[missed].min())
    part = "training" if grades.validation is None else "validation"
    rows = int(np.isin(actual, missed).any(1).sum())
    message = (
        f"The model never predicts the class{'es' * (len(names) > 1)} {listed(names, most=5)}, "
        f"which {rows:,} of the {len(actual):,} {part} rows"
        f"{' that were sampled' * scored.is_sample} have."
    )
    if is_rare:
        message += " It gains more by choosing a commoner class, and its accuracy hides that."
    width = 0 if answers.soft is None else answers.soft.shape[-1]
    fix = class_weighting(loss, shares, width) if is_rare else None
    is_tail = (
        counts[missed[0]] < _TAIL_SHARE * len(actual) and len(np.unique(answers.predicted)) > 2
    )
    severity: Severity = "info" if is_tail and grades.failure is None else "warning"
    yield Finding(MISSED_CLASS, severity, [loss.name], message, fix, "observed")


def class_weighting(loss: NodeRecord, counts: Array, width: int) -> Fix | None:
    """A fix that makes all classes count alike, for a model that scores `width` of them."""
    if "class_weights" not in loss.settings or width < len(counts):
        return None
    if loss.type != "CrossEntropy" and width != 2:
        return None
    counts = np.append(counts, np.zeros(width - len(counts)))
    usual = counts.sum() / np.count_nonzero(counts)
    weights = tuple(float(f"{usual / (count or usual):.3g}") for count in counts)
    if loss.settings["class_weights"] == weights:
        return None
    step = Configure(loss.id, {"class_weights": weights})
    return Fix("Set class_weights so that all classes count alike", (step,))
