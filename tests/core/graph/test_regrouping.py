"""Setups that differ in their blocks are compared, and restored, node by node."""

import numpy as np
import pytest

from gradloom.core.document.runs import RunRecord
from gradloom.core.edits.differences import differences
from gradloom.core.edits.freezing import set_frozen
from gradloom.core.edits.grouping import group, ungroup
from gradloom.core.edits.interfaces import rename
from gradloom.core.edits.restoring import restore_run
from gradloom.core.formats.document_file import encode_document
from gradloom.core.formats.examples import open_document
from gradloom.core.graph.keys import LeafKey


@pytest.fixture
def flat():
    return open_document("example:xor")


def grouped(flat):
    """With 'hidden' and its activation in a block."""
    document = flat.copy()
    hidden = document.graph.find("hidden").id
    group(document, document.graph, [hidden, *document.graph.children(hidden)])
    return document


def told(before, after):
    files = encode_document(before), encode_document(after)
    briefs = [difference.brief for difference in differences(before, after)]
    assert (encode_document(before), encode_document(after)) == files
    return briefs


def test_freezing_a_block_is_one_difference_though_its_subgraph_is_copied():
    thawed = open_document("example:resnet")
    calls, frozen = thawed.graph.of_type("Call"), thawed.copy()
    for count, call in enumerate(calls, 1):
        set_frozen(frozen, [call.id], True)
        assert told(thawed, frozen) == [f"{call.name} frozen" for call in calls[:count]]
    changed = frozen.copy()
    set_frozen(changed, [calls[0].id], False)
    assert told(frozen, changed) == [f"{calls[0].name} unfrozen"]


def test_grouping_is_one_difference_and_hides_no_other(flat):
    document = grouped(flat)
    assert told(flat, document) == ["block grouped"]
    document.set_settings(flat.graph.find("hidden").id, {"units": 3})
    assert told(flat, document) == ["block grouped", "hidden units 8 → 3"]
    assert told(document, flat) == ["block ungrouped", "hidden units 3 → 8"]


def test_a_block_of_blocks_is_followed(flat):
    inner = grouped(flat)
    outer = inner.copy()
    call = group(outer, outer.graph, [outer.graph.find("block").id])
    assert told(inner, outer) == ["block_2 grouped"]
    assert sorted(told(flat, outer)) == ["block grouped", "block_2 grouped"]
    ungroup(outer, call)
    assert told(inner, outer) == []


def test_a_renamed_block_is_the_same_block(flat):
    before = grouped(flat)
    after = before.copy()
    rename(after, "block", "encoder")
    assert told(before, after) == ["subgraph encoder renamed"]


def test_imported_weights_are_stored_once_and_outlast_restoring_a_run_from_before_the_block(flat):
    start, imported = LeafKey(flat.graph.find("hidden").id, "weight").start, np.ones((2, 8), "f4")
    flat.values.put(start, imported)
    document = grouped(flat)
    assert sum(value.shape == imported.shape for value in document.values.values()) == 1
    restore_run(document, RunRecord(1, "Run 1", flat.without_history(tensors=False)))
    assert dict(document.values) == {start: imported}
