"""Seeded random graphs, with fan-out, broadcasting and views, against the oracle."""

import numpy as np
import pytest

from gradloom.core import ComputeGraph, analyze
from tests import oracle

UNARY = [
    *[(kind, {}) for kind in ("Tanh", "Sigmoid", "Swish", "ELU", "GELU", "Sin", "Softmax")],
    *[(kind, {}) for kind in ("Detach", "Transpose", "Flatten")],
    ("ScalarMul", {"scalar": -0.7}),
    ("Dense", {"units": 3}),
    ("LogSoftmax", {"axis": 0}),
    ("Transpose", {"axes": (1, 0, 2)}),
    ("Reshape", {"shape": (-1, 3)}),
    ("Reshape", {"shape": (3, 1, -1)}),
    ("Slice", {"index": -1}),
    ("SliceRange", {"axis": -1, "step": -1}),
    ("SliceRange", {"axis": 0, "step": 2}),
    ("BroadcastInDim", {"shape": (3, 2, 3), "axes": (2, 0)}),
    ("Sum", {"axes": 0}),
    ("Mean", {"axes": (0, 2), "keepdims": True}),
    ("Mean", {"axes": -1, "keepdims": True}),
]
BINARY = [
    *[(kind, {}) for kind in ("Add", "Sub", "Mul", "MatMul")],
    ("Concat", {"axis": 0}),
    ("DotGeneral", {"reduce_axes": ([0], [-1])}),
]
SHAPES = [(3, 3), (3,), (1, 3), (3, 1), (2, 3, 3), (2, 1, 3), ()]


def random_graph(seed):
    generator = np.random.default_rng(seed)

    def pick(options):
        return options[generator.integers(len(options))]

    g = ComputeGraph(seed=seed)
    nodes = [g.add_input(np.asarray(generator.normal(size=pick(SHAPES))), True) for _ in range(3)]
    while len(nodes) < 12:
        kind, settings = choice = pick(UNARY + BINARY * 3)
        operands = [pick(nodes[-3:]), pick(nodes)][: 1 + (choice in BINARY)]
        node = g.add_node(kind, *operands, **settings)
        if node.shape is None or np.prod(node.shape) > 60:
            g.remove(node)
        else:
            nodes.append(node)
    g.add_node("MeanSquaredError", nodes[-1], g.add_input(np.ones(nodes[-1].shape)), name="loss")
    return g


@pytest.mark.parametrize("seed", range(60))
def test_every_value_and_gradient(seed):
    g = random_graph(seed)
    g.forward()
    g.backward()
    for name, expected in oracle.evaluate(g).items():
        np.testing.assert_allclose(g[name].value, expected, rtol=1e-10, atol=1e-12)
    analysis, scale = analyze(g), max(g.get_loss(), 1)
    for name in {*analysis.param_nodes, *(node.name for node in g if node.requires_grad)}:
        numeric, gradient = oracle.numeric_gradient(g, name, "loss"), g[name].gradient
        np.testing.assert_allclose(0 if gradient is None else gradient, numeric, 1e-5, 1e-6 * scale)
    for name in analysis.dead_params():
        assert g[name].gradient is None or not g[name].gradient.any()
