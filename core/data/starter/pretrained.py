"""A start from a pretrained model: its frozen body, with a new head for the user's data."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.core.analysis.data_stats import ColumnName
from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.base.errors import DataError, GraphError, listed
from gradloom.core.base.optimizers import Adam
from gradloom.core.data.encoding import FEATURES, column_names, feed_encoders
from gradloom.core.data.model_images import ImageInput, ModelImages
from gradloom.core.data.starter.body import SCALINGS, Body, answer_node, cut_off_head, freeze
from gradloom.core.data.starter.pretrained_text import text_start
from gradloom.core.data.starter.sound import is_sound
from gradloom.core.data.starter.start import PretrainedStart, lay_out_afresh
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.images import ImageShape
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.edits.freezing import layers_within
from gradloom.core.edits.grouping import add_wired
from gradloom.core.edits.rewiring import dissolve
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Shape, TensorType, format_shape, shapes_match
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder
from gradloom.core.tasks import TASKS

_RATE, _USUAL_WIDTH, _HIGHEST_RATE = 1e-2, 512, 3e-2
_BATCH_SIZE, _STEPS_WANTED, _FEWEST_EPOCHS, _MOST_EPOCHS = 32, 600, 10, 100
_PATIENCE, _FEWEST_TELLING_ROWS = 10, 10


@dataclass(frozen=True, eq=False)
class Pretrained(PretrainedStart):
    """A model of pictures or measurements that has lost its head and is frozen."""

    body: Body
    images: ModelImages | None
    """None unless it takes pictures."""
    fitted: Preprocessing | None
    """That of the data it was trained on."""
    scales_itself: bool
    """Whether it begins by scaling or shifting its input, and so takes raw values."""

    @classmethod
    def of(cls, document: Document) -> "Pretrained":
        """Turn the document itself into a body."""
        entry, fitted = _only_input(document.graph), document.preprocessing
        images = ModelImages.of(document, entry)
        scales_itself = fitted is None and _is_scaled(document.graph, entry.id)
        if images is not None:
            _take_channels_first(document, entry, images.shape)
        body = cut_off_head(document)
        freeze(document)
        return cls(document, entry.id, None, body, images, fitted, scales_itself)

    def reading(self, chosen: ReadOptions) -> ReadOptions:
        """The options with the model's size, crop and normalisation, where the user chose none."""
        return chosen if self.images is None else self.images.reading(chosen)

    def require_fit(self, summary: DataSummary) -> None:
        if summary.texts or TASKS[summary.task].predicts_next:
            takes = "measurements" if self.images is None else "pictures"
            model = (
                "sentence-transformers/all-MiniLM-L6-v2"
                if summary.texts
                else "distilbert/distilgpt2"
            )
            raise DataError(
                f"The model takes {takes}, but the data has text. Start from a text model, such "
                f"as hf:{model}."
            )
        encoders = feed_encoders(summary.preprocessing, FEATURES)
        has_pictures = any(encoder.is_image for encoder in encoders)
        if not TASKS[summary.task].has_target:
            cure = "Put each class in a subfolder, or give labels" if has_pictures else "Choose one"
            raise DataError(f"Fine-tuning needs a target, and the data has none. {cure}.")
        if has_pictures and len(encoders) > 1:
            others = listed([encoder.name for encoder in encoders if not encoder.is_image])
            raise DataError(f"The model takes pictures alone. Ignore {others}.")
        found = _described(summary.feature_shape, has_pictures)
        row = self.document.graph.nodes[self.input_id].settings["shape"][1:]
        wanted = _described(row, self.images is not None)
        refusal = f"The model takes {wanted}, but the data has {found}."
        if has_pictures != (self.images is not None) and row != summary.feature_shape:
            raise DataError(refusal)
        if not shapes_match(row, summary.feature_shape) and not self._runs_on(summary):
            raise DataError(refusal)
        ours, theirs = (
            [(c.name, c.label, c.part) for c in _columns(fitted)]
            for fitted in (summary.preprocessing, self.fitted)
        )
        if theirs and ours != theirs and len(encoders) > 1:
            names = listed([encoder.name for encoder in feed_encoders(self.fitted, FEATURES)])
            raise DataError(
                f"The model was trained on the columns {names}. It needs the same ones, in that "
                "order and with the same categories."
            )

    def add_head(self, source: FileData, summary: DataSummary, base: TrainingSettings) -> None:
        self.require_fit(summary)
        document, graph = self.document, self.document.graph
        declared = graph.nodes[self.input_id].settings
        batch = declared["shape"][0] if isinstance(declared["shape"][0], str) else "batch"

        def bound(feed: str) -> dict[str, Any]:
            settings = summary.bound(feed)
            return settings | {"shape": (batch, *settings["shape"][1:])}

        with document.journal.transaction():
            features = bound("features") | {"dtype": _float_dtype(graph.nodes[self.input_id])}
            if _names_in_use(graph) & set(declared["shape"][1:]):
                del features["shape"]
            document.set_settings(self.input_id, features)
            if (scales := self._scales(summary)) is not None:
                _add_rescaling(graph, self.input_id, *scales)
            last = _add_pooling(graph, self.body)
            predicts_classes = TASKS[summary.task].predicts_classes
            units = summary.classes if predicts_classes else math.prod(summary.target_shape)
            last = add_wired(graph, "Dense", "head", [last], units=units)
            if len(summary.target_shape) > 1:
                shape = (-1, *summary.target_shape)
                last = add_wired(graph, "Reshape", "reshape", [last], shape=shape)
            add_wired(graph, "Output", "prediction", [last])
            target = bound("target")
            if not predicts_classes:
                target["dtype"] = features["dtype"]
            answers = add_wired(graph, "Input", "target", **target)
            add_wired(graph, TASKS[summary.task].loss, "loss", [last, answers])
            document.data_source, document.preprocessing = source, summary.preprocessing
            document.seed, document.training = base.seed, self._settings(summary, base)
            lay_out_afresh(document)

    def notes_on(self, summary: DataSummary) -> tuple[str, ...]:
        if is_sound(self.fitted):
            return ()
        if self.images is None:
            guess = "The model does not state its features' scale. They are standardised."
            return () if self._knows_scale(summary) else (guess,)
        encoder = feed_encoders(summary.preprocessing, FEATURES)[0]
        return self.images.notes(encoder.read_options(ReadOptions()))

    def description(self, summary: DataSummary) -> str:
        old = self.body.old_head
        place = f"replaces {old!r:.80}" if old else "is added"
        what = f"{summary.classes:,} classes" if summary.classes else "the target"
        return f"The body is frozen, and a new head for {what} {place}."

    def _knows_scale(self, summary: DataSummary) -> bool:
        theirs = _columns(self.fitted)
        return self.scales_itself or 0 < len(theirs) == len(_columns(summary.preprocessing))

    def _scales(self, summary: DataSummary) -> tuple[Array, Array] | None:
        """The factors and offsets that bring a table's features to the model's own scale."""
        ours = _columns(summary.preprocessing)
        if self.images is not None or not ours or not self._knows_scale(summary):
            return None
        theirs = _columns(self.fitted) or [ColumnName("")] * len(ours)
        new, old = (np.array([(c.mean, c.deviation) for c in side]).T for side in (ours, theirs))
        return None if np.allclose(new, old) else (new[1] / old[1], (new[0] - old[0]) / old[1])

    def _runs_on(self, summary: DataSummary) -> bool:
        """Whether its weights suit media of another size, as those of most convolutions do."""
        if self.images is None and not is_sound(self.fitted):
            return False
        graph, entry = self.document.graph, self.input_id
        fed = TensorType((1, *summary.feature_shape), _float_dtype(graph.nodes[entry]))
        before, after = (lower(graph, feeder) for feeder in (None, Feeder({entry: fed})))
        features = after.results.get((self.body.node_id,))
        if after.problems or not isinstance(features, Value) or features.shape[0] != 1:
            return False
        weights = (leaf for leaf in before.leaves.values() if leaf.role != "input")
        return all(after.leaves[leaf.key].type == leaf.type for leaf in weights)

    def _settings(self, summary: DataSummary, base: TrainingSettings) -> TrainingSettings:
        rows, validation_rows, _ = summary.split_sizes
        epochs = _STEPS_WANTED // math.ceil(rows / _BATCH_SIZE)
        # Adam moves each weight by about the rate, so scores move faster with many large features.
        width = self.body.shape[self.body.channel_axis]
        rate = _RATE * math.sqrt(_USUAL_WIDTH / width if isinstance(width, int) else 1)
        rate = min(rate / _feature_size(self.document, self.body), _HIGHEST_RATE)
        return TrainingSettings(
            Adam(float(f"{rate:.1g}")),
            _BATCH_SIZE,
            min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS),
            base.seed,
            base.device,
            base.validation,
            patience=_PATIENCE if validation_rows >= _FEWEST_TELLING_ROWS else None,
        )


