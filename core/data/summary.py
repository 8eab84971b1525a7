"""What the editor needs to know about a data set, without its rows: which Input takes what."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gradloom.core.analysis import DataStats
from gradloom.core.base.dtypes import FLOATS, INTEGERS
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders import Encoder, TextEncoder
from gradloom.core.data.encoding import FEATURES, FEEDS, feed_encoders
from gradloom.core.data.selection import select, select_for
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import TensorType
from gradloom.core.tasks import CLASSIFICATION, REGRESSION, TASKS, TaskName


@dataclass(frozen=True)
class FeedChoice:
    label: str
    settings: dict[str, Any]
    """An Input's `feed`, `columns`, `shape` and `dtype`."""


@dataclass(frozen=True)
class DataNames:
    """What a data set's parts are called. Each is empty if it has no name."""

    target: str = ""
    classes: tuple[str, ...] = ()
    """By index."""
    features: tuple[str, ...] = ()
    """A file's columns, or else the places of the features' last axis."""

    @classmethod
    def of(cls, fitted: Preprocessing) -> "DataNames":
        target = fitted.targets[0].name if len(fitted.targets) == 1 else ""
        return cls(target, fitted.labels, tuple(encoder.name for encoder in fitted.features))


def input_feeds(graph: GraphModel) -> dict[int, str]:
    """The feed of each Input that has one. If none has, the two oldest take them in order."""
    return _declared_feeds(graph) or dict(
        zip((node.id for node in graph.of_type("Input")), FEEDS, strict=False)
    )


def _declared_feeds(graph: GraphModel) -> dict[int, str]:
    inputs = graph.of_type("Input")
    return {node.id: node.settings["feed"] for node in inputs if node.settings["feed"]}


