"""A frozen body on some rows of data, whose results stand in for it in steps and predictions."""

import math
import weakref
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array, numpy_dtype
from gradloom.core.base.lazy_arrays import LazyArray, as_lazy
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values, required_value
from gradloom.core.engine.devices import may_use_a_gpu
from gradloom.core.graph.keys import LeafKey
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.training.frozen_body.cut import Cut, find_cut, has_frozen_layers
from gradloom.core.training.frozen_body.store import MOST_BYTES, digest_of, store_for, weight_digest
from gradloom.core.training.inference.frozen_graph import Inference
from gradloom.core.training.inference.trimming import Trimming, rows_a_batch

# A row must get the same bits in every run, so its batch's size and device follow from the body.
_BATCH_WORK, _MOST_BATCH_ROWS, _FEWEST_GPU_ROWS = 1 << 36, 32, 16
_USUAL_ROWS = 1000
_MOST_LENGTHS = 7
"""Of texts. Each needs a plan, and only so many are kept."""
_CALL_WORK = 1 << 33
"""About a twentieth of a second."""

_known_digests: weakref.WeakKeyDictionary[LazyArray, dict[int, bytes]] = weakref.WeakKeyDictionary()
"""By row. A lazy array never changes, so a later run on the same one need not read its rows."""


@dataclass(frozen=True, eq=False)
class _Results(LazyArray):
    """One end of a body. A list of rows is read at once, so that it fills whole batches."""

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, np.ndarray) and index.ndim == 1 and index.dtype.kind == "i":
            return self.read(index)
        return super().__getitem__(index)


