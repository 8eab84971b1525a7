"""The store of a model's tensors, by parameter ids that no edit changes.

A `LeafKey` names a tensor by its place in the graph, as lowering and files do. Grouping or
expanding a layer changes that place. Such an edit only binds the new key to the old id, so the
journal, a run and a running trainer all go on meaning the same parameter by it.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NewType, Self, TypeVar, cast

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.mapped import byte_blocks, location_of
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import Moments
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.graph.journal import Journal, JournalTable
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel

ParameterId = NewType("ParameterId", LeafKey)
"""The key that a parameter had when its node was added or its file opened. So every copy of a model
agrees on the id, even of a parameter that has no stored tensor yet."""

Entry = TypeVar("Entry")


class ParameterIds(JournalTable[LeafKey, ParameterId]):
    """A one-to-one map of keys to ids. It lists only the keys that are not their own id."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self._inverse: tuple[int, dict[ParameterId, LeafKey]] = self.revision, {}

    def id_of(self, key: LeafKey) -> ParameterId:
        return self._entries.get(key) or ParameterId(key)

    def key_of(self, parameter: ParameterId) -> LeafKey:
        if self._inverse[0] != self.revision:
            self._inverse = self.revision, {held: key for key, held in self._entries.items()}
        return self._inverse[1].get(parameter, parameter)

    def move(self, new_keys: Mapping[LeafKey, LeafKey]) -> None:
        """Give parameters new keys. Those that had these keys take the vacated ones."""
        taken = set(new_keys.values())
        vacated = [old for old in new_keys if old not in taken]
        displaced = [new for new in new_keys.values() if new not in new_keys]
        pairs = [*new_keys.items(), *zip(displaced, vacated, strict=True)]
        pairs += [(old.start, new.start) for old, new in pairs]
        for key, parameter in [(new, self.id_of(old)) for old, new in pairs]:
            self.put(key, None if parameter == key else parameter)


class TensorTable(JournalTable[LeafKey, Entry]):
    """A table that is read and written by key, but stores and journals its entries by id.

    An entry whose node is gone is an orphan: hidden, until an undo or redo brings the node back.
    Copies leave orphans out.
    """

    def __init__(self, journal: Journal, ids: ParameterIds, graph: GraphModel) -> None:
        super().__init__(journal)
        self._ids, self._graph = ids, graph

    @property
    def by_id(self) -> Mapping[ParameterId, Entry]:
        """Orphans included."""
        return cast(Mapping[ParameterId, Entry], self._entries)

    def put(self, key: LeafKey, entry: Entry | None) -> None:
        self.store(self._ids.id_of(key), entry)

    def orphans(self) -> list[LeafKey]:
        return [key for key in map(self._ids.key_of, self.by_id) if not self._graph.holds_key(key)]

    def fill_from(self, other: Self) -> None:
        super().fill_from(other)
        self._entries = other._without_orphans()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_entries": self._without_orphans()}

    def __getitem__(self, key: LeafKey) -> Entry:
        entry = self._entries[self._ids.id_of(key)]
        if not self._graph.holds_key(key):
            raise KeyError(key)
        return entry

    def __contains__(self, key: Any) -> bool:
        return self._ids.id_of(key) in self._entries and self._graph.holds_key(key)

    def __iter__(self) -> Iterator[LeafKey]:
        return filter(self._graph.holds_key, map(self._ids.key_of, self.by_id))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(self)

    def _without_orphans(self) -> dict[LeafKey, Entry]:
        entries = dict(self._entries)
        for key in self.orphans():
            del entries[self._ids.id_of(key)]
        return entries


class Derivation(NamedTuple):
    """The source of a value that an edit wrote, so that the graph would compute what it did."""

    source: ParameterId
    """The parameter that it is a copy of; or itself, if its starting value was written down."""
    value: Array | None = None
    """The source's, when the copy was last undone."""


class MissingTensors(NamedTuple):
    """Why a graph was opened without the weights in its tensor file."""

    cause: str
    ids: frozenset[str] = frozenset()
    """Of the tensor files that its file lists. A graph file that lists one is not saved over."""
    is_reset: bool = False
    """Whether the user has chosen to go on from new weights."""

    @property
    def message(self) -> str:
        cure = "Put the right file beside it and open it again" if self.ids else "Open the original"
        return (
            f"The graph lacks its weights. {self.cause} {cure}, or reset it in the editor to "
            "start from new weights."
        )


