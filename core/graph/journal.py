"""The journal: it records each edit as changes to keyed tables, for events, undo and rollback."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

Key = TypeVar("Key", bound=Hashable)
Entry = TypeVar("Entry")


@dataclass(frozen=True, slots=True)
class Change:
    """One entry of a table went from `old` to `new`; None means absent."""

    table: "JournalTable[Any, Any]"
    key: Any
    old: Any
    new: Any


Listener = Callable[[Sequence[Change]], None]


class Journal:
    """The change log that a document's tables share."""

    def __init__(self) -> None:
        self.revision = 0
        """Grows with every change."""
        self._pending: list[Change] = []
        self._depth = 0
        self._listeners: list[Listener] = []

    def subscribe(self, listener: Listener) -> None:
        """Call `listener` with the changes of each finished edit."""
        self._listeners.append(listener)

    def unsubscribe(self, listener: Listener) -> None:
        self._listeners.remove(listener)

    @contextmanager
    def transaction(self) -> Iterator[list[Change]]:
        """Group changes into one edit that happens whole or not at all.

        The yielded list holds them once the block ends.
        """
        start = len(self._pending)
        changes: list[Change] = []
        self._depth += 1
        try:
            yield changes
            changes.extend(self._pending[start:])
        except BaseException:
            self._restore(self._pending[start:])
            del self._pending[start:]
            raise
        finally:
            self._depth -= 1
        self._publish()

    def revert(self, changes: Sequence[Change]) -> list[Change]:
        """Undo an edit. Reverting the result redoes it."""
        with self.transaction() as undone:
            self._restore(changes)
        return undone

    def record(self, change: Change) -> None:
        self.revision += 1
        self._pending.append(change)
        self._publish()

    def _restore(self, changes: Sequence[Change]) -> None:
        for change in reversed(changes):
            change.table.store(change.key, change.old)

    def _publish(self) -> None:
        if self._depth == 0 and self._pending:
            changes, self._pending = self._pending, []
            for listener in list(self._listeners):
                listener(changes)

    def __getstate__(self) -> dict[str, Any]:
        # A copy, or a document sent to another process, leaves its views behind.
        return {**self.__dict__, "_pending": [], "_depth": 0, "_listeners": []}


class JournalTable(Mapping[Key, Entry], Generic[Key, Entry]):
    """A mapping of immutable entries whose changes are journalled."""

    # Tables are told apart by identity, as in `change.table is document.positions`.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, journal: Journal) -> None:
        self.revision = 0
        self._journal = journal
        self._entries: dict[Key, Entry] = {}

    def put(self, key: Key, entry: Entry | None) -> None:
        """Set an entry, or remove it with None."""
        self.store(key, entry)

    def stored(self, key: Key) -> Entry | None:
        """The entry under the key that a `Change` holds, which a subclass may hide or translate."""
        return self._entries.get(key)

    def store(self, key: Key, entry: Entry | None) -> None:
        """As `put`, under the key that a `Change` holds."""
        old = self._entries.get(key)
        if old is entry:
            return
        if entry is None:
            del self._entries[key]
        else:
            self._entries[key] = entry
        self.revision += 1
        self._reindex(old, entry)
        self._journal.record(Change(self, key, old, entry))

    def put_all(self, entries: Mapping[Key, Entry]) -> None:
        for key, entry in entries.items():
            self.put(key, entry)

    def replace_with(self, entries: Mapping[Key, Entry]) -> None:
        """Store these entries, and remove all others."""
        for key in [key for key in self._entries if key not in entries]:
            self.store(key, None)
        for key, entry in entries.items():
            self.store(key, entry)

    def take_from(self, other: Self) -> None:
        """Make this table a copy, as an edit."""
        self.replace_with(other._entries)

    def fill_from(self, other: Self) -> None:
        """Make this empty table a copy. It is no edit, so the journal does not hear of it."""
        self._entries = dict(other._entries)
        self.revision += 1
        self._index_like(other)

    def has_entries_of(self, other: Self) -> bool:
        return self._entries == other._entries

    def _reindex(self, old: Entry | None, new: Entry | None) -> None:
        """Lets a subclass keep its look-ups in step."""

    def _index_like(self, other: Self) -> None:
        """Lets a subclass copy its look-ups, which is quicker than making them again."""
        for entry in other._entries.values():
            self._reindex(None, entry)

    def __getitem__(self, key: Key) -> Entry:
        return self._entries[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
