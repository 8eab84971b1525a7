"""The questions behind the Results and Data panels. They run in the engine worker."""

from typing import Literal

import numpy as np

from gradloom.app.workers.live_model import LiveModel
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import FEATURES
from gradloom.core.data.summary import input_feeds
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.plane import PlaneColumns
from gradloom.core.evaluation.results import Evaluation, Part

Aim = Literal["recall", "precision", "f1"]

_MAP_SIDE = 96


def evaluation(model: LiveModel, part: Part | None, most_rows: int | None) -> Evaluation:
    """Score a part: by default the validation rows, or without any the training rows."""
    from gradloom.core.evaluation.evaluation import evaluate

    dataset = _dataset(model)
    part = part or ("validation" if len(dataset.split.validation) else "training")
    return evaluate(model.document, dataset, part, most_rows)


def threshold_for(model: LiveModel, part: Part, aim: Aim, share: float) -> float:
    """The threshold that gives a recall, a precision or the best F1 on all the rows of a part."""
    from gradloom.core.evaluation.evaluation import evaluate
    from gradloom.core.evaluation.threshold_choice import ThresholdGoal

    curves = evaluate(model.document, _dataset(model), part, with_linear=False).curves
    if len(curves) != 1:
        raise DataError(f"A threshold needs {part} rows of two classes.")
    return (
        (ThresholdGoal() if aim == "f1" else ThresholdGoal(**{aim: share}))
        .point_on(curves[0])
        .threshold
    )


def point_of_example(model: LiveModel, example: Example) -> tuple[float, float] | None:
    """Where an example lies on the decision map, if the data has one."""
    columns = model.kept(_plane_columns)
    return None if columns is None else columns.point_of(example)


def example_at_point(
    model: LiveModel, example: Example, point: tuple[float, float]
) -> Example | None:
    """The example, moved to a point of the decision map."""
    columns = model.kept(_plane_columns)
    return None if columns is None else columns.moved(example, point)


def decision_map(model: LiveModel, reach: float) -> tuple[Array, Array]:
    """The class and the confidence in each cell of a square about the origin, by y and then x."""
    from gradloom.core.evaluation.predictor import Predictor

    document, shape = model.document, (_MAP_SIDE, _MAP_SIDE)
    axis = reach * (2 * np.arange(_MAP_SIDE, dtype=np.float32) + 1 - _MAP_SIDE) / _MAP_SIDE
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    feeds = {node: grid for node, feed in input_feeds(document.graph).items() if feed == FEATURES}
    predictor = Predictor(document)
    outputs = np.nan_to_num(predictor.outputs(feeds, is_silent=True))
    has_one_each = outputs[0].size == 1
    if predictor.is_classifier and outputs.ndim <= 2:
        chances = predictor.probabilities(outputs, has_one_each=has_one_each)
        chances = np.nan_to_num(chances).reshape(*shape, -1)
        return document.classify(chances), chances.max(-1)
    if not has_one_each:
        raise DataError("The model gives no class for a point.")
    numbers = outputs.reshape(shape).clip(0, (_dataset(model).summary.classes or 1) - 1)
    return numbers.round().astype(int), 1 - np.abs(numbers - numbers.round())


def _plane_columns(model: LiveModel) -> PlaneColumns | None:
    return PlaneColumns.of(_dataset(model), model.document.graph)


def _dataset(model: LiveModel) -> Dataset:
    if model.dataset is None:
        raise DataError("The graph has no data.")
    return model.dataset
