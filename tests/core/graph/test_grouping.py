"""Grouping, ungrouping, reusing and expanding change neither weights nor outputs."""

import random
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import SGD, Adam, ComputeGraph, analyze, fit, predict
from gradloom.core.base.errors import GraphError
from gradloom.core.data import load_dataset
from gradloom.core.document.notes import Note
from gradloom.core.edits.anatomy import has_anatomy
from gradloom.core.edits.expanding import expand, look_inside
from gradloom.core.edits.grouping import group, ungroup
from gradloom.core.edits.interfaces import rename, reuse, swap_ports
from gradloom.core.edits.undoing import take_back
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import EXAMPLES, open_document
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.declaration import Family

RANDOM = np.random.default_rng(0)
DATA = {name: RANDOM.normal(size=(8, 3)).astype("float32") for name in "xy"}


def around(document):
    return ComputeGraph._around(document, "cpu")


def reopened(document):
    return decode_document(encode_document(document))


def outputs(document, data=DATA):
    return predict(around(reopened(document)), data)


def train(document, data=DATA, epochs=2, optimizer=None):
    optimizer = optimizer or Adam(0.02)
    return fit(around(document), data, optimizer=optimizer, batch_size=4, epochs=epochs).losses


def ids(graph, *names):
    return [graph.find(name).id for name in names]


def grow(rng, graph, values, callees, count):
    for _ in range(count):
        a, b = rng.choice(values), rng.choice(values)
        kind = rng.choice(["Dense", "Dense", "Add", "Swish", "Tuple", *["Call"] * len(callees)])
        if kind == "Dense":
            values.append(graph.add_node(kind, a, units=3, trainable=rng.random() < 0.8))
        elif kind == "Tuple":
            pair = graph.add_node(kind, a, b)
            values.append(graph.add_node("Element", pair, index=rng.choice([0, -1])))
        elif kind == "Call":
            given = rng.choice([(a, b), (graph.add_node("Tuple", a, b),)])
            settings = {"subgraph": rng.choice(callees), "share_weights": rng.random() < 0.3}
            call = graph.add_node(kind, *given, **settings)
            values.append(graph.add_node("Add", *call.unpack()))
        else:
            values.append(graph.add_node(kind, *(a, b)[: 1 + (kind == "Add")]))
    return values


def random_document(rng):
    graph, callees = ComputeGraph("cpu"), []
    for name in ("inner", "outer"):
        sub = graph.subgraph(name)
        values = grow(rng, sub, [sub.add_argument(("batch", 3)) for _ in "ab"], callees, 3)
        sub.add_output(sub.add_node("Dense", values[-1], units=3))
        sub.add_output(rng.choice(values))
        callees.append(name)
    x, y = (graph.add_input(("batch", 3), name=name) for name in "xy")
    first = graph.add_node("Call", x, x, subgraph="outer").unpack()
    values = grow(rng, graph, [x, *first], callees, 4)
    last = graph.add_node("Dense", graph.add_node("Add", values[-1], first[0]), units=3)
    graph.add_node("MeanSquaredError", last, y)
    return graph._document


def random_edit(rng, document, kinds=("group", "group", "ungroup", "expand")):
    """The changes, if it was not refused. Tied weights are not untied, since that shows later."""
    root = document.graph
    graph = rng.choice([root, *root.subgraphs.values()])
    nodes, kind = graph.by_age(), rng.choice(kinds)
    calls = [n for n in graph.of_type("Call") if not n.settings["share_weights"]]
    layers = [n for n in nodes if has_anatomy(n)]
    before = encode_document(document)
    try:
        with document.journal.transaction() as changes:
            if kind == "ungroup" and calls:
                ungroup(document, rng.choice(calls).id)
            elif kind == "expand" and layers:
                expand(document, rng.choice(layers).id)
            else:
                start = rng.randrange(len(nodes))
                group(document, graph, [n.id for n in nodes[start : start + rng.randint(1, 5)]])
    except GraphError:
        assert encode_document(document) == before
        return []
    return changes


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_keep_outputs_and_training_and_can_be_undone(seed):
    rng = random.Random(seed)
    document = random_document(rng)
    if seed % 2:
        train(document)
    twin, first = reopened(document), encode_document(document)
    edits = [random_edit(rng, document) for _ in range(6)]
    last = encode_document(document)
    assert last != first
    np.testing.assert_allclose(outputs(document), outputs(twin), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(train(reopened(document)), train(twin), rtol=1e-3)
    undone = [document.journal.revert(changes) for changes in reversed(edits)]
    assert encode_document(document) == first
    for changes in reversed(undone):
        document.journal.revert(changes)
    assert encode_document(document) == last


@pytest.mark.parametrize("seed", [*range(4), 21])
def test_undo_and_redo_keep_what_was_learned_in_between(seed):
    rng = random.Random(seed)
    document = random_document(rng)
    if seed % 2:
        train(document)
    edits = [random_edit(rng, document) for _ in range(3)]
    for _ in ("undo", "redo"):
        train(document, epochs=1)
        learned, flipped = outputs(document), []
        for changes in reversed(edits):
            with document.journal.transaction() as undone:
                take_back(document, changes)
            flipped.append(undone)
        edits = flipped
        np.testing.assert_allclose(outputs(document), learned, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in ("broken", "gan")])