class WeightStore:
    """A model's tensors, with the record of the data that they were trained on."""

    def __init__(self, journal: Journal, graph: GraphModel) -> None:
        self._graph = graph
        self.ids = ParameterIds(journal)
        self.values: TensorTable[Array] = TensorTable(journal, self.ids, graph)
        """Set or learned tensors. A parameter that is absent has its starting value."""
        self.gradients: TensorTable[Array] = TensorTable(journal, self.ids, graph)
        self.moments: TensorTable[Moments] = TensorTable(journal, self.ids, graph)
        self.input_ranges: JournalTable[int, Ranges] = JournalTable(journal)
        self.splits: JournalTable[str, SplitHistory] = JournalTable(journal)
        """Backs `Model.split_history`."""
        self.derivations: JournalTable[ParameterId, Derivation] = JournalTable(journal)
        """Only undo and redo read these, so copies and files leave them out."""

    @property
    def tensor_tables(self) -> tuple[TensorTable[Any], ...]:
        return self.values, self.gradients, self.moments

    @property
    def tables(self) -> tuple[JournalTable[Any, Any], ...]:
        """All that a copy takes, but for the ids."""
        return *self.tensor_tables, self.input_ranges, self.splits

    def arrays(self) -> list[Array]:
        """Every tensor, once for each entry that holds it."""
        moments = (array for held in self.moments.by_id.values() for array in held.arrays)
        return [*self.values.by_id.values(), *self.gradients.by_id.values(), *moments]

    def only_values(self) -> "WeightStore":
        """A view without gradients or moments, which is quicker to send to another process."""
        view = copy.copy(self)
        view.gradients = TensorTable(Journal(), self.ids, self._graph)
        view.moments = TensorTable(Journal(), self.ids, self._graph)
        return view

    def starts(self) -> dict[LeafKey, Array]:
        """The imported values, which Reset returns to."""
        return {key: self.values[key] for key in self.values if key.is_start}

    def key_from(self, other: "WeightStore", key: LeafKey) -> LeafKey:
        """The key here of the parameter that has `key` in an earlier or later copy."""
        return self.ids.key_of(other.ids.id_of(key))

    def share_starts(self, other: "WeightStore") -> None:
        """Use the arrays of another copy's imported values, where these are absent or equal."""
        for their_key, start in other.starts().items():
            key, node = self.key_from(other, their_key), other._graph.node(their_key.node_id)
            if self._graph.holds_key(key):
                ours = self._graph.node(key.node_id)
                is_same_node = ours.id != node.id or ours.type == node.type
                if is_same_node and same_bits(self.values.get(key, start), start):
                    self.values.put(key, start)

    def forget(self, node_ids: set[int], keep_starts: bool = False) -> None:
        """Remove the tensors of these nodes, and those inside them if they are Calls."""
        for table in self.tensor_tables:
            for key in [key for key in table if not node_ids.isdisjoint((key.node_id, *key.calls))]:
                if not (keep_starts and key.is_start):
                    table.put(key, None)

    def forget_orphans(self) -> None:
        for table in self.tensor_tables:
            for key in table.orphans():
                table.put(key, None)

    def leave_calls(self, orphans: Iterable[LeafKey]) -> None:
        """Rebind parameters whose node is still there, but no longer inside one of its Calls."""
        old_keys: dict[LeafKey, LeafKey] = {}
        for key in sorted(key._replace(part=key.plain_part) for key in orphans):
            new = key._replace(calls=tuple(filter(self._graph.holds, key.calls)))
            is_free = new not in self.values and new.start not in self.values
            if is_free and self._graph.holds(key.node_id):
                old_keys.setdefault(new, key)
        self.ids.move({old: new for new, old in old_keys.items()})


def same_bits(a: Array, b: Array) -> bool:
    """It copies neither array whole, and stops at the first block that differs."""
    if a is b or ((location := location_of(a)) is not None and location == location_of(b)):
        return True
    is_alike = (a.dtype, a.shape) == (b.dtype, b.shape)
    return is_alike and all(map(np.array_equal, byte_blocks(a), byte_blocks(b)))
