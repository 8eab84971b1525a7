"""A layer's rate multiplier, held against PyTorch's parameter groups."""

import numpy as np
import pytest

import gradloom.core as gl
from gradloom.core.base.optimizers import OPTIMIZERS
from gradloom.core.document.state import TrainingSettings
from gradloom.core.edits.expanding import expand
from gradloom.core.edits.grouping import ungroup
from gradloom.core.lowering.lower import lower

TORCH_NAMES = {"Momentum": "SGD", "AdaGrad": "Adagrad", "AdaDelta": "Adadelta"}
RATES = {"block/first": 0.5 * 0.2, "block/second": 0.5, "out": 2.0}


def network():
    g = gl.ComputeGraph(device="cpu")
    inner = g.subgraph("body")
    x = inner.add_node("Dense", inner.add_node("Argument"), units=4, name="first")
    inner.configure("first", rate_multiplier=0.2)
    inner.add_output(inner.add_node("Dense", inner.add_node("Tanh", x), units=4, name="second"))
    x = g.add_input(("batch", 5), name="x")
    x = g.add_node("Call", x, subgraph="body", rate_multiplier=0.5, name="block")
    x = g.add_node("Dense", x, units=3, rate_multiplier=2, name="out")
    g.add_node("CrossEntropy", x, g.add_input(("batch",), name="y", dtype="int64"))
    return g


def multipliers(g):
    return sorted(leaf.rate_multiplier for leaf in lower(g._document.graph).leaves.values())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_matches_pytorchs_parameter_groups(data, name):
    torch = pytest.importorskip("torch")
    g, options = network(), {"lr": 0.05, "weight_decay": 0.1}
    names = [f"{layer}.{part}" for layer in RATES for part in ("weight", "bias")]
    w = [torch.tensor(g[n].value, dtype=torch.float64, requires_grad=True) for n in names]
    groups = [{"params": w[2 * n :][:2], "lr": 0.05 * m} for n, m in enumerate(RATES.values())]
    extra = {"momentum": 0.9} if name == "Momentum" else {}
    theirs = getattr(torch.optim, TORCH_NAMES.get(name, name))(groups, **options, **extra)
    x, y = torch.tensor(data["x"]), torch.tensor(data["y"])
    for _ in range(10):
        theirs.zero_grad()
        logits = (torch.tanh(x @ w[0] + w[1]) @ w[2] + w[3]) @ w[4] + w[5]
        torch.nn.functional.cross_entropy(logits, y).backward()
        theirs.step()

    gl.fit(g, data, optimizer=OPTIMIZERS[name](**options), batch_size=53, epochs=10)
    for ours, expected in zip(names, w, strict=True):
        np.testing.assert_allclose(g[ours].value, expected.detach(), atol=2e-5)


def test_update_obeys_it_and_a_file_keeps_it(data, tmp_path):
    network().save(tmp_path / "g.json")
    g = gl.ComputeGraph.load(tmp_path / "g.json")
    for name, array in data.items():
        g.set_input(name, array)
    g.forward()
    g.backward()
    weight = g["block/first.weight"]
    expected = weight.value - 0.1 * weight.gradient
    g.update(gl.SGD(1))
    np.testing.assert_allclose(g["block/first.weight"].value, expected, atol=1e-6)


def test_ungrouping_and_expanding_keep_each_weights_rate():
    g = network()
    before = multipliers(g)
    ungroup(g._document, g["block"].id)
    expand(g._document, g["out"].id)
    assert multipliers(g) == before


@pytest.mark.parametrize("clip_norm", [None, 0.5])
def test_the_exported_script_trains_alike(data, clip_norm):
    from tests.core.exchange.pytorch_loading import assert_close, load, run, torch

    g, x = network(), data["x"].astype(np.float32)
    options = {"optimizer": gl.AdamW(0.1), "batch_size": 53, "epochs": 4, "warmup_steps": 2}
    g._document.training = TrainingSettings(**options, clip_norm=clip_norm)
    model, names = load(g)
    names["train"](model, [(torch.tensor(x), torch.tensor(data["y"]))])
    gl.fit(g, data, **options, clip_norm=clip_norm)
    assert_close(run(model, x), gl.predict(g, {"x": x}))


def test_a_run_in_which_all_are_0_says_so(classifier, data):
    g = classifier()
    for layer in ("hidden", "out"):
        g.configure(layer, rate_multiplier=0)
    findings = gl.fit(g, data, optimizer=gl.Adam(), batch_size=16, epochs=2).findings
    assert any("rate_multiplier" in finding.message for finding in findings)


def test_a_frozen_layer_has_no_gradient_moments_or_decay(classifier, data):
    g = classifier()
    g.configure("hidden", trainable=False, rate_multiplier=3)
    before = g["hidden.weight"].value
    gl.fit(g, data, optimizer=gl.AdamW(0.1, weight_decay=0.5), batch_size=16, epochs=2)
    assert np.array_equal(g["hidden.weight"].value, before)
    assert {key.node_id for key in g._document.moments} == {g["out"].id}