def pretrained_start(document: Document, name: str) -> PretrainedStart:
    """Turn the document itself into a start. A GraphError says why it cannot be one."""
    try:
        with document.journal.transaction():
            return text_start(document) or Pretrained.of(document)
    except (GraphError, DataError) as error:
        raise GraphError(f"Cannot fine-tune '{name}'. {error}") from None


def images_of(document: Document) -> ModelImages | None:
    """How a model's pictures are prepared, if it has weights and takes nothing else."""
    with suppress(GraphError):
        if document.is_trained:
            return ModelImages.of(document, _only_input(document.graph))
    return None


def has_head_for(document: Document, summary: DataSummary) -> bool:
    """Whether a picture model can go on training on this data as it is."""
    graph, fitted, wanted = document.graph, document.preprocessing, summary.preprocessing
    images = ImageInput.of(_only_input(graph))
    if not graph.losses() or images is None or images.is_channels_last:
        return False
    if fitted is not None and wanted is not None:
        return (fitted.task, fitted.labels) == (wanted.task, wanted.labels)
    output = answer_node(graph).id
    result = lower(graph, only=[output]).results.get((output,))
    units = summary.classes or math.prod(summary.target_shape)
    return isinstance(result, Value) and result.shape[1:] == (units,)


def _only_input(graph: GraphModel) -> NodeRecord:
    needed = graph.ancestors([answer_node(graph).id])
    inputs = [node for node in graph.of_type("Input") if node.id in needed]
    if any(node.settings["dtype"] in ("int32", "int64") for node in inputs):
        names = listed([node.name for node in inputs])
        raise GraphError(
            f"It takes tokens or indices ({names}), but has no tokenizer. "
            "A model from the Hub, or a folder with a tokenizer's files, brings its own."
        )
    if len(inputs) != 1:
        names = f" ({listed([node.name for node in inputs])})" if inputs else ""
        raise GraphError(f"It has {len(inputs)} Inputs{names}, and the data can feed only one.")
    return inputs[0]


