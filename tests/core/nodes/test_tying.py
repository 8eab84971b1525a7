"""Weights on wires: penalties and tied layers, with PyTorch as the oracle."""

import numpy as np
import onnx
import pytest

from gradloom.core import SGD, ComputeGraph, GraphError, analyze, fit, predict
from gradloom.core.edits import expanding, fragments, freezing, grouping, rewiring, tying
from gradloom.core.formats.document_file import save_document
from gradloom.core.training.sampling.extraction import TrainingData, extract_generator
from tests.core.exchange import pytorch_loading
from tests.core.exchange.test_onnx_export import export, run

torch = pytest.importorskip("torch")
F = torch.nn.functional
RANDOM = np.random.default_rng(0)


def tied(x, first, second, transposed=True):
    """Two layers with one weight, and an L1 penalty on it."""
    g = ComputeGraph(device="cpu")
    g.add_input(("batch", *x.shape[1:]), dtype=x.dtype, name="x")
    code = g.add_node("Tanh", g.add_node(first[0], "x", name="one", **first[1]), name="code")
    weight = g.add_node("WeightOf", "one", transposed=transposed, name="tie")
    g.add_output(g.add_node(second[0], code, weight, name="two", **second[1]))
    g.add_node("Loss", g.add_node("Square", "two"))
    g.add_node("Loss", g.add_node("Formula", "one.weight", expression="sum(abs(w))"), weight=0.01)
    return g


ROWS, IMAGES = (RANDOM.normal(size=s).astype(np.float32) for s in [(4, 5), (2, 3, 6, 6)])
_WINDOW = {"kernel": 3, "stride": 2, "padding": 1}
MODELS = {
    "dense": (
        (ROWS, ("Dense", {"units": 2, "bias": False}), ("Dense", {"units": 5})),
        lambda x, w, bias: (x @ w).tanh() @ w.T + bias,
    ),
    "head": (
        (
            RANDOM.integers(7, size=(2, 3)),
            ("Embedding", {"count": 70, "size": 4}),
            ("Dense", {"units": 70}),
        ),
        lambda x, w, bias: F.linear(w[x].tanh(), w, bias),
    ),
    "images": (
        (
            IMAGES,
            ("Conv2D", {"filters": 4, "bias": False, **_WINDOW}),
            ("ConvTranspose2D", {"filters": 3, "output_padding": 1, **_WINDOW}),
        ),
        lambda x, w, bias: F.conv_transpose2d(F.conv2d(x, w, None, 2, 1).tanh(), w, bias, 2, 1, 1),
    ),
    "enlarged": (
        (IMAGES, ("ConvTranspose2D", {"filters": 4, "bias": False}), ("Conv2D", {"filters": 3})),
        lambda x, w, bias: F.conv2d(
            F.conv_transpose2d(x, w.transpose(0, 1)).tanh(), w.transpose(0, 1), bias
        ),
    ),
}


def train_beside_torch(g, x, forward):
    leaves = [torch.tensor(g[n].value, requires_grad=True) for n in ("one.weight", "two.bias")]
    for _ in range(3):
        loss = forward(torch.tensor(x), *leaves).square().mean() + 0.01 * leaves[0].abs().sum()
        gradients = torch.autograd.grad(loss, leaves)
        leaves = [leaf - 0.1 * gradient for leaf, gradient in zip(leaves, gradients, strict=True)]
    fit(g, {"x": x}, optimizer=SGD(0.1), batch_size=len(x), epochs=3, device=g.device)
    np.testing.assert_allclose(g["one.weight"].value, leaves[0].detach(), 1e-4, 1e-6)
    return forward(torch.tensor(x), *leaves).detach().numpy()