def test_an_example_survives_expanding_grouping_and_ungrouping(name):
    document = open_document(f"example:{name}")
    root, rng = document.graph, random.Random(name)
    arrays = load_dataset(document).arrays(root)
    data = {root.nodes[node_id].name: array[:4] for node_id, array in arrays.items()}
    if rng.random() < 0.5:
        train(document, data, 1, SGD(1e-3))
    expected = outputs(document, data)
    for graph in (root, *root.subgraphs.values()):
        for node in filter(has_anatomy, graph.by_age()):
            if look_inside(document, (node.id,)).obstacle is None:
                expand(document, node.id)
    np.testing.assert_allclose(outputs(document, data), expected, rtol=1e-4, atol=1e-5)
    calls = [group(document, g, list(g.nodes)) for g in (root, *root.subgraphs.values())]
    np.testing.assert_allclose(outputs(document, data), expected, rtol=1e-4, atol=1e-5)
    for call in calls:
        ungroup(document, call)
    np.testing.assert_allclose(outputs(document, data), expected, rtol=1e-4, atol=1e-5)


def one_layer(kind):
    settings = {"MultiHeadAttention": {"heads": 2, "causal": True}, "LSTM": {"units": 3}}
    x = RANDOM.uniform(-0.9, 0.9, (8, 4, 4, 4) if "2D" in kind else (8, 5, 4)).astype("float32")
    x = x[:, 0] if kind == "PiecewiseLinear" else x
    data = {"x": RANDOM.integers(0, 9, (8, 5)) if kind == "Embedding" else x}
    if NODE_TYPES[kind].required_ports == 2:
        data["y"] = RANDOM.integers(0, 4, (8, 5)) if kind == "CrossEntropy" else abs(x)
    graph = ComputeGraph("cpu")
    given = [
        graph.add_input(("batch", *a.shape[1:]), name=n, dtype=a.dtype) for n, a in data.items()
    ]
    if kind != "Embedding":
        given[0] = graph.add_node("Dense", given[0], units=4)
    layer = graph.add_node(kind, *given, name="layer", **settings.get(kind, {}))
    if not NODE_TYPES[kind].is_loss:
        graph.add_node("Loss", graph.add_node("Square", layer))
    return graph._document, layer.id, data


WHOLE = {"ReLU", "Sigmoid", "Tanh", "Softplus", "Softmax", "LogSoftmax", "BinaryCrossEntropy"}
WHOLE |= {"Conv1D", "Conv2D", "ConvTranspose2D", "MaxPool2D", "AvgPool2D", "Dropout", "BatchNorm"}
WHOLE |= {"PiecewiseLinear", "Disagreement"}
FAMILIES = (Family.LAYERS, Family.ACTIVATIONS, Family.LOSSES)


@pytest.mark.parametrize("kind", [n for n, t in NODE_TYPES.items() if t.family in FAMILIES])
def test_a_layer_expands_exactly_or_says_why_not(kind):
    document, layer, data = one_layer(kind)
    twin, before = reopened(document), encode_document(document)
    anatomy = look_inside(document, (layer,))
    assert anatomy.types.keys() >= anatomy.document.graph.nodes.keys() - {
        node.id for node in anatomy.document.graph.of_type("While")
    }
    if kind in WHOLE:
        with pytest.raises(GraphError, match=r"cannot be expanded: it"):
            expand(document, layer)
        assert encode_document(document) == before
        return
    assert encode_document(document) == before
    expand(document, layer)
    assert analyze(around(document), data).errors == []
    np.testing.assert_allclose(outputs(document, data), outputs(twin, data), rtol=1e-5, atol=1e-6)
    losses = [train(each, data, 2, SGD(0.1)) for each in (reopened(document), twin)]
    np.testing.assert_allclose(*losses, rtol=1e-4)