def _columns(fitted: Preprocessing | None) -> Sequence[ColumnName]:
    encoders = feed_encoders(fitted, FEATURES)
    return column_names(encoders) if encoders else ()


def _is_scaled(graph: GraphModel, node_id: int) -> bool:
    readers = [graph.nodes[child] for child in graph.children(node_id)]
    return any(
        n.type in SCALINGS or (n.type == "Cast" and _is_scaled(graph, n.id)) for n in readers
    )


def _add_rescaling(graph: GraphModel, entry: int, factors: Array, offsets: Array) -> None:
    edges, last, dtype = graph.edges.out_of(entry), entry, graph.nodes[entry].settings["dtype"]
    for kind, name, values in (("Mul", "model_scale", factors), ("Add", "model_shift", offsets)):
        constant = add_wired(graph, "Constant", f"{name}s", value=values.tolist(), dtype=dtype)
        last = add_wired(graph, kind, name, [last, constant])
    for edge in edges:
        graph.connect(last, edge.target, edge.port)


def _float_dtype(entry: NodeRecord) -> str:
    return str(entry.settings["dtype"]) if entry.settings["dtype"] in FLOATS else "float32"


def _names_in_use(graph: GraphModel) -> set[str]:
    """The names of axes that nodes other than Inputs refer to."""
    nodes = (n for scope in graph.scopes() for n in scope.nodes.values() if n.type != "Input")
    shapes = (node.settings.get("shape") or () for node in nodes if node.declaration)
    return {length for shape in shapes for length in shape if isinstance(length, str)}


