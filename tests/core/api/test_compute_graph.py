import copy
import pickle

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, DataError, GradloomError, GraphError, RunError


@pytest.fixture
def g():
    g = ComputeGraph()
    g.add_input((3, 4), name="Input")
    g.add_input((4, 3), requires_grad=True, name="Weight")
    g.add_input((3, 3), name="Label")
    g.add_node("MatMul", "Input", "Weight", name="MatMul")
    g.add_node("ReLU", "MatMul")
    g.add_node("MeanSquaredError", "ReLU_1", "Label")
    g.randomize_all(seed=0)
    return g


def test_a_step_by_hand_then_save_and_load(g, tmp_path):
    x, w, label = (g[name].value for name in ("Input", "Weight", "Label"))
    g.forward()
    g.backward()
    gradient = x.T @ (2 * (x @ w - label) / 9)
    assert g.get_loss() == pytest.approx(np.mean((x @ w - label) ** 2))
    np.testing.assert_allclose(g.get_output(), x @ w, rtol=1e-6)
    assert g["Input"].gradient is None
    g.update(SGD(0.01))
    g.save(tmp_path / "model.json")
    loaded = ComputeGraph.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded["Weight"].value, w - 0.01 * gradient, rtol=1e-6)
    np.testing.assert_allclose(loaded["Weight"].gradient, gradient, rtol=1e-5)
    assert loaded.edges == g.edges


def test_a_node_describes_itself(g):
    node = g["MatMul"]
    assert (node.operation, node.parents, node.children) == (
        "MatMul",
        ["Input", "Weight"],
        ["ReLU_1"],
    )
    assert (node.shape, node.dtype, node.is_leaf, node.requires_grad) == (
        (3, 3),
        "float32",
        False,
        True,
    )
    assert (node.value, node.gradient) == (None, None)
    assert (g["Weight"].operation, g["Weight"].is_leaf, g["Input"].requires_grad) == (
        "Parameter",
        True,
        False,
    )
    g.rename(node, "product")
    assert (node.name, g["product"].id, g["ReLU_1"].parents) == ("product", node.id, ["product"])
    assert "product" in g
    assert "MatMul" not in g


def test_values_are_copies(g):
    given = np.ones((3, 4), np.float32)
    g.set_input("Input", given)
    given[:] = 5
    g["Input"].value[:] = 7
    assert (g["Input"].value == 1).all()


def test_leaf_gradients_add_up_until_zeroed(g):
    g.forward()
    g.backward()
    once, inner = g["Weight"].gradient, g["MatMul"].gradient
    g.backward()
    np.testing.assert_array_equal(g["Weight"].gradient, 2 * once)
    np.testing.assert_array_equal(g["MatMul"].gradient, inner)
    g.zero_grad()
    assert not g["Weight"].gradient.any()
    assert not g["MatMul"].gradient.any()


@pytest.mark.parametrize(
    "outdate",
    [
        lambda g: g.add_node("Tanh", "MatMul"),
        lambda g: g.set_input("Input", np.ones((3, 4))),
        lambda g: g.update(SGD(0.1)),
    ],
)
def test_backward_needs_a_current_forward_pass(g, outdate):
    g.forward()
    g.backward()
    outdate(g)
    with pytest.raises(GraphError, match="current forward pass"):
        g.backward()


def test_losses_add_up_and_an_output_comes_first(g):
    g.forward()
    g.backward()
    loss, gradient = g.get_loss(), g["Weight"].gradient
    g.zero_grad()
    g.add_node("MeanSquaredError", "ReLU_1", "Label", weight=2)
    assert g.get_output_node().name == "ReLU_1"
    g.add_output("MatMul", name="result")
    g.forward()
    g.backward()
    assert (g.get_loss(), g.get_output_node().name) == (pytest.approx(3 * loss), "result")
    np.testing.assert_allclose(g["Weight"].gradient, 3 * gradient, rtol=1e-5)


