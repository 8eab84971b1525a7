"""Takes an edit back without taking back the training that has happened since."""

from collections.abc import Sequence
from typing import Any

from gradloom.core.document.document import Document
from gradloom.core.graph.journal import Change, JournalTable
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeTable


def take_back(document: Document, changes: Sequence[Change]) -> bool:
    """Revert the changes. Says whether any weights stayed as training has since left them."""
    spared = _overwritten(document, changes)
    trained = {key for table, key in spared if table is document.values}
    learned = {key: (value, document.moments.get(key)) for key, value in document.values.items()}
    source = document.data_source
    with document.journal.transaction():
        document.journal.revert([c for c in changes if (c.table, c.key) not in spared])
        for old_key, key in moved_weights(document, changes).items():
            if key in trained:
                _move(document, key, old_key, learned[key])
        _rehouse_orphans(document, come_or_gone(changes))
        if document.data_source != source and all(c.key != "preprocessing" for c in changes):
            # Through the setter, which forgets what has since been fitted to other data.
            restored = document.data_source
            document.properties.put("data_source", source)
            document.data_source = restored
    return any(document.knows(key) for key in trained)


def come_or_gone(changes: Sequence[Change]) -> set[int]:
    """The nodes that were added, removed, or moved to another level."""
    return {
        change.key
        for change in changes
        if isinstance(change.table, NodeTable) and (change.old is None or change.new is None)
    }


def moved_weights(document: Document, changes: Sequence[Change]) -> dict[LeafKey, LeafKey]:
    """The new key of each tensor that an edit such as grouping has filed under another."""
    if recorded := {
        (move.old if change.new else move.new): (move.new if change.new else move.old)
        for change in changes
        if change.table is document.moves
        for move in change.new or change.old
        if not move.is_copy
    }:
        return recorded
    net = _net(changes, document.values)
    arrived = {key: new for key, (old, new) in net.items() if old is None and new is not None}
    by_array = {id(array): key for key, array in arrived.items()}
    by_owner = {(key.node_id, key.part): key for key in arrived}
    nodes = come_or_gone(changes)
    # Starting values are written down as they move, and had no entry before.
    unwritten = {
        key._replace(calls=tuple(call for call in key.calls if call not in nodes)): key
        for key in arrived
        if key.node_id in nodes and not nodes.isdisjoint(key.calls)
    }
    return {key: home for key, home in unwritten.items() if key not in net} | {
        key: home
        for key, (old, new) in net.items()
        if old is not None
        and new is None
        and (home := by_owner.get((key.node_id, key.part)) or by_array.get(id(old)))
    }


def _net(changes: Sequence[Change], table: JournalTable[Any, Any]) -> dict[Any, tuple[Any, Any]]:
    """What each entry was before the first change and after the last."""
    net: dict[Any, tuple[Any, Any]] = {}
    for change in changes:
        if change.table is table:
            net[change.key] = net.get(change.key, (change.old,))[0], change.new
    return net


def _overwritten(document: Document, changes: Sequence[Change]) -> set[tuple[object, Any]]:
    values, properties = _net(changes, document.values), _net(changes, document.properties)
    # Weights of another shape will not fit once the edit is taken back.
    misfits = {
        key
        for key, (old, _) in values.items()
        if old is not None and key in document.values and document.values[key].shape != old.shape
    }
    names = {"progress", "split_history"}
    if "data_source" not in properties:
        names.add("preprocessing")
    nets: dict[JournalTable[Any, Any], dict[Any, tuple[Any, Any]]] = {
        document.values: values,
        document.moments: _net(changes, document.moments),
        document.plotted: _net(changes, document.plotted),
        document.properties: {name: properties[name] for name in names & properties.keys()},
    }
    return {
        (table, key)
        for table, net in nets.items()
        for key, (_, left) in net.items()
        if key not in misfits and table.get(key) is not left and key in table
    }


def _rehouse_orphans(document: Document, relocated: set[int]) -> None:
    """Training is no undo step, so a node may have gained weights since it was added or moved."""
    holds = document.graph.holds
    for key in [key for key in document.values if not document.knows(key)]:
        home = key._replace(calls=tuple(filter(holds, key.calls)))
        if key.node_id in relocated and holds(key.node_id) and home not in document.values:
            _move(document, key, home, (document.values[key], document.moments.get(key)))
    for table in document.tensor_tables:
        for key in [key for key in table if not document.knows(key)]:
            table.put(key, None)


def _move(document: Document, key: LeafKey, home: LeafKey, entries: tuple[Any, Any]) -> None:
    tables: tuple[JournalTable[LeafKey, Any], ...] = (document.values, document.moments)
    for table, entry in zip(tables, entries, strict=True):
        table.put(key, None)
        table.put(home, entry)