def _take_channels_first(document: Document, entry: NodeRecord, shape: ImageShape) -> None:
    """Make the Input take pictures as data sets hold them, and of a known size."""
    graph, declared, images = document.graph, entry.settings["shape"], ImageInput.of(entry)
    assert images is not None
    row = (declared[3], *declared[1:3]) if images.is_channels_last else declared[1:]
    in_use = _names_in_use(graph)
    row = tuple(old if old in in_use else new for old, new in zip(row, shape, strict=True))
    document.set_settings(entry.id, {"shape": (declared[0], *row), "dtype": _float_dtype(entry)})
    if not images.is_channels_last:
        return
    edges = graph.edges.out_of(entry.id)
    readers = [graph.nodes[edge.target] for edge in edges]
    if all(n.type == "Transpose" and n.settings["axes"] == (0, 3, 1, 2) for n in readers):
        dissolve(document, [reader.id for reader in readers])
        return
    turned = add_wired(graph, "Transpose", "channels_last", [entry.id], axes=(0, 2, 3, 1))
    for edge in edges:
        graph.connect(turned, edge.target, edge.port)


def _add_pooling(graph: GraphModel, body: Body) -> int:
    """Turn the body's features into one vector a row."""
    last, shape, axis = body.node_id, body.shape, body.channel_axis
    others = tuple(place for place in range(1, len(shape)) if place != axis)
    if not others:
        return last
    if all(shape[place] == 1 for place in others):
        return add_wired(graph, "Flatten", "features", [last])
    if axis == 1:
        return add_wired(graph, "GlobalAvgPool", "features", [last])
    if len(shape) > 3 or body.old_head is not None:
        return add_wired(graph, "Mean", "features", [last], axes=others)
    # A transformer's class token and the mean of its patches, as DINOv2's own classifier takes.
    first = add_wired(graph, "SliceRange", "class_token", [last], axis=1, stop=1)
    mean = add_wired(graph, "Mean", "token_mean", [last], axes=(1,), keepdims=True)
    joined = add_wired(graph, "Concat", "both", [first, mean], axis=2)
    return add_wired(graph, "Flatten", "features", [joined])


def _feature_size(document: Document, body: Body) -> float:
    """How large the features are, if a LayerNorm near the end tells. Pooled ones are smaller."""
    graph = document.graph
    node = graph.nodes[body.node_id]
    while node.type != "LayerNorm":
        if layers_within(graph, [node.id]) or len(parents := graph.parents(node.id)) != 1:
            return 1.0
        node = graph.nodes[parents[0]]
    scale = document.values.get(LeafKey(node.id, "weight").start, np.ones(1))
    return max(3 * float(np.sqrt(np.mean(np.square(scale, dtype=np.float64)))), 1.0)


def _described(row: Shape, are_pictures: bool) -> str:
    if are_pictures and len(row) == 3:
        return f"{'grey' if row[0] == 1 else 'colour'} pictures of {row[1]}×{row[2]} pixels"
    return f"{row[0]} numbers a row" if len(row) == 1 else f"rows of shape {format_shape(row)}"
