"""The questions behind the Results panel. They run in the engine worker."""

from typing import Literal

from gradloom.app.workers.live_model import LiveModel
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.plane import PlaneColumns
from gradloom.core.evaluation.results import Evaluation, Part

Aim = Literal["recall", "precision", "f1"]


def evaluation(model: LiveModel, part: Part | None, most_rows: int | None) -> Evaluation:
    """Score a part: by default the validation rows, or without any the training rows."""
    from gradloom.core.evaluation.evaluation import evaluate

    dataset = _dataset(model)
    part = part or ("validation" if len(dataset.split.validation) else "training")
    return evaluate(model.document, dataset, part, most_rows)


def threshold_for(model: LiveModel, part: Part, aim: Aim, share: float) -> float:
    """The threshold that gives a recall, a precision or the best F1 on all the rows of a part."""
    from gradloom.core.evaluation.evaluation import evaluate
    from gradloom.core.evaluation.threshold_choice import Goal

    curves = evaluate(model.document, _dataset(model), part, with_linear=False).curves
    if len(curves) != 1:
        raise DataError(f"A threshold needs {part} rows of two classes.")
    return (Goal() if aim == "f1" else Goal(**{aim: share})).point_on(curves[0]).threshold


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


def _plane_columns(model: LiveModel) -> PlaneColumns | None:
    return PlaneColumns.of(_dataset(model), model.document.graph)


def _dataset(model: LiveModel) -> Dataset:
    if model.dataset is None:
        raise DataError("The graph has no data.")
    return model.dataset