def test_loose_nodes_never_stop_a_pass(g):
    g.add_node("Add", "MatMul", name="half wired")
    g.add_node("Tanh", g.add_input((2,)), name="unfed")
    g.add_node("MatMul", "Input", "Input", name="misfit")
    g.add_node("CrossEntropy", "MatMul", g.add_input(np.array([0, 1, 99])), name="bad label")
    with pytest.raises(RunError, match="'bad label' got the class label 99"):
        g.forward()
    g.remove("bad label")
    g.add_node("Tanh", "MatMul", name="whole")
    g.forward()
    assert [g[name].value for name in ("half wired", "unfed", "misfit")] == [None] * 3
    np.testing.assert_allclose(g["whole"].value, np.tanh(g["MatMul"].value), rtol=1e-6)


def test_needed_nodes_must_be_sound(g):
    g.connect("Input", "MatMul", 1)
    with pytest.raises(GraphError, match=r"'Input' \(3, 4\).*inner sizes 4 and 3"):
        g.forward()
    g.connect(g.add_input((4, 3), name="late"), "MatMul", 1)
    with pytest.raises(DataError, match="'late' has no value"):
        g.forward()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.connect("ReLU_1", "MatMul", 0), "cycle"),
        (lambda g: g.connect("ReLU_1", "ReLU_1", 0), "cycle"),
        (lambda g: g.connect("Input", "ReLU_1", 1), "no port 1"),
        (lambda g: g.connect("MatMul", "Label", 0), "takes no input"),
        (lambda g: g.add_node("ReLU", "MatMul", "Input"), "no port 1"),
        (lambda g: g.add_node("Relu", "MatMul"), "Did you mean 'ReLU'"),
        (lambda g: g.add_node("ReLU", "nothing"), "no node named 'nothing'"),
        (lambda g: g.add_node("ReLU", "MatMul", name="Label"), "already a node named"),
        (lambda g: g.add_node("ReLU", ComputeGraph().add_input((1,))), "another graph"),
        (lambda g: g.add_node("Dense", "MatMul", unit=3), "Did you mean 'units'"),
        (lambda g: g.add_node("Dense", "MatMul", units="many"), "must be a whole number"),
        (lambda g: g.add_input([3, 4]), "ambiguous"),
        (lambda g: g.save(None), "not a file's path"),
        (lambda g: g.add_input((1,) * 9), "limit of 8 axes"),
        (lambda g: g.add_input((2,), dtype="complex64"), "must be one of"),
        (lambda g: g.add_input(np.array([0.5]), dtype="int64"), "must fit int64"),
        (lambda g: g.rename("MatMul", "two\nlines"), "one line"),
        (lambda g: g.disconnect("Label", "MatMul"), "no wire"),
        (lambda g: g.set_input("Input", np.ones((4, 3))), r"has shape \(3, 4\)"),
        (lambda g: g.set_input("MatMul", np.ones((3, 3))), "no value of its own"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(g, edit, message):
    before = str(g), g.edges
    with pytest.raises(GradloomError, match=message):
        edit(g)
    assert (str(g), g.edges) == before
    assert g.add_node("ReLU", "MatMul").name == "ReLU_2"


def test_wires_can_be_removed_by_edge_ends_or_port(g):
    for arguments in [None, ("Weight", "MatMul"), ("Weight", "MatMul", 1), ("MatMul", 1)]:
        edge = g.connect("Weight", "MatMul", 1)
        g.disconnect(*(arguments or [edge]))
        assert g["MatMul"].parents == ["Input"]
    g.remove("MatMul")
    assert [(edge.source, edge.port) for edge in g.edges] == [("ReLU_1", 0), ("Label", 1)]


def test_sorting_and_printing(g):
    g.connect(g.add_node("Tanh", "Weight"), "MatMul", 1)
    assert not g.is_sorted()
    order = g.topological_sort()
    assert g.is_sorted()
    assert all(order.index(edge.source) < order.index(edge.target) for edge in g.edges)
    assert g.nodes_list().splitlines()[5].split() == [
        "MatMul",
        "MatMul",
        "(3,",
        "3)",
        "float32",
        "Input,",
        "Tanh_1",
    ]
    g.fill("Weight", 0.125)
    assert "0.125" in str(g)


def test_fill_and_randomize_reach_layers_and_respect_dtypes(g):
    g.add_node("Dense", "Input", units=3, name="layer")
    g.add_input(("batch",), dtype="int64", name="labels")
    g.randomize_all(seed=5)
    weight = g["layer.weight"].value
    assert ((weight > 0) & (weight <= 1)).all()
    assert not np.array_equal(weight, g["Weight"].value)
    assert g["labels"].value.tolist() == [0]
    g.fill_all(2.5)
    assert (g["layer.bias"].value.tolist(), g["labels"].value.tolist()) == ([2.5] * 3, [2])
    g.randomize("layer.weight", 5)
    np.testing.assert_array_equal(g["layer.weight"].value, weight)


def test_starting_weights_never_change_between_releases():
    g = ComputeGraph(seed=7)
    g.add_node("Dense", g.add_input(("batch", 2)), units=1, name="layer")
    assert g["layer.weight"].value.ravel().tolist() == pytest.approx([0.57025439, -0.293973])


@pytest.mark.parametrize(
    "duplicate", [ComputeGraph.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_are_independent(g, duplicate):
    g.forward()
    twin = duplicate(g)
    twin.forward()
    assert twin.get_loss() == g.get_loss()
    twin.fill("Weight", 0)
    twin.remove("ReLU_1")
    assert g["Weight"].value.all()
    assert "ReLU_1" in g


def test_nodes_of_another_graph_can_be_added(g):
    other = ComputeGraph()
    weight = other.add_input(g["Weight"])
    leaky = other.add_node(g.add_node("LeakyReLU", alpha=0.5), weight)
    np.testing.assert_array_equal(weight.value, g["Weight"].value)
    assert (weight.requires_grad, leaky.settings) == (True, {"alpha": 0.5})


def test_a_named_axis_and_an_open_dtype_follow_the_data():
    g = ComputeGraph()
    layer = g.add_node("Dense", g.add_input(("batch", 2), name="x", dtype=None), units=3)
    assert (layer.shape, layer.dtype) == (("batch", 3), None)
    for rows in (4, 1):
        g.set_input("x", np.ones((rows, 2)))
        g.forward()
        assert (layer.shape, layer.dtype) == ((rows, 3), "float64")


@pytest.mark.parametrize(("shape", "dtype"), [(("batch", "width"), "float64"), ((3, 4), None)])
def test_a_layer_that_is_sized_by_a_value_can_be_set_and_trained(shape, dtype):
    graph = ComputeGraph("cpu")
    graph.add_input(shape, name="x", dtype=dtype)
    graph.add_node("Loss", graph.add_node("Dense", "x", name="layer", units=2))
    for width in (5, 4) if dtype else (4,):
        graph.set_input("x", np.ones((3, width)))
        graph.fill("layer", 1)
        assert graph["layer.weight"].shape == (width, 2)
    graph.forward()
    graph.backward()
    graph.backward()
    graph.update(SGD(0.25))
    np.testing.assert_array_equal(graph["layer.weight"].value, np.full((4, 2), 0.75))


def test_a_subgraphs_wire_is_not_taken_for_one_of_the_same_id():
    graph = ComputeGraph()
    graph.add_output(graph.add_input((3,)))
    body = graph.subgraph("body")
    body.add_output(body.add_argument((3,)))
    with pytest.raises(GraphError, match="in the subgraph 'body'"):
        graph.disconnect(body.edges[0])
    assert len(graph.edges) == 1
