import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core import GraphError
from gradloom.core.document.document import Document
from gradloom.core.formats.document_file import encode_document
from gradloom.core.graph.keys import LeafKey

EDITS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9), st.integers(0, 9)), max_size=30)


def edit(document, kind, first, second):
    graph = document.graph
    ids = sorted(graph.nodes)
    if kind == 0 or not ids:
        graph.add_node(["Add", "ReLU", "Parameter"][first % 3])
        return
    node, other = ids[first % len(ids)], ids[second % len(ids)]
    if kind in (1, 2):
        graph.connect(node, other, kind - 1)
    elif kind == 3:
        document.remove_nodes([node])
    elif kind == 4:
        graph.rename(node, f"name {second % 3}")
    elif graph.nodes[node].type == "Parameter":
        document.values.put(LeafKey(node), np.full((2, 2), second, np.float32))
    else:
        document.positions.put(node, (float(first), float(second)))


@given(EDITS)
def test_reverting_every_edit_retraces_the_same_files(tmp_path_factory, edits):
    folder = tmp_path_factory.getbasetemp()
    document = Document()
    history = []
    for arguments in edits:
        before = encode_document(document, folder)
        try:
            with document.journal.transaction() as changes:
                edit(document, *arguments)
        except GraphError:
            assert encode_document(document, folder) == before
        else:
            history.append((before, changes))
    last = encode_document(document, folder)
    redo = []
    for before, changes in reversed(history):
        redo.append(document.journal.revert(changes))
        assert encode_document(document, folder) == before
    for changes in reversed(redo):
        document.journal.revert(changes)
    assert encode_document(document, folder) == last


def edit_all(document, edits):
    for arguments in edits:
        with suppress(GraphError), document.journal.transaction():
            edit(document, *arguments)


def assert_look_ups_match_the_records(graph):
    nodes, edges = list(graph.nodes.values()), sorted(graph.edges.values(), key=lambda e: e.id)
    assert graph.nodes.by_name == {node.name: node for node in nodes}
    assert [n for n in range(70) if graph.holds(n)] == sorted(graph.nodes)
    for node in nodes:
        assert graph.node(node.id) == node
        assert set(graph.nodes) >= {kin.id for kin in graph.of_type(node.type)} >= {node.id}
        assert graph.edges.into(node.id) == {e.port: e for e in edges if e.target == node.id}
        assert graph.edges.out_of(node.id) == [e for e in edges if e.source == node.id]


@pytest.mark.parametrize("copied", [Document.copy, lambda d: pickle.loads(pickle.dumps(d))])
@given(before=EDITS, after=EDITS)
def test_a_copy_is_edited_as_the_original_is_and_apart_from_it(copied, before, after):
    document = Document()
    edit_all(document, before)
    copy = copied(document)
    edit_all(copy, after)
    assert_look_ups_match_the_records(copy.graph)
    assert_look_ups_match_the_records(document.graph)
    edit_all(document, after)
    assert dict(copy.graph.nodes) == dict(document.graph.nodes)
    assert dict(copy.graph.edges) == dict(document.graph.edges)


def test_listeners_hear_whole_edits_only():
    document = Document()
    heard = []
    document.journal.subscribe(heard.append)

    def add_twice(name):
        with document.journal.transaction():
            document.graph.add_node("ReLU", "same")
            document.graph.add_node("ReLU", name)

    with pytest.raises(GraphError):
        add_twice("same")
    add_twice("other")
    assert [[change.new.name for change in changes] for changes in heard] == [["same", "other"]]