@dataclass(frozen=True)
class DataSummary:
    title: str
    rows: int
    feature_shape: tuple[int, ...]
    """Of one row, as is `target_shape`."""
    feature_dtype: str
    target_shape: tuple[int, ...]
    classes: int | None
    """How many there are, if the target is one of several."""
    array_stats: Mapping[str, DataStats] = field(repr=False)
    """By the name of the data set's array."""
    split_sizes: tuple[int, int, int]
    """The rows for training, validation and the test."""
    preprocessing: Preprocessing | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    """Sentences on what was skipped, merged or left out."""
    split_history: SplitHistory | None = field(default=None, repr=False)
    split_method: str = ""
    wandering_steps: tuple[float, ...] = ()
    """For a series, the usual step of each feature whose level wanders, and 0 for the others."""
    stamp: str = field(default="", repr=False, compare=False)
    """The `data_stamp` of its files before they were read, where the window needs that."""
    names: DataNames = field(default_factory=DataNames)
    series_spreads: Mapping[str, tuple[float, ...]] = field(default_factory=dict, repr=False)
    """For each of several series that training meets, how far each feature moves in a window."""
    token_counts: tuple[int, ...] = ()
    """For running text, the tokens in each part of the split."""

    @property
    def target_name(self) -> str:
        return self.names.target

    @property
    def class_labels(self) -> tuple[str, ...]:
        """A label for each class: its name, or else its number."""
        return self.names.classes or tuple(map(str, range(self.classes or 0)))

    @property
    def task(self) -> TaskName:
        if self.preprocessing is not None:
            return self.preprocessing.task
        return (REGRESSION if self.classes is None else CLASSIFICATION).name

    @property
    def feature_columns(self) -> list[str]:
        return [e.name for e in self.preprocessing.features] if self.preprocessing else []

    @property
    def texts(self) -> list[TextEncoder]:
        """The encoders of its columns of text."""
        features = self.preprocessing.features if self.preprocessing else ()
        return [encoder for encoder in features if isinstance(encoder, TextEncoder)]

    @property
    def target_columns(self) -> list[str]:
        targets = self.preprocessing.targets if self.preprocessing else ()
        return [target.name for target in targets] or self.feature_columns

    @property
    def description(self) -> str:
        if self.token_counts:
            tokens = (
                f"{counted(sum(self.token_counts), 'token')} from a vocabulary of {self.classes:,}"
            )
            return f"{self.title}: {tokens}, in windows of {self.feature_shape[0]:,}"
        target = f"{self.classes} classes" if self._is_classification else "a numeric target"
        if self.target_shape:
            kind = "labels of " + target if self._is_classification else "numeric targets"
            target = f"{_size(self.target_shape)} {kind}"
        if not TASKS[self.task].has_target:
            target = "no target"
        size = _size(self.feature_shape)
        features = "1 feature" if size == "1" else f"{size} features"
        if texts := self.texts:
            has_others = len(texts) < len(self.feature_columns)
            features = f"{features} and " * has_others + counted(len(texts), "text column")
        rows = counted(self.rows, "row")
        if (fitted := self.preprocessing) is not None and fitted.window:
            rows = f"{counted(self.rows, 'window')} of {counted(fitted.window, 'row')}"
            features = counted(self.feature_shape[1], "feature")
            if fitted.horizon > 1:
                count = len(fitted.targets)
                numbers = "a numeric target" if count == 1 else f"{count} numeric targets"
                target = f"{self.classes} classes" if self._is_classification else numbers
                target += f" for {fitted.horizon:,} steps ahead"
        return f"{self.title}: {rows}, {features}, {target}"

    def input_stats(self, graph: GraphModel) -> dict[int, DataStats]:
        """What the analysis needs to know of the whole array that feeds each Input."""
        input_stats = {}
        for node_id, feed in input_feeds(graph).items():
            with suppress(DataError):  # a column that is not there is named when training starts
                selection = select_for(self.preprocessing, graph.nodes[node_id], feed)
                input_stats[node_id] = selection.stats(self.array_stats)
        return input_stats

    def bound(self, feed: str, columns: Sequence[str] = ()) -> dict[str, Any]:
        """The settings of an Input that takes these columns of a feed, or all of it."""
        settings = self._features() if feed == "features" else self._natural_target()
        selection = select(self.preprocessing, feed, columns)
        if selection.places is not None or selection.array not in FEEDS:
            taken = selection.stats(self.array_stats).type
            settings |= {"shape": ("batch", *taken.shape[1:]), "dtype": taken.dtype}
        return settings | {"columns": tuple(columns)} | self._padding(selection.encoders)

    def types(self, graph: GraphModel) -> dict[int, TensorType]:
        return {node_id: known.type for node_id, known in self.input_stats(graph).items()}

    def feed_choices(self) -> list[FeedChoice]:
        features = FeedChoice(f"Features ({_size(self.feature_shape)})", self._features())
        labels = FeedChoice("Target, as class labels", self._labels())
        numbers = FeedChoice("Target, as numbers", self._numbers())
        texts = [
            FeedChoice(f"Text: {text.name}", self.bound(FEATURES, [text.name]))
            for text in self.texts
            if text is not feed_encoders(self.preprocessing, FEATURES)[0]
        ]
        return [features, *texts, *([numbers] if self.classes is None else [labels, numbers])]

    def new_input_settings(self, graph: GraphModel) -> dict[str, Any]:
        """The settings of a new Input, which takes the features, or else the target, if free."""
        if len(set(input_feeds(graph).values())) == len(FEEDS):
            return {}
        if "features" not in _declared_feeds(graph).values():
            return self._features()
        return self._natural_target()

    def rebound_settings(self, graph: GraphModel) -> dict[int, dict[str, Any]]:
        """What fits the existing Inputs to this data. Unbound ones take the feeds still free."""
        feeds = _declared_feeds(graph)
        free = [feed for feed in FEEDS if feed not in feeds.values()]
        unbound = [node.id for node in graph.of_type("Input") if node.id not in feeds]
        feeds.update(zip(unbound, free, strict=False))
        return {
            node_id: self._refit(graph, graph.nodes[node_id], feed)
            for node_id, feed in sorted(feeds.items())
        }

    @property
    def _is_classification(self) -> bool:
        return TASKS[self.task].predicts_classes

    def _features(self) -> dict[str, Any]:
        shape = ("batch", *self.feature_shape)
        settings = {"feed": "features", "columns": (), "shape": shape, "dtype": self.feature_dtype}
        return settings | self._padding(feed_encoders(self.preprocessing, FEATURES))

    def _padding(self, encoders: Sequence[Encoder] = ()) -> dict[str, Any]:
        """Only texts bring their own. With other data, an Input keeps the one that it was given."""
        return {"padding": encoders[0].padding if encoders else None} if self.texts else {}

    def _labels(self) -> dict[str, Any]:
        shape = ("batch", *self.target_shape)
        return {"feed": "target", "columns": (), "shape": shape, "dtype": "int64"} | self._padding()

    def _numbers(self) -> dict[str, Any]:
        """The target as floats. A single one is a column, as a Dense with one unit gives it."""
        shape = ("batch", *(self.target_shape or (1,)))
        return {
            "feed": "target",
            "columns": (),
            "shape": shape,
            "dtype": "float32",
        } | self._padding()

    def _natural_target(self) -> dict[str, Any]:
        return self._labels() if self._is_classification else self._numbers()

    def _refit(self, graph: GraphModel, node: NodeRecord, feed: str) -> dict[str, Any]:
        settings = self._features() if feed == "features" else self._target_for(graph, node)
        if node.settings["columns"]:
            with suppress(DataError):  # it then takes the whole feed
                settings = self.bound(feed, node.settings["columns"])
        dtype, shape = node.settings["dtype"], node.settings["shape"]
        has_tokens = self.token_counts or settings.get("padding") is not None
        if has_tokens and len(shape) == 2 and isinstance(shape[1], str):
            settings["shape"] = shape  # it also reads prompts and texts that are shorter
        # A graph that was built in float64 stays so.
        if any(dtype in kind and settings["dtype"] in kind for kind in (FLOATS, INTEGERS)):
            settings["dtype"] = dtype
        takes_tokens = settings["dtype"] in INTEGERS and len(settings["shape"]) == 2
        if node.settings["padding"] is not None and not takes_tokens:
            settings["padding"] = None
        return settings

    def _target_for(self, graph: GraphModel, node: NodeRecord) -> dict[str, Any]:
        """The form that the Input's loss takes, else the form that it has, else the natural one."""
        readers = [graph.nodes[child] for child in graph.children(node.id)]
        losses = [reader.type for reader in readers if reader.is_loss]
        if self.classes is None:
            return self._numbers()
        if losses:
            return self._labels() if "CrossEntropy" in losses else self._numbers()
        if node.settings["shape"][1:] in ((), (1,), self.target_shape):
            return self._labels() if node.settings["dtype"] in INTEGERS else self._numbers()
        return self._natural_target()


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" for length in shape) or "1"
