"""A fragment computes in its new home what it did in the old."""

import numpy as np
import pytest

from gradloom.core import ComputeGraph, GraphError, predict
from gradloom.core.data import load_dataset
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import leaf_value, set_leaf
from gradloom.core.edits.fragments import extract, free_name, insert
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import open_document
from gradloom.core.graph.keys import LeafKey
from gradloom.core.lowering.lower import lower


def through_a_file(document, node_ids, **options):
    return decode_document(encode_document(extract(document, node_ids, **options)))


@pytest.mark.parametrize("name", ["digits", "resnet", "vae", "newton", "transformer"])
def test_a_graph_with_stored_weights_predicts_the_same_in_another_document(name):
    old, new = open_document(f"example:{name}"), Document(seed=5)
    arrays = load_dataset(old).arrays(old.graph)
    data = {old.graph.nodes[node_id].name: array[:8] for node_id, array in arrays.items()}
    for leaf in lower(old.graph).leaves.values():
        if leaf.role != "input":
            set_leaf(old, leaf, leaf_value(old, leaf) + 0.01)
    new.graph.add_node("ReLU")  # so that no id stays the same
    insert(new, new.graph, through_a_file(old, old.graph.nodes), (0, 0))
    expected, found = (predict(ComputeGraph._around(d, "cpu"), data) for d in (old, new))
    np.testing.assert_array_equal(found, expected)


def test_a_subgraph_is_used_again_unless_it_has_changed():
    document = open_document("example:resnet")
    graph, (name,) = document.graph, document.graph.subgraphs
    fragment = through_a_file(document, [graph.of_type("Call")[0].id])
    insert(document, graph, fragment, (0, 0))
    assert list(graph.subgraphs) == [name]
    graph.subgraphs[name].add_node("Tanh")
    calls = [insert(document, graph, fragment, (0, 0)).popitem()[1] for _ in range(2)]
    assert [graph.nodes[call].callees for call in calls] == [[f"{name}_2"]] * 2


def test_a_call_cannot_be_put_inside_itself_and_nothing_changes():
    document = open_document("example:resnet")
    before, call = encode_document(document), document.graph.of_type("Call")[0]
    body = document.graph.subgraphs[call.callees[0]]
    with pytest.raises(GraphError, match="cannot call itself"):
        insert(document, body, extract(document, [call.id]), (0, 0), (call.id,))
    assert encode_document(document) == before


def test_a_layer_inside_a_call_brings_that_calls_weights():
    document = open_document("example:resnet")
    calls = [node.id for node in document.graph.of_type("Call")]
    (body,) = document.graph.subgraphs.values()
    layer = body.of_type("Conv2D")[0].id
    for call in calls:
        document.values.put(LeafKey(layer, "weight", (call,)), np.full(2, call, np.float32))
    fragment = through_a_file(document, [layer], at=(calls[1],))
    new = insert(document, document.graph, fragment, (30, 40))[layer]
    assert document.values[LeafKey(new, "weight")].tolist() == [calls[1]] * 2
    assert document.positions[new] == (30, 40)


def test_names_count_on():
    taken = {"hidden", "conv1", "conv2", "ReLU_9"}
    expected = ["hidden_2", "conv3", "ReLU_10", "new"]
    assert [free_name(name, taken) for name in ("hidden", "conv1", "ReLU_9", "new")] == expected
