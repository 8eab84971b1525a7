"""Finds labels that a model contradicts, by cross-validation, so that none has been memorised.

It follows confident learning (Northcutt, Jiang and Chuang, 2021): a row is suspect if another class
gets more than that class's own rows do on average.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.formatting import amount_text, counted
from gradloom.core.cures.probes import feature_table
from gradloom.core.cures.report import SuspectRow
from gradloom.core.cures.search import Plan
from gradloom.core.cures.trials import ENDLESS
from gradloom.core.cures.variants import Variant
from gradloom.core.data import Dataset
from gradloom.core.data.splits.sampling import Split
from gradloom.core.evaluation.units import in_own_units
from gradloom.core.training.diagnosis.assessment import Assessment
from gradloom.core.training.trainer import Trainer

_MOST_FOLDS, _FEWEST_ROWS = 5, 50
_SCORING_EPOCHS, _FEWEST_EPOCHS = 1.0, 2.0
"""Scoring all rows at each look takes about as long as an epoch."""
_LOOKS = (0.25, 0.5, 0.75, 1.0)
"""The shares of the training at which predictions are averaged: early ones ignore bad labels."""
_LEAST_ODDS, _LEAST_RECALL = 1.5, 0.25
_NEIGHBOURS, _MOST_NEIGHBOURED, _CLEAR_LEAD = 9, 2000, 0.05
_COMMON_ANSWER, _MIXED = 0.1, 0.42
_RULING_SHARE = 0.5
_FAR_OUT = 8.0
"""How many usual errors a number has to be off."""
# Wrong labels are as common where the model is sure as elsewhere. Overlapping classes are not.
_FEWEST_SLIPS, _LEAST_SLIP_SHARE, _MOST_SLIP_SHARE, _EVENNESS = 5, 0.03, 0.35, 0.6


class LabelCheck:
    """Predicts each row with a copy that has not trained on it."""

    def __init__(self, plan: Plan) -> None:
        self.suspects: tuple[SuspectRow, ...] = ()
        self.doubt = ""
        """Why labels seem wrong; empty if the model's own mistakes explain the suspects."""
        self._plan, self._variant = plan, _unweighted(plan.trial.variant)

    def run(self, deadline: float) -> Iterator[None]:
        trial, settings = self._plan.trial, self._variant.document.training
        whole = self._variant.trainer()
        rows = np.sort(np.concatenate([whole.split.training, whole.split.validation]))
        first = whole.assess("training", settings.batch_size)
        if len(rows) < _FEWEST_ROWS or first is None or first.answers is None:
            return
        if first.answers.actual.shape[1] > 1:
            return
        # More training than the best score took would only fit the bad labels.
        stops = [n for n in trial.scores if 0 < n <= self._plan.epochs]
        epochs = min(stops, key=lambda n: trial.scores[n].loss, default=trial.reached)
        affordable = 0.7 * (deadline - time.monotonic()) * trial.reached / trial.seconds
        folds = int(np.clip(affordable / epochs, 2, _MOST_FOLDS))
        if affordable < _FEWEST_EPOCHS:  # it would not even see the rows that it has to score
            return
        steps = min(epochs, (affordable - _SCORING_EPOCHS) / folds) * trial.steps_per_epoch
        order = np.random.default_rng(0).permutation(rows)
        found: list[tuple[Assessment, Array]] = []
        for fold in range(folds):
            held = np.sort(order[fold::folds])
            split = Split(np.setdiff1d(rows, held), held, rows[:0])
            try:
                yield from self._predict(split, steps, deadline, found)
            except GradloomError:
                continue
        if found:
            self._conclude(found, whole, first)

    def _predict(
        self, split: Split, steps: float, deadline: float, found: list[tuple[Assessment, Array]]
    ) -> Iterator[None]:
        """Add the held-out rows' mean predictions to `found`, unless time runs out."""
        if time.monotonic() > deadline:
            return
        trainer = self._variant.trainer(split, epochs=ENDLESS, patience=None, metric=None)
        looks: list[Array] = []
        for share in _LOOKS:
            while (left := round(share * steps) - trainer.progress.step) > 0:
                if time.monotonic() > deadline:
                    return
                trainer.advance(left)
                yield
            assessment = trainer.assess("validation")
            if assessment is None or (answers := assessment.answers) is None:
                return
            if answers.predicted.dtype.kind == "f":
                looks = [answers.predicted]
            elif answers.soft is not None:
                looks.append(answers.soft)
            else:
                return
        assert assessment is not None
        found.append((assessment, np.mean(looks, axis=0)[:, 0]))

    def _conclude(
        self, found: list[tuple[Assessment, Array]], whole: Trainer, first: Assessment
    ) -> None:
        if len({predicted.shape[1:] for _, predicted in found}) > 1:
            return
        rows = np.concatenate([assessment.rows for assessment, _ in found])
        actual = np.concatenate([a.answers.actual[:, 0] for a, _ in found if a.answers])
        predicted = np.concatenate([predicted for _, predicted in found])
        if predicted.ndim == 1:
            places, confidences = _outliers(actual, predicted)
            squares = (actual - predicted) ** 2
            is_doubtful = squares[places].sum() > _RULING_SHARE * squares.sum()
            opening = "A few targets lie far from what their features suggest, and rule the error."
            offset = self._target_offset(rows, actual)
            texts = [
                (amount_text(actual[n] + offset), amount_text(predicted[n] + offset))
                for n in places
            ]
        else:
            places, confidences = _contradicted(actual, predicted)
            share = min(_wrong_share(actual, predicted), 2 * len(places) / len(rows))
            voted = self._neighbours_answers(rows, actual)
            is_known = voted >= 0
            right = (predicted.argmax(axis=1) == actual)[is_known], (voted == actual)[is_known]
            if is_known.any() and right[1].mean() > right[0].mean() + _CLEAR_LEAD:
                # The model is what falls short, so a row also needs its neighbours against it.
                is_kept = voted[places] == predicted[places].argmax(axis=1)
                places, confidences, share = places[is_kept], confidences[is_kept], 0.0
            is_doubtful, opening = share > 0, f"About {share:.0%} of the labels seem to be wrong."
            answers = first.answers
            assert answers is not None
            every = replace(first, rows=rows, answers=replace(answers, actual=actual[:, None]))
            names = {int(n): whole.class_name(every, int(n)) for n in np.unique(actual)}
            texts = [(names[actual[n]], names[int(predicted[n].argmax())]) for n in places]
        self.suspects = tuple(
            SuspectRow(int(row), *self._identity(int(row)), *text, float(confidence))
            for row, text, confidence in zip(rows[places], texts, confidences, strict=True)
        )
        if is_doubtful and self.suspects:
            self.doubt = (
                f"{opening} A model that did not train on them confidently contradicts "
                f"{counted(len(places), 'row')}, such as {self.suspects[0].name}. Look at them, "
                "and correct them or leave them out."
            )

    def _neighbours_answers(self, rows: Array, labels: Array) -> Array:
        """The commonest label among each row's nearest others; -1 beyond a sample."""
        arrays, graph = self._variant.arrays, self._variant.document.graph
        predicting = graph.ancestors(graph.parents(loss.id)[0] for loss in graph.losses()[:1])
        features = predicting & arrays.keys()
        voted = np.full(len(rows), -1)
        if features and len(graph.parents(graph.losses()[0].id)) == 2:
            table = feature_table(self._variant, features, rows[:_MOST_NEIGHBOURED])
            distances = (table**2).sum(axis=1) - 2 * table @ table.T
            np.fill_diagonal(distances, np.inf)
            near = labels[np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]]
            voted[: len(table)] = [np.bincount(votes).argmax() for votes in near]
        return voted

    def _target_offset(self, rows: Array, actual: Array) -> float:
        """What brings answers to the file's numbers. They have its units, but may be centred."""
        data = self._variant.data
        if not isinstance(data, Dataset) or data.target is None:
            return 0.0
        own = in_own_units(data, data.target[rows[:1]].reshape(1, -1))
        return float(own[0, 0] - actual[0])

    def _identity(self, example: int) -> tuple[int, str]:
        data = self._variant.data
        if not isinstance(data, Dataset):
            return example, f"row {example}"
        row = example if data.row_names is None else int(data.row_names.rows[example])
        return row + 1, data.name_of(example)


