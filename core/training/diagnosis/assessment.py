"""Scores a trainer's weights by the task's own metric, beside guessing, whatever the loss is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import TARGET
from gradloom.core.data.language import token_shares
from gradloom.core.document.document import Document
from gradloom.core.document.headline import RareClass
from gradloom.core.tasks import (
    ACCURACY,
    AUC,
    AVERAGE_PRECISION,
    BALANCED_ACCURACY,
    CLASSIFICATION,
    LANGUAGE,
    LOG_LOSS,
    METRICS,
    PERPLEXITY,
    REGRESSION,
    RMSE,
    Answers,
    Estimate,
    Metric,
)
from gradloom.core.tasks.headline import has_rare_class
from gradloom.core.tasks.positive import positive_class
from gradloom.core.tasks.skill import (
    Skill,
    accuracy_skill,
    class_weights,
    gives_one_answer,
    median_skill,
    rmse_skill,
    squared_errors,
)
from gradloom.core.training.batches import Batches, BatchIndices
from gradloom.core.training.steps.stepper import Logs, Stepper
from gradloom.core.training.steps.targets import TargetCoding, coding_of

Part = Literal["training", "validation"]

_MOST_ELEMENTS = 1 << 22
"""Of the predictions that are read, and of the targets that the baseline rests on."""
_REFERENCE_ROWS = 512
"""The training rows whose targets are read, where the graph computes them."""
_AFFINE_TOLERANCE = 1e-3
_TELLING_SKILL = 0.3
"""Below this, a second way of scoring numbers could mislead."""
_OF_PROBABILITIES = AUC, AVERAGE_PRECISION, LOG_LOSS, PERPLEXITY


@dataclass(frozen=True, eq=False)
class MetricScore:
    """A score by any metric, beside that of guessing. Its answers obey a saved threshold."""

    metric: Metric
    estimate: Estimate
    baseline: float
    baseline_name: str
    answers: Answers = field(repr=False)


@dataclass(frozen=True, eq=False)
class Assessment:
    """A model's score on some rows, beside that of guessing."""

    rows: Array = field(repr=False)
    """Indices into the data, in order."""
    metric: str
    """One of "accuracy", "rmse", "perplexity" for running text, and "loss" where no prediction
    and target can be told."""
    score: float
    baseline: float
    baseline_name: str
    """It completes "always answering ...", or is empty for the loss of untrained weights."""
    skill: float
    """1 - error / the baseline's error. For classes the errors are those of balanced accuracy,
    and for running text they are log losses."""
    standard_error: float
    """Of the skill."""
    plain_skill: Skill
    """That by plain accuracy; for numbers, that against a constant, even in a series, and by the
    middle row's error where the loss makes light of outliers."""
    loss: float
    gives_one_answer: bool = False
    answers: Answers | None = field(default=None, repr=False)
    """None for the metric "loss". Classes come with probabilities, unless those are too many."""
    is_of_series: bool = False
    """Whether the baseline repeats an earlier value."""
    is_sample: bool = False
    """Whether the part has more rows."""
    headline: MetricScore | None = None
    """By the metric that was asked for, if the answers allow it."""
    ranking: MetricScore | None = None
    """With a headline of classes, a score of the probabilities, which no threshold sways."""
    rare_class: RareClass | None = None
    """Comes with a headline."""
    reading: "Reading | None" = field(default=None, repr=False)


class Reading(NamedTuple):
    """What evaluating some rows gave."""

    rows: Array
    logs: Logs
    """Of each batch."""
    loss: float
    predictions: Array | None = None
    targets: Array | None = None


@dataclass(frozen=True, eq=False)
class _Reference:
    """What the training rows' targets say of the task."""

    coding: TargetCoding
    actual: Array
    guess: Array
    scale: Array | float = 1.0
    shift: Array | float = 0.0
    """These two turn numbers at the loss into those of the data's array."""


