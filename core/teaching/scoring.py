"""A model's scores and verdict, computed afresh from its weights."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, FileError, GraphError
from gradloom.core.document.document import Document
from gradloom.core.document.goals import LOSS
from gradloom.core.document.leaves import input_values
from gradloom.core.document.sources import Origin
from gradloom.core.evaluation.evaluation import answer_rows, evaluate
from gradloom.core.evaluation.labelled import evaluate_file
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.results import Part
from gradloom.core.evaluation.units import positive_of
from gradloom.core.formats.lessons import input_checksums
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.tasks import (
    ACCURACY,
    CLASSIFICATION,
    METRICS,
    PERPLEXITY,
    RMSE,
    Answers,
    metrics_of,
)
from gradloom.core.teaching.fair_data import FairData, held_out_part
from gradloom.core.teaching.results import UnusableRowsError
from gradloom.core.training.diagnosis.judge import Judgement
from gradloom.core.training.inference.frozen_graph import Inference
from gradloom.core.training.trainer import Trainer

_ROWS_A_BATCH = 256


class HeldOutScores:
    """A model's scores, worked out afresh from its weights.

    Where there is no score, a member raises a GradloomError that says why.
    """

    def __init__(self, document: Document, data: FairData, secret: Origin | None = None) -> None:
        """`secret` is a labelled file that takes the place of the held-out rows."""
        self._document, self._data, self._secret = document, data, secret
        self._scores: dict[Part, dict[str, float]] = {}

    @property
    def usual_metric(self) -> str:
        if not self._data.exists:
            return LOSS
        given = self._data.given
        fixed = self._document.lesson and self._document.lesson.data
        has_classes = given.summary.classes is not None and not (fixed and fixed.reconstructs)
        return (PERPLEXITY if given.tokens else ACCURACY if has_classes else RMSE).name

    def of(self, metric: str, is_held_out: bool) -> float:
        self._require_weights()
        if not self._data.exists:
            if metric != LOSS:
                raise DataError(f"There is no data to measure the {METRICS[metric].label} on.")
            self._require_same_inputs()
            return self._loss(input_values(self._document))
        dataset = self._data.scored
        part = held_out_part(dataset) if is_held_out else "training"
        is_secret = is_held_out and self._secret is not None and metric != LOSS
        if not len(rows := getattr(dataset.split, part)) and not is_secret:
            raise DataError("No rows are held out, so there is no score on them.")
        if metric == LOSS:
            arrays = dataset.arrays(self._document.graph)
            batches = np.array_split(rows, math.ceil(len(rows) / _ROWS_A_BATCH))
            losses = [self._loss({n: a[batch] for n, a in arrays.items()}) for batch in batches]
            return float(np.average(losses, weights=list(map(len, batches))))
        self._data.require_same_task(METRICS[metric].scores_classes)
        if part not in self._scores:
            if is_secret and len(rows):
                self._on(part)  # so that a fault of the model is not blamed on the file
            self._scores[part] = self._on_secret() if is_secret else self._on(part)
        if math.isnan(score := self._scores[part].get(metric, math.nan)):
            raise DataError(f"The model's answers have no {METRICS[metric].label} on this data.")
        return score

    @cached_property
    def judgement(self) -> Judgement:
        """That of a run of no epochs, which judges the weights as they stand."""
        self._require_weights()
        document = self._document
        data = self._data.scored if self._data.exists else None
        return Trainer(document, data or {}, replace(document.training, epochs=0)).judge(False)

    def _require_same_inputs(self) -> None:
        document = self._document
        assert document.lesson is not None
        used = {document.graph.nodes[node_id].name for node_id in self._losses.needed}
        checksums = input_checksums(document)
        for name, checksum in document.lesson.inputs.items():
            if name not in used or checksums.get(name) != checksum:
                raise DataError(
                    f"The loss must depend on '{name}', with the value that it came with."
                )

    def _require_weights(self) -> None:
        document = self._document
        nodes = (node for scope in document.graph.scopes() for node in scope.nodes.values())
        learning = {node.id for node in nodes if node.is_trainable}
        if learning and learning.isdisjoint(key.node_id for key in document.values):
            raise GraphError("The model has not been trained yet.")
        self._predictor.require_trained()

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._document)

    def _on(self, part: Part) -> dict[str, float]:
        document, dataset = self._document, self._data.scored
        if dataset.tokens:
            scores = evaluate(document, dataset, part).scores
            return {name: score.value for name, score in scores.items()}
        rows, positive = getattr(dataset.split, part), positive_of(dataset)
        scored = answer_rows(document, dataset, rows, with_linear=False, positive=positive)
        task, answers = scored.answer_set.task, scored.answer_set.model
        found = {metric.name: metric.compute(answers) for metric in metrics_of(task)}
        if task.has_target and not task.predicts_classes and dataset.summary.classes:
            # Fitting the classes' numbers by squared error is a sound way to tell them apart.
            nearest = np.clip(np.rint(answers.predicted), 0, dataset.summary.classes - 1)
            soft = np.asarray(nearest[..., None] == np.arange(dataset.summary.classes), float)
            named = Answers(answers.actual.astype(int), nearest.astype(int), soft, positive)
            found |= {metric.name: metric.compute(named) for metric in metrics_of(CLASSIFICATION)}
        return found

    def _on_secret(self) -> dict[str, float]:
        assert self._secret is not None
        document = self._document.without_history()
        document.progress = replace(document.progress, step=1)  # the weights count, and not this
        try:
            scores = evaluate_file(document, self._secret).evaluation.scores
        except (DataError, FileError) as error:
            raise UnusableRowsError(str(error)) from None
        return {name: score.value for name, score in scores.items()}

    def _loss(self, arrays: dict[int, Array]) -> float:
        inference = self._losses
        feeds = {n: array for n, array in arrays.items() if n in inference.needed}
        feeds = fit_rows(self._document.graph, feeds) if self._data.exists else feeds
        return float(sum(np.sum(loss) for loss in inference.run(feeds)))

    @cached_property
    def _losses(self) -> Inference:
        if not (losses := self._document.graph.losses()):
            raise GraphError("The graph has no loss.")
        document = self._document.without_history()
        if len(losses) == 1:  # whose weight balances nothing, and could only flatter it
            document.set_settings(losses[0].id, {"weight": 1.0})
        return Inference(document, [((loss.id,), "") for loss in losses], document.training.device)