def _unweighted(variant: Variant) -> Variant:
    """The variant without class weights, which make a model contradict common labels on purpose."""
    document = variant.document.copy()
    for loss in document.graph.losses():
        if loss.settings.get("class_weights") is not None:
            document.set_settings(loss.id, {"class_weights": None})
    return replace(variant, document=document)


def _contradicted(labels: Array, chances: Array) -> tuple[Array, Array]:
    """The places of the suspect rows, the most suspect first, and their other class's chance."""
    own, other = chances[np.arange(len(labels)), labels], chances.argmax(axis=1)
    classes = chances.shape[1]
    counts = np.bincount(labels, minlength=classes)
    usual = np.where(counts, np.bincount(labels, own, classes) / np.maximum(counts, 1), np.inf)
    best = chances.max(axis=1)
    # Where most of a class is missed, the model has failed to learn it.
    is_learned = np.bincount(labels, other == labels, classes) >= _LEAST_RECALL * counts
    is_suspect = (best >= usual[other]) & (best >= _LEAST_ODDS * own) & is_learned[labels]
    places = np.flatnonzero(is_suspect)
    places = places[np.argsort(own[places] - best[places], kind="stable")]
    return places, best[places]


def _wrong_share(labels: Array, chances: Array) -> float:
    """The share of mistakes among the surer half of each class, if it points to wrong labels."""
    predicted, sureness = chances.argmax(axis=1), chances.max(axis=1)
    is_sure, is_wrong = np.zeros(len(labels), bool), predicted != labels
    for answer in np.unique(predicted):
        is_given = predicted == answer
        is_sure |= is_given & (sureness >= np.median(sureness[is_given]))
        # An answer that is hardly right more often than wrong stands for classes that overlap.
        if is_given.mean() >= _COMMON_ANSWER and is_wrong[is_given].mean() > _MIXED:
            return 0.0
    share = float(is_wrong[is_sure].mean())
    is_even = share >= _EVENNESS * is_wrong.mean() and is_wrong[is_sure].sum() >= _FEWEST_SLIPS
    return share if is_even and _LEAST_SLIP_SHARE <= share <= _MOST_SLIP_SHARE else 0.0


def _outliers(actual: Array, predicted: Array) -> tuple[Array, Array]:
    """The places of the numbers that are far off, the farthest first, and how sure that is."""
    errors = np.abs(actual - predicted)
    usual = max(
        float(np.quantile(errors, 0.68)),
        0.1 * float(np.quantile(abs(actual - np.median(actual)), 0.68)),
    )
    places = np.flatnonzero(errors > _FAR_OUT * usual)
    places = places[np.argsort(-errors[places], kind="stable")]
    return places, 1 - usual / errors[places]
