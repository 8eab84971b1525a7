"""A first model for a user's data: small enough to train in seconds, and sized to its rows."""

import math
from collections.abc import Sequence
from typing import Any

from gradloom.core.base.optimizers import Adam
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.sources import DataSource
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import TASKS

_STEPS_WANTED = {"table": 6000, "series": 2500, "images": 1200}
_SMALLEST_POOLED_SIDE = 8
# Fewer validation rows would pick the best epoch by chance. A short series is still better off
# so, since the model soon learns its noise by heart.
_FEWEST_TELLING_ROWS = {"table": 10, "images": 10, "series": 3}
_FILTERS = (16, 32, 64, 64, 64, 64)


class _Chain:
    """A builder that adds each node after the last."""

    def __init__(self, document: Document, name: str, settings: dict[str, Any]) -> None:
        self._graph = document.graph
        self.first = self.last = self._graph.add_node("Input", name, settings).id

    def add(self, type_name: str, name: str, **settings: Any) -> None:
        node = self._graph.add_node(type_name, name, settings)
        self._graph.connect(self.last, node.id, 0)
        self.last = node.id

    def combine(self, type_name: str, name: str, other: int) -> None:
        self.add(type_name, name)
        self._graph.connect(other, self.last, 1)

    def scale(self, name: str, factors: Sequence[float]) -> None:
        """Multiply by one factor for each place along the last axis."""
        rounded = [float(f"{factor:.3g}") for factor in factors]
        if len(set(rounded)) == 1:
            self.add("ScalarMul", name, scalar=rounded[0])
        else:
            constant = self._graph.add_node("Constant", f"{name}_factors", {"value": rounded})
            self.combine("Mul", name, constant.id)

    def add_hidden(self, name: str, units: int) -> None:
        self.add("Dense", name, units=units)
        self.add("ReLU", f"{name}_relu")


def starter_document(
    source: DataSource, summary: DataSummary, base: TrainingSettings | None = None
) -> Document:
    """A starter model. `base` gives the seed and validation share that made the summary."""
    base, fitted = base or TrainingSettings(), summary.preprocessing
    document, task = Document(base.seed), TASKS[summary.task]
    document.data_source, document.preprocessing = source, fitted
    shape, rows = summary.feature_shape, summary.split_sizes[0]
    is_images = len(shape) == 3 and (fitted is None or feed_encoders(fitted, FEATURES)[0].is_image)
    form = "images" if is_images else "series" if len(shape) == 2 else "table"
    chain = _Chain(document, "images" if is_images else "features", summary.bound("features"))
    if not task.has_target:
        _add_autoencoder(chain, shape, rows)
        answers, form = chain.first, "table"
    else:
        if any(summary.wandering_steps):
            _add_forecaster_of_changes(chain, summary)
        else:
            bodies = {"images": _add_convolutions, "series": _add_gru, "table": _add_dense}
            bodies[form](chain, shape, rows)
            _add_head(chain, summary)
        answers = document.graph.add_node("Input", "target", summary.bound("target")).id
    graph = document.graph
    loss_id = graph.add_node(task.loss, "loss", {}).id
    graph.connect(chain.last, loss_id, 0)
    graph.connect(answers, loss_id, 1)
    chain.add("Output", "prediction")
    document.training = _settings(form, summary, base)
    return document


def _width(rows: int) -> int:
    return 32 if rows < 1000 else 64 if rows < 20_000 else 128


def _add_dense(chain: _Chain, shape: tuple[int, ...], rows: int) -> None:
    if len(shape) > 1:
        chain.add("Flatten", "flatten")
    chain.add_hidden("hidden1", _width(rows) * (2 if math.prod(shape) > 100 else 1))
    chain.add_hidden("hidden2", _width(rows))


