"""Scores a run by its headline metric: after each epoch, and in the end with the interval."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gradloom.core.base.dtypes import Array
from gradloom.core.document.headline import Headline
from gradloom.core.tasks import METRICS, PERPLEXITY
from gradloom.core.tasks.formulas import perplexity_of
from gradloom.core.tasks.uncertainty import row_clusters
from gradloom.core.training.batches import Batches
from gradloom.core.training.diagnosis.assessment import Assessor, Reading
from gradloom.core.training.reports import EpochReport
from gradloom.core.training.validation import Validator

_MOST_TRAINING_ROWS = 4096


class Scorer:
    """Adds to an epoch's figures those that are no mean over rows, and so need all the answers."""

    def __init__(
        self,
        assessor: Assessor,
        validator: Validator,
        batches: Batches,
        metric: str | None,
        followed: str | None,
        has_threshold: bool,
        is_log_loss: bool,
    ) -> None:
        """`metric` is the loss's own, and `followed` another to score each epoch by.

        The loss's own accuracy knows no threshold, so with one it is worked out here as well.
        With `is_log_loss`, perplexity follows from the loss, and no answers are read for it.
        """
        self._assessor, self._validator, self._batches = assessor, validator, batches
        self._metric = metric
        self._follows_loss = is_log_loss and followed == PERPLEXITY.name
        self._names = {"headline": followed} if followed and not self._follows_loss else {}
        if has_threshold and metric is not None and METRICS[metric].scores_classes:
            self._names["score"] = metric

    @property
    def reads_answers(self) -> bool:
        return bool(self._names)

    def completed(self, report: EpochReport) -> EpochReport:
        """An epoch's report with all the scores that the present weights give."""
        if not self._names:
            loss, score = self._validator.scores(self._metric)
            report = replace(report, validation_loss=loss, validation_score=score)
            if not self._follows_loss:
                return report
            held_out = None if loss is None else perplexity_of(loss)
            return replace(
                report, headline=perplexity_of(report.loss), validation_headline=held_out
            )
        figures: dict[str, float | None] = {}
        if len(self._batches.validation_rows):
            figures = self._on_validation_rows()
        if names := [name for name in self._names if name == "score" or not figures]:
            rows = self._assessor.sample("training", _MOST_TRAINING_ROWS)
            figures |= self._scores(self._assessor.read(rows), names)
        return replace(report, **figures)  # type: ignore[arg-type]

    def final(
        self, metric: str, reading: Reading | None, groups: Array | None, is_series: bool
    ) -> Headline | None:
        """The score on the validation rows. `reading` spares a pass if it has them all."""
        assessor = self._assessor
        rows = assessor.sample("validation", None)
        if reading is None or len(reading.rows) != len(rows):
            reading = assessor.read(rows)
        if (found := assessor.metric_score(reading, METRICS[metric])) is None:
            return None
        clusters = row_clusters(rows, groups, is_series)
        headline = Headline.of(found.metric, found.estimate, rows, found.answers.actual, clusters)
        return replace(headline, rare_class=assessor.rare_class(reading.rows, found.answers))

    def _on_validation_rows(self) -> dict[str, float | None]:
        """One pass gives the loss and the answers, unless those are too many to read."""
        batches, assessor = self._batches, self._assessor
        rows = batches.validation_rows
        is_whole = assessor.most_rows >= len(rows)
        reading = assessor.read(rows if is_whole else assessor.sample("validation", None))
        known = reading.logs.part(0, len(rows) // batches.batch_size) if is_whole else None
        loss, score = self._validator.scores(self._metric, known)
        figures = {"loss": loss, "score": score}
        if loss is not None:
            if batches.validation_rows is not rows:  # those with bad data have been left out
                reading = assessor.read(assessor.sample("validation", None))
            figures |= self._scores(reading, list(self._names))
        return {f"validation_{name}": figure for name, figure in figures.items()}

    def _scores(self, reading: Reading, names: Sequence[str]) -> dict[str, float | None]:
        scores: dict[str, float | None] = {}
        for name in names:
            metric = METRICS[self._names[name]]
            answers = self._assessor.answers(reading, metric, is_brief=True)
            score = math.nan if answers is None else metric.compute(answers)
            scores[name] = score if math.isfinite(score) else None
        return scores
