"""A model is a graph with its layout, settings and weights. A document and each run have one."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, GraphError
from gradloom.core.document.notes import Note
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.search_space import Distribution, Hyperparameter
from gradloom.core.document.sources import BundledData, DataSource, FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import (
    Checkpoint,
    Moments,
    Progress,
    TrainingSettings,
    whole_number,
)
from gradloom.core.document.threshold import UNNAMED_CLASSES, Threshold
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.document.weights import MissingTensors, TensorTable, WeightStore
from gradloom.core.graph.journal import Change, Journal, JournalTable
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel

Property = TypeVar("Property")

_NO_HISTORY = SplitHistory()
_MOST_SUMMED_WHOLE = 1 << 18
_RUNS, _RUN_LENGTH = 32, 64


class Model:
    """A graph with its layout, settings and weights.

    Edits go through the journal. Stored arrays are replaced, never changed in place.
    """

    def __init__(self, seed: int = 0) -> None:
        self.journal = Journal()
        self.graph = GraphModel(self.journal)
        self.positions: JournalTable[int, tuple[float, float]] = JournalTable(self.journal)
        self.notes: JournalTable[int, Note] = JournalTable(self.journal)
        self.muted: JournalTable[int, tuple[str, ...]] = JournalTable(self.journal)
        """The finding codes that are muted on a node."""
        self.hidden_previews: JournalTable[int, bool] = JournalTable(self.journal)
        """True for each node whose preview is turned off."""
        self.search_space: JournalTable[Hyperparameter, Distribution] = JournalTable(self.journal)
        """The settings that a sweep varies."""
        self.weights = WeightStore(self.journal, self.graph)
        self.properties: JournalTable[str, Any] = JournalTable(self.journal)
        """Backs the properties below, under their names."""
        self.seed = seed

    @property
    def values(self) -> TensorTable[Array]:
        return self.weights.values

    @property
    def gradients(self) -> TensorTable[Array]:
        return self.weights.gradients

    @property
    def moments(self) -> TensorTable[Moments]:
        return self.weights.moments

    @property
    def seed(self) -> int:
        """The seed of the starting weights."""
        return self._property("seed", 0)

    @seed.setter
    def seed(self, seed: int) -> None:
        self._set_property("seed", whole_number("seed", seed, 0))

    @property
    def data_source(self) -> DataSource | None:
        return self.properties.get("data_source")

    @data_source.setter
    def data_source(self, source: DataSource | None) -> None:
        old = self.data_source
        recipes = [s.recipe if isinstance(s, FileData) else None for s in (old, source)]
        with self.journal.transaction():
            is_other = recipes[0] != recipes[1] or (isinstance(old, BundledData) and old != source)
            # Any text, in any window, is read with the tokenizer that the weights know.
            is_text = isinstance(source, FileData) and source.is_language
            if is_other and not (is_text and self.preprocessing and self.preprocessing.is_language):
                self.preprocessing = None
            elif (fitted := self.preprocessing) and isinstance(source, FileData):
                # Exports read the missing marks there.
                reading = replace(fitted.reading, missing=source.reading.missing)
                self.preprocessing = replace(fitted, reading=reading)
            if old != source and self.preprocessing is None:
                self.threshold = None
            self._set_property("data_source", source)

    @property
    def preprocessing(self) -> Preprocessing | None:
        return self.properties.get("preprocessing")

    @preprocessing.setter
    def preprocessing(self, fitted: Preprocessing | None) -> None:
        with self.journal.transaction():
            if _target_of(fitted) != _target_of(self.preprocessing):
                self.threshold = None
            self._set_property("preprocessing", fitted)

    @property
    def threshold(self) -> Threshold | None:
        """The decision threshold. Reset removes it, and so does another target or other classes."""
        threshold: Threshold | None = self.properties.get("threshold")
        # Undo can bring one back after training has found other classes in the file.
        return None if threshold is None or self._objection_to(threshold) else threshold

    @threshold.setter
    def threshold(self, threshold: Threshold | None) -> None:
        if threshold is not None:
            if objection := self._objection_to(threshold):
                raise DataError(objection)
            if threshold.weights is None:
                threshold = replace(threshold, weights=self.weights_checksum())
        old: Threshold | None = self.properties.get("threshold")
        if threshold != old or (threshold and old and threshold.weights != old.weights):
            self.properties.put("threshold", threshold)

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes by index: those of the training file, or else the first Output's."""
        if self.preprocessing is not None:
            return self.preprocessing.labels
        outputs = self.graph.of_type("Output")
        return tuple(outputs[0].settings["labels"]) if outputs else ()

    @property
    def threshold_labels(self) -> tuple[str, ...]:
        """The labels by which a threshold knows the classes."""
        return UNNAMED_CLASSES if self.preprocessing is None else self.preprocessing.labels

    @property
    def positive_class(self) -> int | None:
        """The index of the class that the threshold is for."""
        threshold = self.threshold
        return None if threshold is None else self.threshold_labels.index(threshold.positive)

    @property
    def is_threshold_stale(self) -> bool:
        """Whether the weights have changed since the threshold was chosen. It still applies."""
        chosen_for = self.threshold.weights if self.threshold else None
        return chosen_for is not None and chosen_for != self.weights_checksum()

    def weights_checksum(self) -> int:
        """It ignores the Inputs' values and the order, so grouping layers does not alter it."""
        inputs = {node.id for node in self.graph.of_type("Input")}
        used = (key for key in self.values if not self.graph.is_replaced(key))
        arrays = (self.values[key] for key in used if key.node_id not in inputs)
        return sum(map(_checksum, arrays)) % 2**32

    def classify(self, probabilities: Array) -> Array:
        """The predicted class indices, by the threshold or else the highest probability.

        The classes lie on the last axis.
        """
        threshold, positive = self.threshold, self.positive_class
        # A model may score more classes than its file has. Without a file, all of them count.
        has_more = self.preprocessing is None and probabilities.shape[-1] > 2
        if threshold is None or positive is None or has_more or probabilities.shape[-1] < 2:
            return np.asarray(probabilities.argmax(-1))
        is_positive = probabilities[..., positive].astype(np.float64) >= threshold.probability
        return np.where(is_positive, positive, 1 - positive)

    @property
    def kept_preprocessing(self) -> Preprocessing | None:
        """The preprocessing, once trained weights depend on it. Until then it is fitted afresh."""
        return self.preprocessing if self.progress.step else None

    @property
    def split_history(self) -> SplitHistory:
        """The rows that the present weights have met."""
        return self.weights.splits.get("history", _NO_HISTORY)

    @split_history.setter
    def split_history(self, history: SplitHistory) -> None:
        if history != self.split_history:
            self.weights.splits.put("history", history)

    @property
    def input_ranges(self) -> Mapping[int, Ranges]:
        """By Input, the ranges of the arrays that the present weights were trained on."""
        return {n: r for n, r in self.weights.input_ranges.items() if self.graph.holds(n)}

    @input_ranges.setter
    def input_ranges(self, ranges: Mapping[int, Ranges]) -> None:
        if ranges != self.input_ranges:
            with self.journal.transaction():
                self.weights.input_ranges.replace_with(ranges)

    @property
    def training(self) -> TrainingSettings:
        return self._property("training", TrainingSettings())

    @training.setter
    def training(self, settings: TrainingSettings) -> None:
        self._set_property("training", settings)

    @property
    def progress(self) -> Progress:
        return self._property("progress", Progress())

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._set_property("progress", progress)

    @property
    def missing_tensors(self) -> MissingTensors | None:
        """Set if its file was opened without its tensor file."""
        return self.properties.get("missing_tensors")

    @missing_tensors.setter
    def missing_tensors(self, missing: MissingTensors | None) -> None:
        self._set_property("missing_tensors", missing)

    @property
    def lacks_weights(self) -> bool:
        return self.missing_tensors is not None and not self.missing_tensors.is_reset

    def require_tensors(self) -> None:
        """Refuse to compute with starting weights in place of those of a missing tensor file."""
        if self.missing_tensors is not None and self.lacks_weights:
            raise DataError(self.missing_tensors.message)

    @property
    def is_trained(self) -> bool:
        """Whether it has trained here, or was imported. Grouping stores untrained weights too."""
        return self.progress.step > 0 or any(key.is_start for key in self.values)

    def without_history(self, tensors: bool = True) -> Self:
        """A copy that has no runs or curves. Without tensors it has made no progress either."""
        copy = type(self)()
        copy.graph.take_from(self.graph)
        for name in (
            "positions",
            "notes",
            "muted",
            "hidden_previews",
            "search_space",
            "properties",
        ):
            getattr(copy, name).fill_from(getattr(self, name))
        copy.weights.ids.fill_from(self.weights.ids)
        if tensors:
            for table, source in zip(copy.weights.tables, self.weights.tables, strict=True):
                table.fill_from(source)
        else:
            copy.progress = Progress()
        return copy

    def is_cosmetic(self, changes: Iterable[Change]) -> bool:
        """Whether the changes concern only positions, notes, previews or the search space."""
        cosmetic = self.positions, self.notes, self.hidden_previews, self.search_space
        return all(change.table in cosmetic for change in changes)

    def add_note(self, note: Note) -> int:
        note_id = max(self.notes, default=-1) + 1
        self.notes.put(note_id, note)
        return note_id

    def reseed(self, seed: int) -> None:
        """Use one seed for the starting weights, the split and the shuffle."""
        with self.journal.transaction():
            self.seed = seed
            self.training = replace(self.training, seed=seed)

    def remove_nodes(self, node_ids: Iterable[int]) -> None:
        """Remove nodes with their edges, positions, hyperparameters and tensors."""
        removed = set(node_ids)
        with self.journal.transaction():
            self.weights.forget(removed)
            self.forget_hyperparameters(removed)
            for node_id in sorted(removed):
                self.positions.put(node_id, None)
                self.muted.put(node_id, None)
                self.hidden_previews.put(node_id, None)
                self.weights.input_ranges.put(node_id, None)
                self.graph.owner_of(node_id).remove_node(node_id)

    def remove_subgraph(self, name: str) -> None:
        """Remove a subgraph with all that it holds. Calls of it stay, each with a finding."""
        with self.journal.transaction():
            self.remove_nodes(self.graph.subgraphs[name].nodes)
            for note_id in [n for n, note in self.notes.items() if note.subgraph == name]:
                self.notes.put(note_id, None)
            self.graph.subgraphs.put(name, None)

    def set_settings(self, node_id: int, settings: Mapping[str, object]) -> None:
        """Change a node's settings. Choosing another `init` starts its weights afresh, and
        so does another starting value for one of a Formula's scalars."""
        graph = self.graph.owner_of(node_id)
        before = graph.nodes[node_id].settings
        with self.journal.transaction():
            graph.set_settings(node_id, settings)
            after = graph.nodes[node_id].settings
            if after.get("init") != before.get("init"):
                self.weights.forget({node_id})
            if graph.nodes[node_id].type == "Formula":
                changed = set(before["learnable"]) - set(after["learnable"])
                self._forget_parts(node_id, {name for name, _ in changed})
            if after.get("share_weights") and not before.get("share_weights"):
                self._offer_to_share(node_id)

    def _forget_parts(self, node_id: int, parts: set[str]) -> None:
        for table in self.weights.tensor_tables if parts else ():
            for key in [k for k in table if k.node_id == node_id and k.plain_part in parts]:
                table.put(key, None)

    def _offer_to_share(self, call_id: int) -> None:
        """Make a Call's own weights the shared ones, unless there already are some."""
        for key in sorted(key for key in self.values if call_id in key.calls):
            shared = key._replace(calls=key.calls[key.calls.index(call_id) + 1 :])
            if shared not in self.values:
                self.values.put(shared, self.values[key])
            self.values.put(key, None)

    def mute(self, node_id: int, code: str, muted: bool = True) -> None:
        if not isinstance(code, str) or not code:
            raise GraphError(f"A finding's code is text such as 'overflow', not {code!r:.80}.")
        codes = set(self.muted.get(node_id, ()))
        if (code in codes) != muted:
            self.muted.put(node_id, tuple(sorted(codes ^ {code})) or None)

    def reset_training(self, keep_starts: bool = True) -> None:
        """Put trainable weights back to their starting values, and forget progress and threshold.

        Without `keep_starts`, even those that were imported are drawn from the seed.
        """
        nodes = [node for scope in self.graph.scopes() for node in scope.nodes.values()]
        with self.journal.transaction():
            trainable = {node.id for node in nodes if node.settings.get("trainable") is True}
            self.weights.forget(trainable, keep_starts)
            for key in self.moved_statistics():
                self.values.put(key, None)
            self._forget_optimizer()
            self.input_ranges, self.threshold = {}, None
            if self.missing_tensors is not None:
                self.missing_tensors = self.missing_tensors._replace(is_reset=True)
            frozen = {node.id for node in nodes if node.settings.get("trainable") is False}
            # A layer that was frozen after it had trained still remembers its rows.
            if not any(key.node_id in frozen and not key.is_start for key in self.values):
                self.split_history = _NO_HISTORY

    def moved_statistics(self) -> list[LeafKey]:
        """The running statistics that have changed since their import, where the weights of their
        layer have not. Reset brings them back even if that layer is frozen."""
        return [
            key
            for key in self.values
            if key.part in ("running_mean", "running_var")
            and any(own.start in self.values for own in (key, key.shared))
            and not any(own._replace(part="weight") in self.values for own in (key, key.shared))
        ]

    def adopt(self, learned: Checkpoint) -> None:
        """Store what a trainer learned. That of a node which is gone waits for its return."""
        with self.journal.transaction():
            if learned.progress.optimizer != self.progress.optimizer:
                self._forget_optimizer()
            for key, value in learned.values.items():
                self.values.put(key, value)
                self.moments.put(key, learned.moments.get(key))
            self.progress = learned.progress
            self.preprocessing = learned.preprocessing or self.preprocessing
            self.split_history = learned.split_history or self.split_history
            self.weights.input_ranges.put_all(learned.input_ranges or {})

    def start_from_values(self) -> None:
        """Make the present weights the starting ones, which Reset returns to."""
        with self.journal.transaction():
            for key, value in list(self.values.items()):
                if "trainable" in self.graph.node(key.node_id).settings:
                    self.values.put(key, None)
                    self.values.put(key.start, value)

    def forget_hyperparameters(self, node_ids: set[int]) -> None:
        for hyperparameter in [h for h in self.search_space if h.node_id in node_ids]:
            self.search_space.put(hyperparameter, None)

    def _objection_to(self, threshold: Threshold) -> str | None:
        labels = self.threshold_labels
        if not labels:
            return "A threshold needs a model that predicts classes, but this one predicts numbers."
        if len(labels) != 2:
            return f"A threshold needs two classes, but the target has {len(labels):,}."
        if threshold.positive not in labels:
            return (
                f"There is no class {threshold.positive!r:.80}. "
                f"The classes are {labels[0]!r:.80} and {labels[1]!r:.80}."
            )
        return None

    def _forget_optimizer(self) -> None:
        self.moments.replace_with({})
        self.properties.put("progress", None)

    def _property(self, name: str, default: Property) -> Property:
        value: Property = self.properties.get(name, default)
        return value

    def _set_property(self, name: str, value: object) -> None:
        if value != getattr(self, name):
            self.properties.put(name, value)


def _checksum(array: Array) -> int:
    """Of a large tensor only evenly spaced runs count, since reading it would stall the window."""
    if array.size > _MOST_SUMMED_WHOLE:
        starts = np.linspace(0, array.size - _RUN_LENGTH, _RUNS, dtype=np.int64)
        array = array.flat[starts[:, None] + np.arange(_RUN_LENGTH)]
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _target_of(fitted: Preprocessing | None) -> list[tuple[str, tuple[str, ...]]] | None:
    return None if fitted is None else [(target.name, target.classes) for target in fitted.targets]
