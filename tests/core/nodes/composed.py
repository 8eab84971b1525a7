"""Graphs for the node types that need company or a seed. Each ends in the Output "out"."""

import numpy as np

from gradloom.core import ComputeGraph


def parameter(g, name, *shape):
    value = np.random.default_rng(len(name) + sum(shape)).uniform(0.5, 1.5, shape)
    return g.add_input(np.asarray(value), requires_grad=True, name=name)


def constant(g, value, dtype="float64"):
    return g.add_node("Constant", value=value, dtype=dtype)


def residual_block(g):
    block = g.subgraph("block")
    x = block.add_argument(("batch", 3), "float64", name="x")
    hidden = block.add_node("Tanh", block.add_node("Dense", x, units=3, name="layer"), name="bent")
    block.add_output(block.add_node("Add", x, hidden))
    return block


def two_calls(share_weights=False):
    g = ComputeGraph(device="cpu")
    block, node = residual_block(g), parameter(g, "x", 5, 3)
    for name in ("first", "second"):
        node = g.add_node("Call", node, subgraph=block, share_weights=share_weights, name=name)
    g.add_output(g.add_node("Sin", node), name="out")
    return g


def tuples_through_nested_calls():
    g = ComputeGraph(device="cpu")
    pair, outer = g.subgraph("pair"), g.subgraph("outer")
    p, q = pair.add_argument((3,), "float64"), pair.add_argument(None, None)
    pair.add_output(pair.add_node("Mul", p, q))
    pair.add_output(pair.add_node("Sub", q, p))
    both = outer.add_node("Tuple", *(outer.add_argument((3,), "float64") for _ in range(2)))
    once = outer.add_node("Call", both, subgraph="pair")
    outer.add_output(outer.add_node("Call", once, subgraph=pair))
    result = g.add_node("Call", parameter(g, "a", 3), parameter(g, "bb", 3), subgraph=outer)
    g.add_output(g.add_node("Div", *result.unpack()), name="out")
    return g


def counted_loop(g, name, shapes, limit):
    """Subgraphs for a state of (count, *floats). Returns the body and its float Arguments."""
    cond, body = g.subgraph(f"{name} cond"), g.subgraph(f"{name} body")
    for scope in (cond, body):
        scope.add_argument((), "int32", name="count")
        arguments = [scope.add_argument(shape, "float64") for shape in shapes]
    cond.add_output(cond.add_node("Less", "count", constant(cond, limit, "int32")))
    body.add_output(body.add_node("ScalarAdd", "count", scalar=1))
    return body, arguments


def run_loop(scope, name, *state, **settings):
    start = scope.add_node("Tuple", constant(scope, 0, "int32"), *state)
    subgraphs = {"cond": f"{name} cond", "body": f"{name} body"}
    return scope.add_node("While", start, name=name, **subgraphs, **settings).unpack()[1:]


def loop_with_weights(limit=4, max_iterations=100):
    """It swaps its two values, so that each must be read before the other is written."""
    g = ComputeGraph(device="cpu")
    body, (p, q) = counted_loop(g, "loop", [(2, 3), (2, 3)], limit)
    body.add_output(q)
    mixed = body.add_node("Dense", body.add_node("Mul", p, q), units=3, name="layer")
    body.add_output(body.add_node("Add", body.add_node("Tanh", mixed), p))
    state = parameter(g, "p", 2, 3), parameter(g, "qq", 2, 3)
    ends = run_loop(g, "loop", *state, max_iterations=max_iterations)
    g.add_output(g.add_node("Mul", *ends), name="out")
    return g


def loop_that_never_starts():
    return loop_with_weights(limit=0)


def loop_that_just_fits():
    return loop_with_weights(limit=3, max_iterations=3)


def nested_loops_that_fill_a_table():
    g = ComputeGraph(device="cpu")
    inner, (x,) = counted_loop(g, "inner", [(2,)], 2)
    inner.add_output(inner.add_node("Sin", inner.add_node("Mul", x, parameter(inner, "gain", 2))))
    outer, (table, row) = counted_loop(g, "outer", [(3, 2), (2,)], 3)
    (following,) = run_loop(outer, "inner", row)
    outer.add_output(outer.add_node("Set", table, following, "count"))
    outer.add_output(outer.add_node("Add", following, row))
    filled, _ = run_loop(g, "outer", parameter(g, "table", 3, 2), parameter(g, "row", 2))
    g.add_output(g.add_node("Square", filled), name="out")
    return g


def recurrent_layer_in_a_loop():
    g = ComputeGraph(device="cpu")
    body, (x,) = counted_loop(g, "loop", [(2, 3, 2)], 2)
    body.add_output(body.add_node("GRU", x, units=2))
    g.add_output(*run_loop(g, "loop", parameter(g, "x", 2, 3, 2)), name="out")
    return g


def newton():
    """The square root, iterated until the data says that it has converged."""
    g = ComputeGraph(device="cpu")
    cond, body = g.subgraph("cond"), g.subgraph("body")
    for scope in (cond, body):
        for name in ("root", "square"):
            scope.add_argument((3,), "float64", name=name)
    error = cond.add_node("Abs", cond.add_node("Sub", cond.add_node("Square", "root"), "square"))
    cond.add_output(cond.add_node("Greater", cond.add_node("Max", error), constant(cond, 1e-13)))
    total = body.add_node("Add", "root", body.add_node("Div", "square", "root"))
    body.add_output(body.add_node("Tuple", body.add_node("ScalarDiv", total, scalar=2), "square"))
    square = g.add_input(np.array([2.0, 9, 0.3]), requires_grad=True, name="square")
    loop = g.add_node("While", square, square, cond=cond, body=body, name="loop")
    g.add_output(g.add_node("Element", loop, index=0), name="out")
    return g


def noisy(seed=0, rate=0.25, shape=(200, 500)):
    g = ComputeGraph(device="cpu", seed=seed)
    x = g.add_input(np.ones(shape, np.float32), requires_grad=True, name="x")
    g.add_node("RandomNormal", g.add_input(np.ones(shape)), name="noise")
    g.add_node("RandomUniform", x, name="uniform")
    g.add_node("Dropout", x, rate=rate, name="twin")
    g.add_output(g.add_node("Dropout", x, rate=rate, name="dropout"), name="out")
    return g


STRUCTURED = [
    two_calls,
    tuples_through_nested_calls,
    loop_with_weights,
    loop_that_never_starts,
    loop_that_just_fits,
    nested_loops_that_fill_a_table,
    recurrent_layer_in_a_loop,
    newton,
]
COMPOSED = [*STRUCTURED, noisy]