def _add_gru(chain: _Chain, shape: tuple[int, ...], rows: int) -> None:
    chain.add("GRU", "memory", units=_width(rows) // 2)
    chain.add("SliceRange", "last_step", axis=1, start=-1)
    chain.add("Flatten", "flatten")


def _add_forecaster_of_changes(chain: _Chain, summary: DataSummary) -> None:
    """A model of differences: it sees each row less the last, and starts out repeating the last.

    A level that wanders leaves the range that training saw, but its changes do not.
    """
    steps, window = summary.wandering_steps, summary.feature_shape[0]
    chain.add("SliceRange", "last_row", axis=1, start=-1)
    if not all(steps):
        chain.scale("wandering", [float(step > 0) for step in steps])
    level, chain.last = chain.last, chain.first
    chain.combine("Sub", "changes", level)
    # Over n steps, a random walk strays by the root of n.
    chain.scale("scale", [1 / (step * math.sqrt(window / 2)) if step else 1 for step in steps])
    _add_gru(chain, summary.feature_shape, summary.split_sizes[0])
    count = math.prod(summary.target_shape)  # the targets are the last features
    is_class = TASKS[summary.task].predicts_classes
    if is_class or len(summary.target_shape) > 1 or not any(steps[-count:]):
        _add_head(chain, summary)
        return
    chain.add("Dense", "change", units=count, init="zeros")
    chain.scale("step", [step or 1 for step in steps[-count:]])
    change, chain.last = chain.last, level
    if count < len(steps):
        chain.add("SliceRange", "last_target", axis=2, start=-count)
    chain.add("Flatten", "last_value")
    chain.combine("Add", "estimate", change)


def _add_convolutions(chain: _Chain, shape: tuple[int, ...], rows: int) -> None:
    sides = shape[1:]
    for number, filters in enumerate(_FILTERS, 1):
        chain.add("Conv2D", f"conv{number}", filters=filters, kernel=3, padding=1)
        chain.add("ReLU", f"conv{number}_relu")
        if min(sides) < 4:
            break
        chain.add("MaxPool2D", f"pool{number}", kernel=2)
        sides = tuple(side // 2 for side in sides)
        if max(sides) <= _SMALLEST_POOLED_SIDE:
            break
    chain.add("Flatten", "flatten")
    chain.add("Dropout", "dropout", rate=0.25)


def _add_head(chain: _Chain, summary: DataSummary) -> None:
    if TASKS[summary.task].predicts_classes:
        chain.add("Dense", "scores", units=summary.classes)
        return
    chain.add("Dense", "estimate", units=math.prod(summary.target_shape))
    if len(summary.target_shape) > 1:
        chain.add("Reshape", "reshape", shape=(-1, *summary.target_shape))


def _add_autoencoder(chain: _Chain, shape: tuple[int, ...], rows: int) -> None:
    size = math.prod(shape)
    width = min(max(2 * size, 16), 2 * _width(rows))
    if len(shape) > 1:
        chain.add("Flatten", "flatten")
    chain.add_hidden("encoder", width)
    chain.add("Dense", "code", units=min(max(size // 3, 1), 32))
    chain.add_hidden("decoder", width)
    chain.add("Dense", "rebuilt", units=size)
    if len(shape) > 1:
        chain.add("Reshape", "reshape", shape=(-1, *shape))


def _settings(form: str, summary: DataSummary, base: TrainingSettings) -> TrainingSettings:
    rows, validation_rows, _ = summary.split_sizes
    largest = 64 if form == "images" else 512
    batch_size = min(max(2 ** int(math.log2(max(rows // 256, 1))), 32), largest)
    steps_per_epoch = -(-rows // batch_size)
    wanted = _STEPS_WANTED[form] // steps_per_epoch
    epochs = min(max(wanted, 3), max(60, wanted // 4))
    # Patience is counted in epochs, which are a step or two on a small table.
    patience = max(5 if form == "images" else 10, 150 // steps_per_epoch)
    return TrainingSettings(
        Adam(2e-3 if form == "images" else 3e-3),
        batch_size,
        epochs,
        base.seed,
        base.device,
        base.validation,
        clip_norm=1.0 if form == "series" else None,
        patience=patience if validation_rows >= _FEWEST_TELLING_ROWS[form] else None,
    )