@pytest.fixture
def chain():
    graph = ComputeGraph("cpu")
    x, y = (graph.add_input(("batch", 3), name=name) for name in "xy")
    a = graph.add_node("Dense", x, units=3, name="a")
    b = graph.add_node("BatchNorm", a, name="b")
    c = graph.add_node("Sub", b, a, name="c")
    graph.add_node("MeanSquaredError", c, y, name="loss")
    return graph._document


def test_a_cycle_is_refused_and_the_ends_stay_outside(chain):
    root = chain.graph
    with pytest.raises(GraphError, match="cycle: 'b' would both feed"):
        group(chain, root, ids(root, "a", "c"))
    group(chain, root, list(root.nodes))
    assert set(root.nodes.by_name) == {"x", "y", "loss", "block"}


def test_all_that_belongs_to_a_node_comes_back_from_a_renamed_block(chain):
    train(chain)
    root, graph = chain.graph, around(chain)
    for name, array in DATA.items():
        graph.set_input(name, array)
    graph.forward()
    graph.backward()
    root.set_bypassed(root.find("c").id, True)
    chain.mute(root.find("a").id, "overflow")
    note = chain.add_note(Note("why", 0, 0, 9, 9))
    before = chain.copy()
    call = group(chain, root, ids(root, "a", "b", "c"), [note])
    rename(chain, "block", "trunk")
    assert (root.nodes[call].name, chain.notes[note].subgraph) == ("trunk", "trunk")
    ungroup(chain, call)
    assert root.by_age() == before.graph.by_age()
    assert not root.subgraphs
    assert list(chain.notes.values()) == list(before.notes.values())
    for name in ("values", "gradients", "moments", "muted"):
        old, new = getattr(before, name), getattr(chain, name)
        assert old
        assert old.keys() == new.keys()
        assert all(new[key] is old[key] for key in old)


def test_a_bypassed_layer_keeps_its_starting_weights(chain):
    root, expected = chain.graph, outputs(chain)
    (layer,) = ids(root, "a")
    root.set_bypassed(layer, True)
    group(chain, root, [layer])
    root.subgraphs["block"].set_bypassed(layer, False)
    np.testing.assert_array_equal(outputs(chain), expected)


@pytest.mark.parametrize("share", [False, True])
def test_another_call_has_the_same_weights_or_new_ones(chain, share):
    root, expected = chain.graph, outputs(chain)
    call = group(chain, root, ids(root, "a", "b", "c"))
    again = reuse(chain, call, share)
    np.testing.assert_array_equal(outputs(chain), expected)
    root.connect(root.find("x").id, again, 0)
    root.connect(again, root.find("loss").id, 0)
    assert np.array_equal(outputs(chain), expected) == share


@pytest.mark.parametrize(("kind", "members"), [("Argument", ["c"]), ("Output", ["a", "b"])])
def test_reordering_ports_rewires_the_calls(chain, kind, members):
    expected = outputs(chain)
    group(chain, chain.graph, ids(chain.graph, *members))
    block = chain.graph.subgraphs["block"]
    first, second = block.of_type(kind)
    swap_ports(chain, first.id, second.id)
    assert block.of_type(kind) == [replace(second, id=first.id), replace(first, id=second.id)]
    np.testing.assert_array_equal(outputs(chain), expected)


def test_ungrouping_a_call_that_shares_copies_its_weights(chain):
    root, expected = chain.graph, outputs(chain)
    call = group(chain, root, ids(root, "a", "b", "c"))
    again = reuse(chain, call, share=True)
    root.connect(root.find("x").id, again, 0)
    assert ungroup(chain, call).was_tied
    np.testing.assert_array_equal(outputs(chain), expected)
    root.connect(again, root.find("loss").id, 0)
    np.testing.assert_array_equal(outputs(chain), expected)
