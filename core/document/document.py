"""A document is everything that one file holds: the graph, tensors, layout, settings and runs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.document.curves import Curves
from gradloom.core.document.moves import MoveTable
from gradloom.core.document.notes import Note
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.runs import RunTable
from gradloom.core.document.search_space import Distribution, Hyperparameter
from gradloom.core.document.sources import DataSource, FileData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import (
    Checkpoint,
    Moments,
    Progress,
    TrainingSettings,
    whole_number,
)
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.graph.journal import Change, Journal, JournalTable
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel

Property = TypeVar("Property")

_NO_CURVES = Curves()
_NO_HISTORY = SplitHistory()


class Document:
    """Edits go through the journal. Stored arrays are replaced, never changed in place."""

    def __init__(self, seed: int = 0) -> None:
        self.journal = Journal()
        self.graph = GraphModel(self.journal)
        self.positions: JournalTable[int, tuple[float, float]] = JournalTable(self.journal)
        self.notes: JournalTable[int, Note] = JournalTable(self.journal)
        self.muted: JournalTable[int, tuple[str, ...]] = JournalTable(self.journal)
        """The finding codes that are muted on a node."""
        self.variations: JournalTable[Hyperparameter, Distribution] = JournalTable(self.journal)
        """The settings that a sweep varies."""
        self.values: JournalTable[LeafKey, Array] = JournalTable(self.journal)
        """Set or learned tensors. A parameter that is absent has its starting value."""
        self.gradients: JournalTable[LeafKey, Array] = JournalTable(self.journal)
        self.moments: JournalTable[LeafKey, Moments] = JournalTable(self.journal)
        self.moves = MoveTable(self.journal, self.tensor_tables)
        self.properties: JournalTable[str, Any] = JournalTable(self.journal)
        """Backs the properties below, under their names."""
        self.plotted: JournalTable[str, Curves] = JournalTable(self.journal)
        """Backs `curves`."""
        self.runs = RunTable()
        self.seed = seed

    def __getstate__(self) -> dict[str, Any]:
        # Pickling sends it to a worker at every edit, and workers have no use for its history.
        history = {"plotted": JournalTable(self.journal), "moves": MoveTable(self.journal, ())}
        return {**self.__dict__, **history, "runs": RunTable()}

    @property
    def tensor_tables(self) -> tuple[JournalTable[LeafKey, Any], ...]:
        return self.values, self.gradients, self.moments

    @property
    def curves(self) -> Curves:
        """The training that led to the present weights."""
        return self.plotted.get("curves", _NO_CURVES)

    @curves.setter
    def curves(self, curves: Curves) -> None:
        self.plotted.put("curves", curves)

    @property
    def seed(self) -> int:
        """Fixes the starting weights."""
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
            if recipes[0] != recipes[1]:
                self.preprocessing = None
            self._set_property("data_source", source)

    @property
    def preprocessing(self) -> Preprocessing | None:
        return self.properties.get("preprocessing")

    @preprocessing.setter
    def preprocessing(self, fitted: Preprocessing | None) -> None:
        self._set_property("preprocessing", fitted)

    @property
    def kept_preprocessing(self) -> Preprocessing | None:
        """Trained weights depend on their preprocessing. Until then it is fitted afresh."""
        return self.preprocessing if self.progress.step else None

    @property
    def split_history(self) -> SplitHistory:
        """The rows that the present weights have met."""
        return self._property("split_history", _NO_HISTORY)

    @split_history.setter
    def split_history(self, history: SplitHistory) -> None:
        self._set_property("split_history", history)

    @property
    def input_ranges(self) -> Mapping[int, Ranges]:
        """By Input, the ranges of the arrays that the present weights were trained on."""
        return self._property("input_ranges", dict[int, Ranges]())

    @input_ranges.setter
    def input_ranges(self, ranges: Mapping[int, Ranges]) -> None:
        self._set_property("input_ranges", {n: ranges[n] for n in ranges if self.graph.holds(n)})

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

    def copy(self) -> "Document":
        """An independent document. It shares the arrays, which are never changed in place."""
        copy = self.without_history()
        copy.plotted.put_all(self.plotted)
        copy.runs.put_all(self.runs)
        return copy

    def without_history(self, tensors: bool = True) -> "Document":
        """A copy that has no runs or curves. Without tensors it has made no progress either."""
        copy = Document()
        copy.graph.take_from(self.graph)
        for name in ("positions", "notes", "muted", "variations", "properties"):
            getattr(copy, name).fill_from(getattr(self, name))
        if tensors:
            for table, source in zip(copy.tensor_tables, self.tensor_tables, strict=True):
                table.fill_from(source)
        else:
            copy.progress, copy.split_history = Progress(), _NO_HISTORY
            copy.input_ranges = {}
        return copy

    def is_cosmetic(self, changes: Iterable[Change]) -> bool:
        """Whether they only move things about on the canvas, write on it, or mark for a sweep."""
        cosmetic = self.positions, self.notes, self.variations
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
        """Remove nodes with their wires, positions, marks and tensors."""
        removed = set(node_ids)
        with self.journal.transaction():
            self.forget_tensors(removed)
            self.forget_variations(removed)
            self.input_ranges = {n: r for n, r in self.input_ranges.items() if n not in removed}
            for node_id in sorted(removed):
                self.positions.put(node_id, None)
                self.muted.put(node_id, None)
                self.graph.owner_of(node_id).remove_node(node_id)

    def remove_subgraph(self, name: str) -> None:
        """Remove a subgraph with all that it holds. Calls of it stay, each with a finding."""
        with self.journal.transaction():
            self.remove_nodes(self.graph.subgraphs[name].nodes)
            for note_id in [n for n, note in self.notes.items() if note.subgraph == name]:
                self.notes.put(note_id, None)
            self.graph.subgraphs.put(name, None)

    def set_settings(self, node_id: int, settings: Mapping[str, object]) -> None:
        """Change a node's settings. Choosing another `init` starts its weights afresh."""
        graph = self.graph.owner_of(node_id)
        before = graph.nodes[node_id].settings
        with self.journal.transaction():
            graph.set_settings(node_id, settings)
            after = graph.nodes[node_id].settings
            if after.get("init") != before.get("init"):
                self.forget_tensors({node_id})
            if after.get("share_weights") and not before.get("share_weights"):
                self._offer_to_share(node_id)

    def _offer_to_share(self, call_id: int) -> None:
        """A Call's own weights become the shared ones, unless there already are some."""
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
        """Put trainable weights back to their starting values, and forget all progress.

        Without `keep_starts`, even those that were imported are drawn from the seed.
        """
        nodes = [node for scope in self.graph.scopes() for node in scope.nodes.values()]
        with self.journal.transaction():
            trainable = {node.id for node in nodes if node.settings.get("trainable") is True}
            self.forget_tensors(trainable, keep_starts)
            for key in self.moved_statistics():
                self.values.put(key, None)
            self._forget_optimizer()
            self.curves, self.input_ranges = Curves(), {}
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

    def knows(self, key: LeafKey) -> bool:
        """Whether the nodes that a stored tensor belongs to still exist."""
        return all(map(self.graph.holds, (key.node_id, *key.calls)))

    def adopt(self, learned: Checkpoint) -> None:
        """Take over what a trainer learned, for the nodes that still exist."""
        with self.journal.transaction():
            if learned.progress.optimizer != self.progress.optimizer:
                self._forget_optimizer()
            for key, value in learned.values.items():
                if self.knows(key):
                    self.values.put(key, value)
                    self.moments.put(key, learned.moments.get(key))
            self.progress = learned.progress
            self.preprocessing = learned.preprocessing or self.preprocessing
            self.split_history = learned.split_history or self.split_history
            self.input_ranges = learned.input_ranges or self.input_ranges

    def forget_tensors(self, node_ids: set[int], keep_starts: bool = False) -> None:
        for table in self.tensor_tables:
            for key in [key for key in table if not node_ids.isdisjoint((key.node_id, *key.calls))]:
                if not (keep_starts and key.is_start):
                    table.put(key, None)

    def start_from_values(self) -> None:
        """Make the present weights the starting ones, which Reset returns to."""
        with self.journal.transaction():
            for key, value in list(self.values.items()):
                if "trainable" in self.graph.node(key.node_id).settings:
                    self.values.put(key, None)
                    self.values.put(key.start, value)

    def forget_variations(self, node_ids: set[int]) -> None:
        for hyperparameter in [
            hyperparameter
            for hyperparameter in self.variations
            if hyperparameter.node_id in node_ids
        ]:
            self.variations.put(hyperparameter, None)

    def _forget_optimizer(self) -> None:
        for key in list(self.moments):
            self.moments.put(key, None)
        self.properties.put("progress", None)

    def _property(self, name: str, default: Property) -> Property:
        value: Property = self.properties.get(name, default)
        return value

    def _set_property(self, name: str, value: object) -> None:
        if value != getattr(self, name):
            self.properties.put(name, value)
