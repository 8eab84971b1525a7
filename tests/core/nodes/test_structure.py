import os
import signal
import threading

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, GraphError, RunError, analyze, fit
from tests import oracle
from tests.core.nodes import composed


def summary(g):
    return [(f.code, f.severity, f.nodes[0]) for f in analyze(g).findings]


@pytest.mark.parametrize("build", composed.STRUCTURED)
def test_value_and_gradients(build):
    g = build()
    g.forward()
    g.backward()
    np.testing.assert_allclose(g.get_output(), oracle.evaluate(g)["out"], rtol=1e-12)
    for name in analyze(g).param_nodes:
        numeric = oracle.numeric_gradient(g, name, "out")
        np.testing.assert_allclose(g[name].gradient, numeric, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("build", composed.STRUCTURED)
def test_a_file_and_a_copy_keep_subgraphs_and_their_weights(build, tmp_path):
    g = build()
    g.randomize_all(seed=1)
    g.forward()
    g.save(tmp_path / "graph.json")
    for twin in (ComputeGraph.load(tmp_path / "graph.json"), g.copy()):
        twin.forward()
        np.testing.assert_array_equal(twin.get_output(), g.get_output())


def test_newton_finds_square_roots_and_their_slopes():
    g = composed.newton()
    g.forward()
    g.backward()
    roots = np.sqrt([2, 9, 0.3])
    np.testing.assert_allclose([g.get_output(), g["square"].gradient], [roots, 0.5 / roots])


def test_nodes_inside_a_call_show_their_own_values():
    g = composed.two_calls()
    g.forward()
    g.backward()
    values = oracle.evaluate(g)
    for name in ("first/bent", "second/bent", "second/x"):
        np.testing.assert_allclose(g[name].value, values[name])
        np.testing.assert_allclose(g[name].gradient, oracle.numeric_gradient(g, name, "out"), 1e-5)
    assert (g["second/bent"].parents, g["second/bent"].shape) == (["second/layer"], (5, 3))
    assert not np.array_equal(g["first/layer.weight"].value, g["second/layer.weight"].value)


def test_shared_weights_are_one_tensor_with_the_sum_of_the_gradients():
    shared, apart = composed.two_calls(share_weights=True), composed.two_calls()
    assert analyze(shared).param_nodes == ["x", "first/layer.weight", "first/layer.bias"]
    for name in analyze(apart).param_nodes:
        apart.set_input(name, shared[name].value)
    for g in (shared, apart):
        g.forward()
        g.backward()
    total = apart["first/layer.weight"].gradient + apart["second/layer.weight"].gradient
    np.testing.assert_allclose(shared["second/layer.weight"].gradient, total)
    shared.update(SGD(1))
    expected = apart["first/layer.weight"].value - total
    np.testing.assert_allclose(shared["second/layer.weight"].value, expected)


def test_weights_cannot_be_shared_between_sizes():
    g = composed.two_calls(share_weights=True)
    g.subgraph("block").configure("x", shape=None)
    g.add_output(
        g.add_node("Call", g.add_input(np.ones((5, 1))), subgraph="block", share_weights=True)
    )
    assert ("shape-mismatch", "error", "Call_1/layer") in summary(g)


def test_a_tuple_shows_tuples():
    g = ComputeGraph()
    a, n = g.add_input(np.float32([1, 2]), True), g.add_input(np.int64(3))
    group = g.add_node("Tuple", a, n)
    g.add_output(g.add_node("Square", group.unpack()[0]))
    g.forward()
    g.backward()
    assert (group.size, group.shape, group.dtype) == (2, ((2,), ()), ("float32", "int64"))
    assert [part.tolist() for part in group.value] == [[1, 2], 3]
    assert (group.gradient[0].tolist(), group.gradient[1]) == ([2, 4], None)
    assert "Tuple_1 = Tuple" in str(g)
    g.add_node("Tanh", group, name="misfit")
    g.add_node("Element", group, index=2, name="beyond")
    assert summary(g)[:2] == [
        ("shape-mismatch", "error", "misfit"),
        ("shape-mismatch", "error", "beyond"),
    ]


def test_a_loop_that_wants_too_many_iterations_is_an_error_and_can_run_again():
    g = composed.loop_with_weights(limit=4, max_iterations=3)
    with pytest.raises(RunError, match="'loop' still wants to go on after its max_iterations of 3"):
        g.forward()
    g.configure("loop", max_iterations=10**12)  # states are reserved only for gradients
    g.forward()
    np.testing.assert_allclose(g.get_output(), oracle.evaluate(g)["out"])
    with pytest.raises(RunError, match="largest tensors belong to 'loop'"):
        g.backward()


@pytest.mark.skipif(os.name == "nt", reason="sends itself a signal")
def test_ctrl_c_stops_an_endless_loop():
    g = composed.loop_with_weights(limit=2**31 - 1, max_iterations=1)
    with pytest.raises(RunError):
        g.forward()  # compiles the kernels
    g.configure("loop", max_iterations=10**12)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        g.forward()


def test_weights_inside_a_loop_train():
    g = composed.loop_with_weights()
    g.add_node("Loss", g.add_node("Square", g["out"].parents[0]))
    before = g["loop/layer.weight"].value
    losses = fit(g, None, optimizer=SGD(0.003), batch_size=1, epochs=60).losses
    assert losses[-1] < losses[0] / 10
    assert not np.array_equal(g["loop/layer.weight"].value, before)


def test_recursion_is_refused_with_its_cycle():
    g = ComputeGraph()
    a, b, c = map(g.subgraph, "abc")
    a.add_node("Call", subgraph=b)
    b.add_node("While", body=c)
    with pytest.raises(GraphError, match="'c' -> 'a' -> 'b' -> 'c'"):
        c.add_node("Call", subgraph=a)
    with pytest.raises(GraphError, match="'a' -> 'a'"):
        a.configure("Call_1", subgraph=a)


def tower(scopes):
    g = ComputeGraph()
    for level in range(scopes):
        scope = g.subgraph(f"level {level}")
        node = scope.add_argument((1,))
        if level:
            node = scope.add_node("Call", node, subgraph=f"level {level - 1}")
        scope.add_output(scope.add_node("ScalarAdd", node))
    g.add_output(g.add_node("Call", g.add_input(np.float32([0])), subgraph=scope, name="top"))
    return g


def test_nesting_works_up_to_its_limit():
    g = tower(32)
    g.forward()
    assert g.get_output() == 32


def test_tuples_cannot_double_without_end():
    g = ComputeGraph()
    node = g.add_input((1,))
    for _ in range(60):
        node = g.add_node("Tuple", node, node)
    assert summary(g) == [("too-large", "error", "Tuple_11")]


@pytest.mark.parametrize(
    ("edit", "finding"),
    [
        (lambda g, block: block.configure("layer", units=2), ("shape-mismatch", "first/Add_1")),
        (lambda g, block: block.disconnect("bent", 0), ("unconnected-input", "first/bent")),
        (lambda g, block: block.configure("x", shape=(4,)), ("shape-mismatch", "first")),
        (lambda g, block: block.configure("x", dtype="float32"), ("dtype-conflict", "first")),
        (lambda g, block: block.add_argument((1,)), ("unconnected-input", "first")),
        (lambda g, block: block.remove("Output_1"), ("unconnected-input", "first")),
        (lambda g, block: g.connect("x", "first", 1), ("shape-mismatch", "first")),
        (lambda g, block: g.configure("first", subgraph="blok"), ("invalid-setting", "first")),
        (
            lambda g, block: block.connect(block.add_input((3,)), "bent"),
            ("invalid-setting", "first/Input_1"),
        ),
        (
            lambda g, block: g.connect(g.add_node("Argument"), "first"),
            ("invalid-setting", "Argument_1"),
        ),
    ],
)
def test_a_fault_in_or_around_a_subgraph_is_one_finding(edit, finding):
    g = composed.two_calls()
    edit(g, g.subgraph("block"))
    assert [(f.code, f.nodes[0]) for f in analyze(g).errors] == [finding]
    with pytest.raises(GraphError, match=finding[1]):
        g.forward()


@pytest.mark.parametrize(
    ("scope", "type_name", "settings", "message"),
    [
        ("loop body", "Transpose", {}, r"turns the shape \(2, 3\) into \(3, 2\)"),
        ("loop body", "Cast", {"dtype": "float32"}, "turns float64 into float32"),
        ("loop body", "BatchNorm", {}, "cannot keep running statistics inside a While"),
        ("loop cond", "Cast", {"dtype": "int32"}, "needs bool, not int32"),
        ("loop cond", "BroadcastInDim", {"shape": (2,), "axes": ()}, "must give a single bool"),
    ],
)
def test_a_loop_must_keep_its_state_and_give_a_bool(scope, type_name, settings, message):
    g = composed.loop_with_weights()
    subgraph = g.subgraph(scope)
    output = [node for node in subgraph if node.operation == "Output"][-1]
    subgraph.connect(subgraph.add_node(type_name, output.parents[0], **settings), output)
    with pytest.raises(GraphError, match=message):
        g.forward()


def test_a_detach_inside_a_call_or_loop_kills_a_parameter():
    g = composed.two_calls(share_weights=True)
    g.add_node("Loss", "second")
    block = g.subgraph("block")
    block.connect(block.add_node("Detach", "layer", name="cut"), "bent")
    (finding,) = [f for f in analyze(g).findings if f.code == "dead-parameter"]
    assert (finding.code, finding.nodes) == ("dead-parameter", ["first/layer", "first/cut"])

    g = composed.loop_with_weights()
    g.add_node("Loss", g["out"].parents[0])
    assert summary(g) == []
    body = g.subgraph("loop body")
    body.connect(body.add_node("Detach", "layer"), "Tanh_1")
    assert summary(g) == [("dead-parameter", "warning", "loop/layer")]


def test_the_first_call_to_share_keeps_its_weights_and_the_next_takes_them():
    g = composed.two_calls()
    g.randomize_all(seed=3)
    weight = g["second/layer.weight"].value
    for name in ("second", "first"):
        g.configure(name, share_weights=True)
        np.testing.assert_array_equal(g[f"{name}/layer.weight"].value, weight)
    g.configure("first", share_weights=False)
    np.testing.assert_array_equal(g["first/layer.weight"].value, weight)
