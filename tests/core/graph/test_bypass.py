"""A bypassed node hands on its first input, and keeps what it has learned."""

import numpy as np
import pytest

from gradloom.core import ComputeGraph, GraphError, analyze, predict

X = np.array([[-1, 2]], np.float32)


def bypass(g, name, is_bypassed=True):
    g._graph.set_bypassed(g[name].id, is_bypassed)


def test_it_hands_on_its_first_input_through_a_file_and_comes_back_whole(tmp_path):
    g = ComputeGraph("cpu")
    dense = g.add_node("Dense", g.add_input(("batch", 2), name="x"), units=2, name="dense")
    g.add_output(g.add_node("Add", g.add_node("ReLU", dense), name="sum"))
    g.set_input("dense.weight", 3 * np.eye(2))
    g.fill("dense.bias", 0)
    for name in ("dense", "sum"):
        bypass(g, name)
    g.save(tmp_path / "g.json")
    g = ComputeGraph.load(tmp_path / "g.json")
    assert (predict(g, {"x": X}).tolist(), analyze(g).errors) == ([[0, 2]], [])
    bypass(g, "dense", False)
    assert predict(g, {"x": X}).tolist() == [[0, 6]]


def test_it_needs_something_to_hand_on():
    g = ComputeGraph("cpu")
    g.add_input((2,), name="x")
    g.add_output(g.add_node("ReLU"))
    bypass(g, "ReLU_1")
    assert [finding.code for finding in analyze(g).errors] == ["unconnected-input"]
    with pytest.raises(GraphError, match="nothing to hand on"):
        bypass(g, "x")
