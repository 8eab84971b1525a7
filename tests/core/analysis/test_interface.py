"""What an Analysis answers beside its findings."""

import json
import pickle

import pytest

from gradloom.core.base.errors import GraphError
from tests.core.analysis.sketching import Sketch

MODEL = """
frozen = Dense(x, units=3, trainable=False)
w = Parameter(shape=(3,))
cut = Detach(h)
mixed = w + cut
both = mixed + frozen
pair = Tuple(both, cut)
best = ArgMax(both)
out = Output(best)
loss = MeanSquaredError(both, y)
"""


def test_the_nodes_are_listed_by_role():
    analysis = Sketch(MODEL).analysis()
    assert (analysis.loss_nodes, analysis.entry_return) == (["loss"], "out")
    assert analysis.param_nodes == ["frozen.weight", "frozen.bias", "w", "h.weight", "h.bias"]
    assert {"x", "mixed", "best", "loss"} <= set(analysis.tensor_nodes)
    assert "pair" not in analysis.tensor_nodes
    assert analysis.dead_params() == ["h.weight", "h.bias"]
    assert Sketch("MeanSquaredError(h, y)").analysis().entry_return == "h"


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_gradient_states(dtype):
    sketch = Sketch(MODEL + "spare = ReLU()", dtype)
    expected = {
        "trainable": ["w", "h.weight"],
        "frozen": ["x", "frozen", "frozen.weight"],
        "differentiable": ["h", "mixed", "pair", "loss"],
        "severed": ["cut", "best"],
        "unknown": ["spare"],
    }
    trained, deployed = sketch.analysis(), sketch.analysis(inference=True)
    for state, names in expected.items():
        assert [trained.gradient_state(name) for name in names] == [state] * len(names)
        state = "severed" if state in ("trainable", "differentiable") else state
        assert [deployed.gradient_state(name) for name in names] == [state] * len(names)


def test_a_name_proves_nothing():
    analysis = Sketch("weight = Input(dtype=None); float32 = ReLU(weight)").analysis()
    assert (analysis.param_nodes, analysis.gradient_state("float32")) == ([], "frozen")


def test_paths_skip_the_wires_that_sever():
    analysis = Sketch(MODEL).analysis()
    severing = [(edge.source, edge.target) for edge in analysis.severing_edges()]
    assert severing == [("h", "cut"), ("both", "best")]
    assert analysis.paths_to("w", "loss") == [["w", "mixed", "both", "loss"]]
    assert analysis.paths_to("h.weight", "loss") == []
    assert analysis.reachable_from("h.weight") == {"h.weight", "h"}
    assert analysis.reachable_from("w") == {"w", "mixed", "both", "pair", "loss"}
    with pytest.raises(GraphError, match="Did you mean 'mixed'"):
        analysis.reachable_from("mixd")


@pytest.mark.parametrize(("forks", "count", "capped"), [(6, 64, False), (40, 64, True)])
def test_paths_are_capped_and_say_so(forks, count, capped):
    steps = "; ".join(f"n{i + 1} = Sin(n{i}) + Cos(n{i})" for i in range(forks))
    paths = Sketch(f"n0 = ReLU(h); {steps}").analysis().paths_to("h", f"n{forks}")
    assert (len(set(map(tuple, paths))), paths.capped) == (count, capped)


def test_a_path_may_be_long_or_begin_in_a_subgraph():
    steps = "; ".join(f"n{i + 1} = Sin(n{i})" for i in range(300))
    assert len(Sketch(f"n0 = ReLU(h); {steps}").analysis().paths_to("h", "n300")[0]) == 302
    sketch = Sketch(
        "c = Call(x, subgraph='f'); loss = Loss(c)", f="d = Dense(Argument()); o = Output(d)"
    )
    paths = sketch.analysis().paths_to("c/d.weight", "loss")
    assert paths == [["c/d.weight", "c/d", "c/o", "c", "loss"]]


@pytest.mark.parametrize(
    ("code", "low", "high"),
    [
        ("pixels / 255", 0, 1),
        ("Sigmoid(h) + Sigmoid(h)", 0, 2),
        ("Sigmoid(h) - 5", -5, -4),
        ("Reshape(Clip(h, min=2, max=3), shape=(-1,))", 2, 3),
        ("Maximum(Tanh(h), 0.5)", 0.5, 1),
        ("Sum(Sigmoid(h) + 1, axes=(1,))", 3, 6),
        ("Mean(Sigmoid(h) + 1)", 1, 2),
        ("LogSoftmax(Tanh(h))", -3.1, 0),
    ],
)
def test_value_ranges(code, low, high):
    found = Sketch(f"v = {code}").analysis().value_range("v")
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.01)


def test_findings_are_offered_by_kind():
    analysis = Sketch(
        "a = Cast(x, dtype='bfloat16') + x; b = Input(dtype=None, shape=()) + x;"
        "l = Log(Sigmoid(h)); m = hot * l; Loss(m)"
    ).analysis()
    kinds = (
        analysis.dtype_conflicts(),
        analysis.dtype_risks(),
        analysis.numeric_domain_violations,
        analysis.zero_times_infinity,
    )
    assert [[f.nodes[0] for f in findings] for findings in kinds] == [["a"], ["b"], ["l"], ["m"]]


def test_it_survives_strict_json_and_pickling():
    analysis = Sketch(MODEL + "l = Log(h)").analysis()
    written = json.loads(json.dumps(analysis.to_dict(), allow_nan=False))
    assert written["dead_params"] == ["h.weight", "h.bias"]
    assert written["nodes"]["best"] == {
        "gradient": "severed",
        "range": {"low": 0, "high": 2, "nan": False, "infinite": False},
    }
    assert written["nodes"]["l"]["range"]["nan"]
    assert pickle.loads(pickle.dumps(analysis)).findings == analysis.findings
