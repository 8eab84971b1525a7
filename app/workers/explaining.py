"""Questions for the engine worker on why the model answers as it does."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradloom.app.workers.example_rows import as_shown, examples_of
from gradloom.app.workers.live_model import LiveModel
from gradloom.core.base.errors import DataError
from gradloom.core.data import Dataset, DataSummary
from gradloom.core.data.encoding import as_encoders
from gradloom.core.document.sources import SHAPED_KINDS
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.results import Part
from gradloom.core.explanations.columns import pixel_places
from gradloom.core.explanations.records import Explanation, Focus, Importance

if TYPE_CHECKING:
    from gradloom.core.explanations.explainer import Explainer


@dataclass(frozen=True)
class Explained:
    """An explanation, and what it is of."""

    explanation: Explanation
    example_name: str
    is_trained: bool


def explain_example(model: LiveModel, example: Example, focus: Focus) -> Explained:
    dataset, explainer = _dataset(model), _explainer(model)
    example = as_shown(example, model)
    found = explainer.explain(
        explainer.feeds(example.arrays(dataset)), focus, example.texts(dataset)
    )
    index = min(example.index, len(dataset.features) - 1)
    name = "your own example" if example.own else dataset.name_of(index)
    return Explained(found, name, model.document.is_trained)


def column_importance(model: LiveModel, part: Part = "validation") -> Importance:
    from gradloom.core.explanations.importance import QUICK_WORK

    dataset, explainer = _dataset(model), _explainer(model)
    if explainer.columns.is_only_picture:
        raise DataError(
            "Pictures and recordings have no columns. The Why panel explains one at a time."
        )
    if not len(rows := getattr(dataset.split, part)):
        raise DataError(f"There are no {part} rows.")
    return explainer.importance_over(dataset, rows, QUICK_WORK)


def has_columns(summary: DataSummary) -> bool:
    """Whether the data has several columns to rank. Pixels are none."""
    shape, fitted = summary.feature_shape, summary.preprocessing
    if fitted is not None:
        first, *others = as_encoders(fitted.features)
        if others or fitted.window or first.kind not in SHAPED_KINDS:
            return bool(others)
    return len(shape) > 0 and shape[-1] > 1 and pixel_places(shape) is None


@dataclass
class _Kept:
    explainer: "Explainer"
    weights: int


def _start(model: LiveModel) -> _Kept:
    from gradloom.core.explanations.explainer import Explainer

    return _Kept(Explainer.of(model.document, _dataset(model)), model.weights)


def _explainer(model: LiveModel) -> "Explainer":
    kept = model.kept(_start)
    if kept.weights != model.weights:
        kept.explainer.network.follow(model.document)
        kept.weights = model.weights
    return kept.explainer


def _dataset(model: LiveModel) -> Dataset:
    if (dataset := examples_of(model)) is None:
        if model.document.data_source is not None:
            raise DataError("The data has not been loaded.")
        raise DataError("Choose data, to see what the model's answers rest on.")
    return dataset
