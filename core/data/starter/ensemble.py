"""The starter for a table: learned curves of its numbers, and a few networks that are averaged.

Its figures were chosen on the tuning tables of benchmarks/table_starter.py.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from gradloom.core.base.optimizers import AdamW
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.data.starter.chain import Chain
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.state import TrainingSettings
from gradloom.core.graph.model import GraphModel
from gradloom.core.tasks import TASKS

_FEWEST_ROWS = 300
"""Of training. With fewer, the curves learn noise, and a plain small network does as well."""
_MEMBERS, _UNITS = 5, 64
_MOST_CURVED = 64
_NUMBERS_IN_A_DATE = 5
"""Its trend, and a sine and a cosine each for the time of day and the season."""
_MOST_STEPS, _USUAL_EPOCHS, _FEWEST_EPOCHS = 6000, 20, 3
_USUAL_FEATURES = 128
"""With more, each step costs more, and a run gets fewer."""
_FEWEST_STEPS_AN_EPOCH = 15
"""A shorter epoch counts as this many, so that a small table gets a short run."""


class _Recipe(NamedTuple):
    steps: int
    weight_decay: float
    patience: float
    """As a share of the epochs. It is long, since the last of a schedule are often the best."""


# Labels are soon learned by heart, whereas numbers gain from a long run.
_FOR_CLASSES, _FOR_NUMBERS = _Recipe(700, 0.4, 1.0), _Recipe(3000, 0.2, 0.5)


def suits_ensemble(summary: DataSummary) -> bool:
    is_flat = len(summary.feature_shape) == 1 and len(summary.target_shape) <= 1
    return is_flat and TASKS[summary.task].has_target and summary.split_sizes[0] >= _FEWEST_ROWS


def add_ensemble(chain: Chain, summary: DataSummary, beside: int | None = None) -> None:
    """`beside` is a node with further features, which need no curves."""
    if numbers := _count_numbers(summary):
        chain.add("PiecewiseLinear", "curves", features=min(numbers, _MOST_CURVED))
    if beside is not None:
        chain.join("joined", beside)
    chain.add("EnsembleDense", "hidden1", units=_UNITS, members=_MEMBERS)
    chain.add("ReLU", "hidden1_relu")
    chain.add("EnsembleDense", "hidden2", units=_UNITS)
    chain.add("ReLU", "hidden2_relu")
    is_class = TASKS[summary.task].predicts_classes
    outputs = summary.classes if is_class else math.prod(summary.target_shape)
    chain.add("EnsembleDense", "members", units=outputs)
    chain.add("Mean", "scores" if is_class else "estimate", axes=(1,))


def add_disagreement(graph: GraphModel, mean: int, summary: DataSummary) -> None:
    """The second loss, with which the members that the node `mean` joins learn each on its own."""
    answers = "scores" if TASKS[summary.task].predicts_classes else "numbers"
    node = graph.add_node("Disagreement", "disagreement", {"of": answers})
    graph.connect(graph.parents(mean)[0], node.id, 0)


def ensemble_settings(summary: DataSummary, plain: TrainingSettings) -> TrainingSettings:
    """A high rate that falls to 0, with strong weight decay. `plain` is a plain network's."""
    rows = summary.split_sizes[0]
    batch_size = 64 if rows < 512 else 128 if rows < 10_000 else 256 if rows < 100_000 else 512
    steps_per_epoch = max(math.ceil(rows / batch_size), _FEWEST_STEPS_AN_EPOCH)
    recipe = _FOR_CLASSES if TASKS[summary.task].predicts_classes else _FOR_NUMBERS
    wanted = recipe.steps * _USUAL_FEATURES // max(summary.feature_shape[0], _USUAL_FEATURES)
    steps = min(max(wanted, _USUAL_EPOCHS * steps_per_epoch), _MOST_STEPS)
    epochs = max(steps // steps_per_epoch, _FEWEST_EPOCHS)
    return replace(
        plain,
        optimizer=AdamW(1e-2, beta2=0.95, weight_decay=recipe.weight_decay),
        batch_size=batch_size,
        epochs=epochs,
        schedule=CosineDecay(epochs),
        patience=plain.patience and math.ceil(epochs * recipe.patience),
    )


def _count_numbers(summary: DataSummary) -> int:
    """How many of the features are quantities, and not a category's 0 or 1."""
    if not (encoders := feed_encoders(summary.preprocessing, FEATURES)):
        return summary.feature_shape[0]
    dates = sum(encoder.kind == "date" for encoder in encoders)
    numbers = sum(encoder.width for encoder in encoders if encoder.kind in ("number", "array"))
    return numbers + dates * _NUMBERS_IN_A_DATE