class Assessor:
    """Assesses the weights that are on a stepper, without changing anything."""

    def __init__(
        self,
        document: Document,
        stepper: Stepper,
        batches: Batches,
        arrays: Mapping[int, Array],
        dataset: Dataset | None,
    ) -> None:
        self._document, self._stepper, self._batches = document, stepper, batches
        self._arrays, self._dataset = arrays, dataset
        self._reference: _Reference | None = None
        self._as_numbers: _Reference | None = None
        self._is_told = False
        self._untrained: dict[bytes, float] = {}

    def assess(
        self, part: Part, most_rows: int | None, headline: str | None = None
    ) -> Assessment | None:
        """`headline` names a metric to score by as well."""
        rows = self.sample(part, most_rows)
        if not len(rows):
            return None
        reading = self.read(rows)
        is_sample = len(rows) < len(self._rows_of(part))
        found = replace(self._assessed(rows, reading), is_sample=is_sample, reading=reading)
        if not headline or (scored := self.metric_score(reading, METRICS[headline])) is None:
            return found
        rare = self.rare_class(reading.rows, scored.answers)
        ranking = scored if scored.metric in _OF_PROBABILITIES else None
        if ranking is None and rare is not None:
            # On the few rows of a rare class, average precision is too noisy to prove anything.
            ranking = self.metric_score(reading, AUC)
        return replace(found, headline=scored, ranking=ranking, rare_class=rare)

    @property
    def reads_probabilities(self) -> bool:
        tables = self._stepper.answer_tables
        return tables is not None and tables.form != "choices"

    def require_answers_for(self, metric: Metric) -> None:
        """Refuse a metric that needs more than leaves the engine."""
        tables = self._stepper.answer_tables
        if tables is None:
            raise DataError(f"The metric {metric.name} needs a prediction for each target value.")
        if tables.form == "choices" and metric in _OF_PROBABILITIES:
            raise DataError(
                f"The metric {metric.name} needs every class's probability, and a batch has too "
                "many. Lower the batch size, or choose another metric."
            )

    def rare_class(self, rows: Array, answers: Answers) -> RareClass | None:
        """How the rarer of two classes fares on these rows, if it is rare."""
        if answers.soft is None or answers.class_count != 2 or self._rare_index is None:
            return None
        is_rare, is_flagged = (a == self._rare_index for a in (answers.actual, answers.predicted))
        if not is_rare.any():
            return None
        found, flagged = int((is_rare & is_flagged).sum()), int(is_flagged.sum())
        label = self._class_name(rows, answers, self._rare_index)
        return RareClass(label, found / int(is_rare.sum()), found / flagged if flagged else None)

    @cached_property
    def _rare_index(self) -> int | None:
        actual = self.training_answers
        if actual is None or not has_rare_class(actual):
            return None
        return int(np.bincount(actual.ravel()).argmin())

    def score(self, rows: Array) -> Assessment:
        return self._assessed(rows, self.read(rows))

    @np.errstate(all="ignore")
    def _assessed(self, rows: Array, reading: Reading) -> Assessment:
        reference = self._told(reading)
        if reference is None or reading.predictions is None or reading.targets is None:
            return self._by_loss(rows, reading)
        answers = reference.coding.answers(reading.predictions, reading.targets)
        if self._token_losses is not None and reference.coding.kind == "labels":
            return self._of_tokens(self._token_losses, reading, answers)
        score = self._of_classes if reference.coding.has_classes else self._of_numbers
        return score(reference, reading, answers)

    @np.errstate(all="ignore")
    def answers(self, reading: Reading, metric: Metric, is_brief: bool = False) -> Answers | None:
        """The answers as this metric takes them. None if not finite, or of another task.

        With `is_brief`, they may lack what the metric does not read.
        """
        reference = self._reference_for(reading, metric)
        if reference is None or reading.predictions is None or reading.targets is None:
            return None
        if not (np.isfinite(reading.predictions).all() and np.isfinite(reading.targets).all()):
            return None
        is_brief &= metric is BALANCED_ACCURACY and self._document.threshold is None
        answers = reference.coding.answers(reading.predictions, reading.targets, is_brief)
        if not reference.coding.has_classes:
            return self._in_units(reference, answers)
        predicted, positive = answers.predicted, self._document.positive_class
        if positive is not None and answers.soft is not None:
            predicted = self._document.classify(answers.soft)
        positive = self._positive if positive is None else positive
        return Answers(answers.actual, predicted, answers.soft, positive)

    @np.errstate(all="ignore")
    def metric_score(self, reading: Reading, metric: Metric) -> MetricScore | None:
        answers, reference = self.answers(reading, metric), self._reference_for(reading, metric)
        if answers is None or reference is None:
            return None
        if not math.isfinite((estimate := metric.formula(answers)).value):
            return None
        shape = answers.actual.shape
        if reference.coding.has_classes:
            counts = np.bincount(reference.actual.ravel(), minlength=answers.class_count)
            soft = np.broadcast_to(counts / counts.sum(), (*shape, len(counts)))
            task = CLASSIFICATION if self._token_losses is None else LANGUAGE
            guesses = {task.baseline_name: reference.guess}
        else:
            soft, guesses = None, self._guesses(reference, reading)
        usual = {
            name: metric.compute(replace(answers, predicted=np.broadcast_to(g, shape), soft=soft))
            for name, g in guesses.items()
        }
        best = min(usual, key=lambda name: metric.rank(usual[name]))
        return MetricScore(metric, estimate, usual[best], best, answers)

    def _told(self, reading: Reading) -> _Reference | None:
        if not self._is_told:
            self._reference, self._is_told = self._tell_task(reading), True
        return self._reference

    def _reference_for(self, reading: Reading, metric: Metric) -> _Reference | None:
        """Yes and no can be scored as the numbers 1 and 0, but numbers cannot as classes."""
        reference = self._told(reading)
        if reference is None or reference.coding.has_classes == metric.scores_classes:
            return reference
        if metric.scores_classes or reference.coding.kind == "labels":
            return None
        self._as_numbers = self._as_numbers or self._tell_task(reading, as_numbers=True)
        return self._as_numbers

    @cached_property
    def _positive(self) -> int:
        if len(self._labels) != 2 or self._dataset is None or self._dataset.target is None:
            return 1
        counts = np.bincount((self._dataset.target > 0.5).ravel(), minlength=2)
        return positive_class(self._labels, counts)

    @property
    def coding(self) -> TargetCoding | None:
        """Known after the first assessment, unless its metric is the loss."""
        return None if self._reference is None else self._reference.coding

    @property
    def training_answers(self) -> Array | None:
        """The right answers of the training rows, or of a sample. Known as `coding` is."""
        return None if self._reference is None else self._reference.actual

    def class_name(self, assessment: Assessment, index: int) -> str:
        """A class that is among an assessment's right answers, as the data has it."""
        assert assessment.answers is not None
        return self._class_name(assessment.rows, assessment.answers, index)

    def _class_name(self, rows: Array, answers: Answers, index: int) -> str:
        coding, value = self.coding, float(index)
        assert coding is not None
        if self._source is not None and self._arrays[self._source][0].size == 1:
            row = rows[(answers.actual == index).any(1).argmax()]
            value = float(self._arrays[self._source][row].item())
        elif coding.levels:
            value = coding.levels[index]
        labels = self._labels
        return labels[int(value)] if 0 <= value < len(labels) else f"{value:g}"

    @cached_property
    def _source(self) -> int | None:
        """The Input that the target is made from."""
        compared = self._stepper.comparison
        made_of = self._document.graph.ancestors([compared.target] if compared else [])
        sources = made_of.intersection(self._arrays)
        return sources.pop() if len(sources) == 1 else None

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        dataset = self._dataset
        if dataset is None or not self._is_data_target:
            return ()
        return dataset.names.classes

    @cached_property
    def _is_data_target(self) -> bool:
        """Whether the target is made from the data set's, and not from its features."""
        if self._dataset is None or self._dataset.target is None or self._source is None:
            return False
        return self._dataset.selections(self._document.graph)[self._source].array == TARGET

    def _rows_of(self, part: Part) -> Array:
        return self._batches.training_rows if part == "training" else self._batches.validation_rows

    def sample(self, part: Part, most_rows: int | None) -> Array:
        rows = self._rows_of(part)
        most = len(rows) if most_rows is None else most_rows
        return spread(rows, int(min(most, self.most_rows)) if len(rows) else 0)

    @property
    def most_rows(self) -> float:
        """How many rows' answers may be read at once."""
        if (tables := self._stepper.answer_tables) is None:
            return math.inf
        steps = max(_MOST_ELEMENTS * tables.steps // tables.predictions.type.size, 1)
        return steps * self._batches.batch_size

    def read(self, rows: Array) -> Reading:
        """Evaluate the rows in batches of the size that is planned, of which the last is padded."""
        stepper, size = self._stepper, self._batches.batch_size
        steps = math.ceil(len(rows) / size)
        padded = (rows if steps * size == len(rows) else np.resize(rows, steps * size)).reshape(
            steps, size
        )
        tables = stepper.answer_tables
        most = stepper.capacity if tables is None else tables.steps
        parts = [
            stepper.answers(BatchIndices(padded[start : start + most]))
            for start in range(0, steps, most)
        ]
        losses, scores, *stored = (_joined(list(arrays)) for arrays in zip(*parts, strict=True))
        loss = float(losses[:-1].sum() * size + losses[-1] * (len(rows) - (steps - 1) * size))
        reading = Reading(rows, Logs(losses, scores), loss / len(rows))
        if tables is None:
            return reading
        predictions, targets = (_widened(array) for array in stored)
        if not self._arrays:  # the stored values are one batch
            size = len(rows := np.arange(len(np.atleast_1d(targets[0]))))
        if targets[0].size % size:
            return reading
        shape = targets.shape[2:] if targets.shape[1:2] == (size,) else (-1,)
        targets = targets.reshape(steps * size, *shape)[: len(rows)]
        predictions = predictions.reshape(steps * size, -1)[: len(rows)]
        return reading._replace(rows=rows, predictions=predictions, targets=targets)

    def _tell_task(self, reading: Reading, as_numbers: bool = False) -> _Reference | None:
        tables = self._stepper.answer_tables
        if tables is None or reading.targets is None:
            return None
        targets, data = (
            reading.targets,
            None if self._source is None else self._arrays[self._source],
        )
        if data is not None and data[0].size != targets[0].size:
            data = None
        is_data = data is not None and np.array_equal(
            data[reading.rows].reshape(targets.shape), targets
        )
        if data is not None and is_data:
            rows = spread(
                self._batches.training_rows, max(_MOST_ELEMENTS // 16 // data[0].size, 64)
            )
            targets = _widened(data[rows]).reshape(len(rows), *targets.shape[1:])
        elif self._arrays:
            reading = self.read(self.sample("training", _REFERENCE_ROWS))
            assert reading.targets is not None
            targets, rows = reading.targets, reading.rows
        if not np.isfinite(targets).all():
            return None
        given = self._dataset.target if self._dataset and self._is_data_target else None
        are_classes = given is not None and given.dtype.kind == "i"
        coding = coding_of(targets, tables.form, are_classes)
        coding = TargetCoding("numbers", tables.form) if as_numbers else coding
        actual = coding.actual(targets)
        is_labelled = tables.form not in ("scores", "choices") or (
            actual.min() >= 0 and (actual == targets.reshape(actual.shape)).all()
        )
        if not is_labelled or (actual == actual[0]).all():  # a guess would be perfect
            return None
        if coding.has_classes:
            return _Reference(coding, actual, _commonest(actual))
        guess = actual.mean(0, np.float64, keepdims=True)
        if data is None or is_data:
            return _Reference(coding, actual, guess)
        return _Reference(coding, actual, guess, *_affine(actual, data[rows].reshape(actual.shape)))

    def _of_classes(self, reference: _Reference, reading: Reading, answers: Answers) -> Assessment:
        balanced = accuracy_skill(answers, reference.guess, class_weights(answers.actual))
        is_one = gives_one_answer(answers)
        return Assessment(
            reading.rows,
            ACCURACY.name,
            ACCURACY.compute(answers),
            float(np.mean(answers.actual == reference.guess)),
            CLASSIFICATION.baseline_name,
            *_capped(balanced, is_one),
            _capped(accuracy_skill(answers, reference.guess), is_one),
            reading.loss,
            is_one,
            answers,
        )

    @cached_property
    def _token_losses(self) -> Array | None:
        """For running text, each token's loss under a model that knows only how common it is."""
        if self._dataset is None or not self._dataset.tokens or not self._is_data_target:
            return None
        return np.asarray(-np.log(token_shares(self._dataset.tokens[0], len(self._labels))))

    def _of_tokens(self, usual_losses: Array, reading: Reading, answers: Answers) -> Assessment:
        """Accuracy would say little: most tokens are rare, and rightly never the likeliest."""
        usual = float(usual_losses.take(answers.actual, mode="clip").mean())
        losses = reading.logs.losses
        loss, noise = reading.loss, losses.std() / math.sqrt(len(losses))
        if answers.soft is not None:  # the graph's own loss may have further terms
            loss, influence = LOG_LOSS.formula(answers)[:2]
            noise = math.inf if influence is None else math.sqrt(influence @ influence)
        skill = Skill(1 - loss / usual, noise / usual) if math.isfinite(loss) else Skill(-1.0, 0.0)
        return Assessment(
            reading.rows,
            PERPLEXITY.name,
            float(np.exp(loss)) if math.isfinite(loss) else math.inf,
            math.exp(usual),
            LANGUAGE.baseline_name,
            *skill,
            skill,
            reading.loss,
            answers=answers,
        )

    def _unit_of(self, reference: _Reference) -> Array | float:
        return self._unit if np.size(self._unit) == reference.actual.shape[1] else 1.0

    def _converted(self, reference: _Reference, numbers: Array) -> Array:
        unit = self._unit_of(reference)
        return np.asarray(numbers * (reference.scale * unit) + reference.shift * unit)

    def _in_units(self, reference: _Reference, answers: Answers) -> Answers:
        return Answers(
            self._converted(reference, answers.actual),
            self._converted(reference, answers.predicted),
            is_reconstruction=self._dataset is not None and self._dataset.target is None,
        )

    def _guesses(self, reference: _Reference, reading: Reading) -> dict[str, Array]:
        """The numbers that need no model, by what they answer."""
        places, unit = reference.actual.shape[1], self._unit_of(reference)
        return {REGRESSION.baseline_name: self._converted(reference, reference.guess)} | {
            name: forecast[reading.rows].reshape(-1, places) * unit
            for name, forecast in self._forecasts.items()
            if forecast[0].size == places
        }

    def _of_numbers(self, reference: _Reference, reading: Reading, answers: Answers) -> Assessment:
        answers, guesses = self._in_units(reference, answers), self._guesses(reference, reading)
        errors = squared_errors(answers.actual, answers.predicted)
        usual = {name: squared_errors(answers.actual, guess) for name, guess in guesses.items()}
        best, is_one = min(usual, key=lambda name: usual[name].sum()), gives_one_answer(answers)
        skill = plain = _capped(rmse_skill(errors, usual[REGRESSION.baseline_name]), is_one)
        if best != REGRESSION.baseline_name:
            skill = _capped(rmse_skill(errors, usual[best]), is_one)
        compared = self._stepper.comparison
        is_squared = compared and self._document.graph.nodes[compared.loss].type == REGRESSION.loss
        if not is_squared and not is_one and plain.value < _TELLING_SKILL:
            other = self._unusual_skill(reading, answers, errors)
            plain = other if other.value >= _TELLING_SKILL else plain
        score, baseline = (math.sqrt(squares.mean()) for squares in (errors, usual[best]))
        return Assessment(
            reading.rows,
            RMSE.name,
            score if math.isfinite(score) else math.inf,
            baseline,
            best,
            *skill,
            plain,
            reading.loss,
            is_one,
            answers,
            best != REGRESSION.baseline_name,
        )

    def _unusual_skill(self, reading: Reading, answers: Answers, errors: Array) -> Skill:
        """The skill of a model whose loss aims at something other than the mean."""
        middle = np.median(answers.actual, axis=0)
        skill = median_skill(errors, squared_errors(answers.actual, middle))
        compared = self._stepper.comparison
        if compared is None or not compared.is_inferred or skill.value >= _TELLING_SKILL:
            return skill
        # A hand-built loss may ask for a quantile or a log rate, which only moves with the target.
        together = np.corrcoef(answers.actual.ravel(), answers.predicted.ravel())[0, 1]
        usual = self._untrained_loss(reading.rows) if self._arrays else reading.loss
        if together > 0 and usual - reading.loss > _TELLING_SKILL * abs(usual):
            return max(skill, Skill(float(together**2), 1 / math.sqrt(len(errors))))
        return skill

    def _untrained_loss(self, rows: Array) -> float:
        if (key := rows.tobytes()) not in self._untrained:
            with self._stepper.holding(self._stepper.untrained_values(self._document)):
                self._untrained[key] = self.read(rows).loss
        return self._untrained[key]

    def _by_loss(self, rows: Array, reading: Reading) -> Assessment:
        usual = self._untrained_loss(rows)
        loss = reading.loss if math.isfinite(reading.loss) else math.inf
        size = abs(usual) or 1.0
        skill = Skill(float(math.isfinite(loss)), 0.0)
        if math.isfinite(usual) and loss:
            losses = reading.logs.losses
            noise = losses.std() / math.sqrt(len(losses)) if loss < math.inf else 0
            skill = Skill((usual - loss) / size, float(noise) / size)
        return Assessment(rows, "loss", loss, usual, "", *skill, skill, reading.loss)

    @cached_property
    def _unit(self) -> Array | float:
        """The size of 1 in the target's own units, for each place of a row."""
        if self._dataset is None or self._source is None:
            return 1.0
        units = self._dataset.units(self._document.graph).get(self._source)
        return 1.0 if units is None else units.ravel()

    @cached_property
    def _forecasts(self) -> dict[str, Array]:
        if self._dataset is None or self._source is None or not self._is_data_target:
            return {}
        part = self._dataset.selections(self._document.graph)[self._source]
        return {name: part.of({TARGET: a}) for name, a in self._dataset.naive_forecasts.items()}


def spread(rows: Array, most: int) -> Array:
    """A fixed sample, in order. Steps of the golden ratio fall in with no period of the data."""
    if len(rows) <= most:
        return np.sort(rows)
    shares = (np.arange(most) + np.arange(most) * 0.6180339887 % 1) / most
    edges = np.arange(most + 1) * len(rows) // most
    return np.sort(rows[np.clip((shares * len(rows)).astype(np.int64), edges[:-1], edges[1:] - 1)])


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _widened(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype.itemsize < 4 else array


def _capped(skill: Skill, is_one_answer: bool) -> Skill:
    return skill._replace(value=min(skill.value, 0.0)) if is_one_answer else skill


def _commonest(actual: Array) -> Array:
    """The commonest class of each place, or of all if a table of the two would be too large."""
    places, classes = actual.shape[1], int(actual.max()) + 1
    if places * classes > _MOST_ELEMENTS:
        return np.full((1, 1), np.bincount(actual.ravel()).argmax())
    cells = actual + classes * np.arange(places)
    counts = np.bincount(cells.ravel(), minlength=places * classes)
    return np.asarray(counts.reshape(1, places, classes).argmax(-1))


def _affine(scaled: Array, data: Array) -> tuple[Array | float, Array | float]:
    """The scale and shift of each place that undo what the graph did to the target, if any do."""
    scaled, data = scaled.astype(np.float64), data.astype(np.float64)
    centred = scaled - scaled.mean(0)
    squares = (centred * centred).sum(0)
    scale = np.where(squares > 0, (centred * data).sum(0) / squares, 1)
    shift = data.mean(0) - scale * scaled.mean(0)
    is_exact = np.abs(scaled * scale + shift - data).max() <= _AFFINE_TOLERANCE * np.ptp(data)
    return (scale, shift) if is_exact else (1.0, 0.0)
