"""Undo and redo that keep the training that has happened since the edit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.state import Moments
from gradloom.core.document.weights import Derivation, ParameterId, WeightStore
from gradloom.core.edits.weight_remap import InputTypes
from gradloom.core.graph.journal import Change, JournalTable
from gradloom.core.graph.records import NodeTable
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder


class Replaced(NamedTuple):
    """A tensor that training has replaced by one of another shape."""

    parameter: ParameterId
    value: Array
    moments: Moments | None


def take_back(document: Document, changes: Sequence[Change]) -> bool:
    """Revert the changes. Says whether any weights stayed as training has since left them."""
    weights, source = document.weights, document.data_source
    in_use = {weights.ids.id_of(key) for key in weights.values}
    with document.journal.transaction():
        _withdraw_copies(weights, changes)
        spared = _overwritten(document, changes)
        document.journal.revert([c for c in changes if (c.table, c.key) not in spared])
        _renew_copies(weights, changes)
        # A layer that could not be lowered when it was grouped had no parameters to rebind.
        moved = added_or_removed(changes)
        weights.leave_calls(
            key
            for key in weights.values.orphans()
            if key.node_id in moved and not moved.isdisjoint(key.calls)
        )
        if document.data_source != source and all(c.key != "preprocessing" for c in changes):
            # Through the setter, which forgets what has since been fitted to other data.
            restored = document.data_source
            document.properties.put("data_source", source)
            document.data_source = restored
    in_use &= {weights.ids.id_of(key) for key in weights.values}
    return any((weights.values, parameter) in spared for parameter in in_use)


def reinstate(document: Document, replaced: Sequence[Replaced], types: InputTypes) -> None:
    """Put replaced tensors back where they fit the graph again, and the present ones do not."""
    weights, leaves = document.weights, lower(document.graph, Feeder(types)).leaves
    for parameter, value, moments in reversed(replaced):
        key = weights.ids.key_of(parameter)
        leaf, held = leaves.get(key), weights.values.get(key, value)
        if leaf is not None and value.shape == leaf.type.shape != held.shape:
            weights.values.put(key, value)
            weights.moments.put(key, moments)


def added_or_removed(changes: Sequence[Change]) -> set[int]:
    """The nodes that entered or left a graph, which includes those that moved to another."""
    return {
        change.key
        for change in changes
        if isinstance(change.table, NodeTable) and (change.old is None or change.new is None)
    }


def _net(changes: Sequence[Change], table: JournalTable[Any, Any]) -> dict[Any, tuple[Any, Any]]:
    """What each entry was before the first change and after the last."""
    net: dict[Any, tuple[Any, Any]] = {}
    for change in changes:
        if change.table is table:
            net[change.key] = net.get(change.key, (change.old,))[0], change.new
    return net


def _overwritten(document: Document, changes: Sequence[Change]) -> set[tuple[object, Any]]:
    """The entries among these changes that training has replaced since."""
    weights = document.weights
    values, derived = weights.values.by_id, _net(changes, weights.derivations)
    # Weights of another shape will not fit once the edit is taken back. An edit that derives a
    # value resizes nothing: there it is the old value that did not fit.
    misfits = {
        parameter
        for parameter, (old, _) in _net(changes, weights.values).items()
        if old is not None and values.get(parameter, old).shape != old.shape
    } - derived.keys()
    properties = _net(changes, document.properties)
    trained = {"progress"} if "data_source" in properties else {"progress", "preprocessing"}
    kept = misfits | (properties.keys() - trained)
    tables: list[JournalTable[Any, Any]] = [weights.values, weights.moments, weights.input_ranges]
    tables += weights.splits, document.plotted, document.properties
    return {
        (table, key)
        for table in tables
        for key, (_, left) in _net(changes, table).items()
        if key not in kept and (now := table.stored(key)) is not None and now is not left
    }


def _withdraw_copies(weights: WeightStore, changes: Sequence[Change]) -> None:
    """Undoing the edit that untied shared weights removes the copies, however they have trained."""
    for copy, (old, new) in _net(changes, weights.derivations).items():
        if old is None and new is not None and new.source != copy:
            weights.derivations.put(copy, Derivation(new.source, weights.values.stored(new.source)))
            weights.values.store(copy, None)
            weights.moments.store(copy, None)


def _renew_copies(weights: WeightStore, changes: Sequence[Change]) -> None:
    """Redoing it copies again, if the shared weights have been trained in between."""
    # The undo's first change to a derivation is the note that `_withdraw_copies` made.
    noted = {c.key: c.new for c in reversed(changes) if c.table is weights.derivations}
    for copy, (_, new) in _net(changes, weights.derivations).items():
        if new is None and noted[copy] is not None:
            source, value = noted[copy]
            if source != copy and weights.values.stored(source) is not value:
                weights.values.store(copy, weights.values.stored(source))
                weights.moments.store(copy, weights.moments.stored(source))
