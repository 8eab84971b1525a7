"""The stores of what frozen bodies have computed, which outlive a run.

A store belongs to a digest of a body's operations and weights, and files a row's results under a
digest of that row's data. So no edit has to tell it anything, and it cannot give a stale result.
"""

import hashlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterable

import numpy as np

from gradloom.core.base.array_cache import is_on_disk, new_array
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import RunError
from gradloom.core.base.mapped import byte_blocks

MOST_BYTES = 8 * 1024**3
"""Of one store. All but its first block lie on disk."""
_BLOCK_BYTES = 64 * 1024**2
_MOST_ROWS = 1 << 20
"""The index takes about 150 bytes for each."""
_MOST_STORES = 2


class RowStore:
    """Records of equal size, each in a slot that a digest finds. Threads may share it."""

    def __init__(self, record_bytes: int) -> None:
        self.slots: dict[bytes, int] = {}
        self.is_full = False
        self.data_mark: bytes | None = None
        """Tells the data of the last run that used it from other data."""
        self._shape = max(_BLOCK_BYTES // record_bytes, 1), record_bytes
        self._blocks: list[Array] = []
        self._lock = threading.Lock()

    @property
    def is_large(self) -> bool:
        return len(self._blocks) > 1 or self.is_full

    def add(self, digest: bytes, record: Array) -> int:
        """The record's slot, or -1 if there is no room for it."""
        with self._lock:
            if digest not in self.slots:
                block, place = divmod(len(self.slots), self._shape[0])
                self.is_full = (
                    self.is_full
                    or len(self.slots) >= _MOST_ROWS
                    or (block == len(self._blocks) and not self._grow())
                )
                if self.is_full:
                    return -1
                self._blocks[block][place] = record
                self.slots[digest] = len(self.slots)
            return self.slots[digest]

    def read(self, slots: Array) -> Array:
        """The records in these slots. That of -1 is left unset."""
        blocks, places = np.divmod(slots, self._shape[0])
        if len(self._blocks) == 1 and not blocks.any():
            return np.take(self._blocks[0], places, axis=0)
        records = np.empty((len(slots), self._shape[1]), np.uint8)
        for block in np.unique(blocks[slots >= 0]):
            records[blocks == block] = self._blocks[block][places[blocks == block]]
        return records

    def _grow(self) -> bool:
        if (len(self._blocks) + 1) * self._shape[0] * self._shape[1] > MOST_BYTES:
            return False
        try:
            block = (new_array if self._blocks else np.empty)(self._shape, np.dtype(np.uint8))
        except (RunError, MemoryError):
            return False
        if self._blocks and not is_on_disk(block):  # the disk is full
            return False
        self._blocks.append(block)
        return True


_stores: OrderedDict[Hashable, RowStore] = OrderedDict()
_stores_lock = threading.Lock()
_weight_digests: dict[int, bytes] = {}
"""By the id of an array, for as long as it lives. A document never changes one in place."""


def store_for(body: Hashable, record_bytes: int, data_mark: bytes | None) -> RowStore:
    """The store of this body. A large one makes way if a run comes with other data."""
    with _stores_lock:
        store = _stores.pop(body, None)
        if store is not None and data_mark and store.data_mark not in (None, data_mark):
            store = None if store.is_large else store
        _stores[body] = store = store or RowStore(record_bytes)
        store.data_mark = data_mark or store.data_mark
        while len(_stores) > _MOST_STORES:
            _stores.popitem(last=False)
        return store


def digest_of(arrays: Iterable[Array]) -> bytes:
    """A digest of the arrays' elements, whichever way they lie in memory."""
    digest = hashlib.sha256()
    for array in arrays:
        for block in byte_blocks(array):
            digest.update(block.data)
    return digest.digest()


def weight_digest(array: Array) -> bytes:
    if (digest := _weight_digests.get(id(array))) is None:
        # Rearranging a transposed weight would take longer than hashing it does.
        order = np.argsort(array.strides, kind="stable")[::-1]
        digest = _weight_digests[id(array)] = digest_of([order, array.transpose(order)])
        weakref.finalize(array, _weight_digests.pop, id(array), None).atexit = False
    return digest