class FrozenBody:
    """Gives a body's results for any rows, and computes only those that no run has yet."""

    def __init__(
        self, document: Document, arrays: Mapping[int, Array], cut: Cut, device: str, is_run: bool
    ) -> None:
        self.stand_ins = {path: -1 - place for place, path in enumerate(cut.ends)}
        """For each end, the id under which `feeds` has its results. No node has such an id."""
        self.unused = cut.unused
        self._document, self._cut = document.without_history(), cut
        self._trimming = Trimming.of(document.graph, cut.inputs, list(cut.ends))
        self.turn_to(arrays)
        size = 1 << max(_BATCH_WORK // cut.work, 1).bit_length() - 1
        on_gpu = may_use_a_gpu(device, cut.work * max(size, _FEWEST_GPU_ROWS), _USUAL_ROWS)
        self._device = device if on_gpu else "cpu"
        self._batch_size = min(max(size, _FEWEST_GPU_ROWS * on_gpu), _MOST_BATCH_ROWS)
        sizes = (end.size * numpy_dtype(str(end.dtype)).itemsize for end in cut.ends.values())
        self._spans = list(pairwise(accumulate(sizes, initial=0)))
        weights = b"".join(weight_digest(required_value(document, leaf)) for leaf in cut.weights)
        ends = [0, self._rows - 1] if is_run else []
        mark = b"".join([b"%d" % self._rows, *(self._read_digest(row) for row in ends)])
        key = cut.structure, weights, self._device
        self._store = store_for(key, self._spans[-1][1], mark if is_run else None)
        self._inference: Inference | None = None
        self.computed_rows = 0
        self.whole_work = self.work = cut.work
        """The multiply-adds for a row: with all its padding, and as the average row is run."""
        if self._trimming is not None:
            width = arrays[self._trimming.input_id].shape[1]
            self.work = max(int(cut.work * self._lengths.mean() / width), 1)
        self.fits = self._rows * self._spans[-1][1] <= MOST_BYTES
        """Whether the results of all rows are within the store's bound."""
        self.rows_a_call = max(_CALL_WORK // self.work, 1)

    @classmethod
    def of(
        cls,
        document: Document,
        arrays: Mapping[int, Array],
        roots: Collection[int],
        device: str,
        changing: Collection[int] = (),
        is_run: bool = False,
    ) -> "FrozenBody | None":
        """The body on the way from these arrays to the `roots`, if it has one worth caching."""
        cut = cut_of(document, arrays, roots, changing)
        return None if cut is None else cls(document, arrays, cut, device, is_run)

    def turn_to(self, arrays: Mapping[int, Array]) -> None:
        """Give the results of other rows from now on. They must have the same types."""
        self._arrays, self._rows = arrays, len(arrays[self._cut.inputs[0]])
        self._slots = np.full(self._rows, -1)
        self._is_met = np.zeros(self._rows, bool)
        if self._trimming is not None:
            self._lengths = self._trimming.lengths(arrays[self._trimming.input_id], _MOST_LENGTHS)
        self._latest: tuple[Array, Array] | None = None
        """The last rows and their records, which each end asks for in turn."""

    def feeds(self) -> dict[int, Array]:
        """The arrays that the rest of the graph reads, with the body's results as lazy ones."""
        feeds = {n: array for n, array in self._arrays.items() if LeafKey(n) not in self.unused}
        for place, (path, end) in enumerate(self._cut.ends.items()):
            dtype = numpy_dtype(str(end.dtype))
            read = partial(self._read, self._spans[place], end.lengths, dtype)
            feeds[self.stand_ins[path]] = _Results(
                read, (self._rows, *end.lengths), dtype
            ).as_array()
        return feeds

    def lacks(self, rows: Array) -> Array:
        """For each of these rows, whether reading it may mean computing it."""
        lacking: Array = self._slots[rows] < 0
        return lacking

    def unmet(self, rows: Array) -> Array:
        """Those of the rows that have not been read yet."""
        unmet: Array = rows[~self._is_met[rows]]
        return unmet

    @property
    def is_full(self) -> bool:
        """Whether the store has no room for more rows, which are then computed at each reading."""
        return self._store.is_full

    def is_finite(self, rows: Array) -> bool:
        feeds = self.feeds()
        return all(np.isfinite(feeds[number][rows]).all() for number in self.stand_ins.values())

    def release_plans(self) -> None:
        """Free the packed weights and the working memory, until another row needs them."""
        self._inference = None

    def records(self, rows: Array) -> Array:
        """The bytes of all ends for each row."""
        if self._latest is not None and np.array_equal(self._latest[0], rows):
            return self._latest[1]
        unkept: dict[int, Array] = {}
        for group, size, length in self._groups(np.unique(rows[self.lacks(rows)])):
            unkept |= self._fill(group.tolist(), size, length)
        records = self._store.read(self._slots[rows])
        for row, record in unkept.items():
            records[rows == row] = record
        self._is_met[rows] = True
        self._latest = rows.copy(), records
        return records

    def _read(
        self, span: tuple[int, int], shape: tuple[int, ...], dtype: np.dtype[Any], rows: Array
    ) -> Array:
        part = np.ascontiguousarray(self.records(rows)[:, slice(*span)])
        return part.view(dtype).reshape(len(rows), *shape)

    def _groups(self, rows: Array) -> Iterator[tuple[Array, int, int]]:
        """Rows to run alike, with the size of their batches and the length of their texts."""
        if self._trimming is None:
            yield rows, self._batch_size, 0
            return
        for length in np.unique(self._lengths[rows]).tolist():
            group = rows[self._lengths[rows] == length]
            size = max(rows_a_batch(length), self._batch_size * (self._device != "cpu"))
            if (room := -len(group) % size) and not self.is_full:
                # The last batch is filled up with texts that would be asked for later.
                waiting = np.flatnonzero((self._lengths == length) & (self._slots < 0))
                others = np.setdiff1d(waiting[: len(group) + room], group)
                group = np.concatenate([group, others[:room]])
            yield group, size, length

    def _fill(self, rows: list[int], size: int, length: int) -> dict[int, Array]:
        """Find or compute these rows. Gives the records of those that the store has no room for."""
        unkept: dict[int, Array] = {}
        waiting: list[tuple[int, bytes, dict[int, Array]]] = []
        for row in rows:
            data: dict[int, Array] = {}
            digest = self._read_digest(row, data)
            if (slot := self._store.slots.get(digest)) is None:
                waiting.append((row, digest, data))
            else:
                self._slots[row] = slot
            if len(waiting) == size or (waiting and row == rows[-1]):
                given = [(number, data) for number, _, data in waiting]
                records = self._compute(given, size, length)
                for (number, name, _), record in zip(waiting, records, strict=False):
                    self._slots[number] = slot = self._store.add(name, record)
                    if slot < 0:
                        unkept[number] = record
                waiting = []
        return unkept

    def _read_digest(self, row: int, data: dict[int, Array] | None = None) -> bytes:
        """The digest of a row's data. What has to be read for it is left in `data`."""
        digests = []
        for node_id in self._cut.inputs:
            lazy = as_lazy(array := self._arrays[node_id])
            known = {} if lazy is None else _known_digests.setdefault(lazy, {})
            if row not in known:
                values = np.asarray(array[row : row + 1])
                known[row] = digest_of([values])
                if data is not None:
                    data[node_id] = values
            digests.append(known[row])
        return b"".join(digests)

    def _compute(self, rows: list[tuple[int, dict[int, Array]]], size: int, length: int) -> Array:
        """The records of up to a batch of rows, each given with those of its data that are read."""
        if self._inference is None:
            wanted = [(path, "") for path in self._cut.ends]
            self._inference = Inference(self._document, wanted, self._device)
        feeds = {}
        for node_id in sorted(self._inference.needed.intersection(self._arrays)):
            array = self._arrays[node_id]
            feeds[node_id] = batch = np.empty((size, *array.shape[1:]), array.dtype)
            for place, (row, data) in enumerate(rows):
                batch[place] = (data[node_id] if node_id in data else array[row : row + 1])[0]
            batch[len(rows) :] = batch[0]
        trimming = self._trimming
        given = feeds if trimming is None else trimming.cut(feeds, length)
        ends: list[Any] = self._inference.run(given, _USUAL_ROWS)
        if trimming is not None:
            ends = list(trimming.restored(ends, feeds[trimming.input_id].shape[1]))
        self.computed_rows += len(rows)
        flat = (end.reshape(size, math.prod(end.shape[1:])) for end in ends)
        return np.concatenate([end.view(np.uint8) for end in flat], axis=1)


def cut_of(
    document: Document,
    arrays: Mapping[int, Array],
    roots: Collection[int],
    changing: Collection[int] = (),
    draws: bool = True,
) -> Cut | None:
    """`find_cut` for a document and its data."""
    if not has_frozen_layers(document.graph) or not all(map(len, arrays.values())):
        return None
    data = {node_id: array_type(array) for node_id, array in arrays.items()}
    stored = {node_id: array_type(value) for node_id, value in input_values(document).items()}
    return find_cut(document.graph, data, stored, roots, changing, draws) if data else None