def require_exported_once(g, x, expected, size):
    model, data = pytorch_loading.load(g)[0], export(g)
    assert sum(tensor.numel() for tensor in model.state_dict().values()) == size
    stored = onnx.load_from_string(data).graph.initializer
    assert sum(np.prod(t.dims) for t in stored if t.name.endswith(("weight", "bias"))) == size
    for answer in (predict(g, {"x": x}), pytorch_loading.run(model, x), run(data, {"x": x})[0]):
        np.testing.assert_allclose(answer, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_tied_weight_trains_and_exports_as_one(name, tmp_path):
    (x, *layers), forward = MODELS[name]
    g = tied(x, *layers)
    assert analyze(g).param_nodes == ["one.weight", "two.bias"]
    assert not [f for f in analyze(g).findings if f.severity != "info"]
    expected = train_beside_torch(g, x, forward)
    g.save(tmp_path / "g.json")
    size = g["one.weight"].value.size + g["two.bias"].value.size
    require_exported_once(ComputeGraph.load(tmp_path / "g.json"), x, expected, size)


def autoencoder():
    return tied(*MODELS["dense"][0])


@pytest.mark.parametrize("members", ["one", "one code", "tie two", "one tie", "two"])
def test_a_tie_survives_grouping(members):
    g = autoencoder()
    expected, document = predict(g, {"x": ROWS}), g._document
    call = grouping.group(document, document.graph, [g[name].id for name in members.split()])
    require_exported_once(g, ROWS, expected, 15)
    grouping.ungroup(document, call)
    np.testing.assert_array_equal(predict(g, {"x": ROWS}), expected)


def test_a_tie_survives_renaming_pasting_expanding_and_freezing():
    g = autoencoder()
    weight, document = g["one.weight"].value, g._document
    copied = fragments.extract(document, [g[name].id for name in ("one", "code", "tie", "two")])
    ids = fragments.insert(document, document.graph, copied, (0, 0))
    g.connect("x", "one_2")
    assert g["tie_2"].parents == ["one_2"]
    assert len(analyze(g).param_nodes) == 4
    document.remove_nodes(ids.values())
    g.rename("one", "encoder")
    freezing.set_frozen(document, [g["encoder"].id], True)
    fit(g, {"x": ROWS}, optimizer=SGD(0.1), batch_size=4, epochs=1)
    expected = (np.tanh(ROWS @ weight) @ weight.T) + g["two.bias"].value
    for layer in ("two", "encoder"):
        expanding.expand(document, g[layer].id)
    np.testing.assert_allclose(predict(g, {"x": ROWS}), expected, 1e-5)


def test_a_weight_of_the_wrong_shape_is_explained_and_fixed():
    g = tied(ROWS, ("Dense", {"units": 2}), ("Dense", {}), transposed=False)
    (finding,) = analyze(g).errors
    assert "'tie' (5, 2): its input and settings need a weight of shape (2, 32)" in finding.message
    finding.fix.apply_to(g._document)
    assert g["two"].shape == ("batch", 5)


def test_only_a_layer_has_a_weight():
    g = autoencoder()
    g.configure("tie", part="bias")
    assert "has no 'bias', only 'weight'" in analyze(g).errors[0].message
    g.connect("code", "tie")
    assert "Tanh 'code', which has no weights" in analyze(g).errors[0].message
    with pytest.raises(GraphError, match="Its inputs: 'x', 'weight'"):
        g.connect("tie", "two", "kernel")


def test_a_penalty_is_never_the_main_loss():
    g = ComputeGraph(device="cpu")
    layer = g.add_node("Dense", g.add_input(("batch", 5), name="x"), units=5)
    tying.penalize(g._document.graph, layer.id, "L2")
    g.add_node("MeanSquaredError", layer, "x")
    assert predict(g, {"x": ROWS}).shape == ROWS.shape


def test_the_port_shows_only_while_it_is_wired():
    g = autoencoder()
    graph, two = g._document.graph, g["two"].id
    assert graph.ports(two) == ("x", "weight")
    rewiring.dissolve(g._document, [g["tie"].id])
    assert graph.ports(two) == ("x",)
    assert g["two.weight"].shape == (2, 5)


def test_a_layer_that_is_tied_after_training_saves_no_old_weight(tmp_path):
    g = autoencoder()
    document = g._document
    rewiring.dissolve(document, [g["tie"].id])
    fit(g, {"x": ROWS}, optimizer=SGD(0.1), batch_size=4, epochs=1)
    tying.tie(document.graph, g["two"].id, g["one"].id, transposed=True)
    g.save(tmp_path / "g.json")
    loaded = ComputeGraph.load(tmp_path / "g.json")
    assert [key.part for key in loaded._document.values if key.node_id == g["two"].id] == ["bias"]
    np.testing.assert_array_equal(predict(loaded, {"x": ROWS}), predict(g, {"x": ROWS}))


@pytest.mark.parametrize(
    "blocks",
    [["tie two"], ["tie two", "one mean spread"], ["one tie two mean spread noise scaled code"]],
)
def test_a_tied_vae_is_sampled_wherever_its_tie_lies(blocks, tmp_path):
    g = ComputeGraph(device="cpu")
    one = g.add_node("Dense", g.add_input(("batch", 5), name="x"), units=2, name="one")
    mean, spread = g.add_node("Tanh", one, name="mean"), g.add_node("Exp", one, name="spread")
    scaled = g.add_node(
        "Mul", g.add_node("RandomNormal", mean, name="noise"), spread, name="scaled"
    )
    tie = g.add_node("WeightOf", one, transposed=True, name="tie")
    two = g.add_node(
        "Dense", g.add_node("Add", mean, scaled, name="code"), tie, units=5, name="two"
    )
    g.add_node("MeanSquaredError", two, "x")
    g.add_node("Loss", g.add_node("Square", mean))
    expected = ROWS[:, :2] @ g["one.weight"].value.T + g["two.bias"].value
    document = g._document
    for members in blocks:
        grouping.group(document, document.graph, [g[name].id for name in members.split()])
    save_document(extract_generator(document, TrainingData()).document, tmp_path / "decoder.json")
    decoder = ComputeGraph.load(tmp_path / "decoder.json")
    np.testing.assert_allclose(predict(decoder, {"noise": ROWS[:, :2]}), expected, 1e-5)
