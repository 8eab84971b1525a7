"""The samples are written here, as NeuZephyr's `save` would write them."""

import json

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, FileError, GradloomError, analyze, fit
from gradloom.core.exchange.files import open_model, write_model

X = np.random.default_rng(0).uniform(-2, 2, (3, 4)).astype("f")
W = np.random.default_rng(1).uniform(-1, 1, (4, 2)).astype("f")


def node(kind, name, pre, data, grad=None, shape=None):
    def numbers(values):
        return ", ".join(f"{value:g}" for value in np.ravel(values))

    return (
        f'  {{\n    "type": "{kind}",\n    "name": "{name}",\n    "pre": {list(pre)},\n'
        f'    "post": [],\n    "shape": {list(shape or np.shape(data)[:2])},\n'
        f'    "data": [{numbers(data)}],\n'
        f'    "requires_grad": {"false" if grad is None else "true"},\n'
        f'    "grad": [{"" if grad is None else numbers(grad)}]\n  }}'
    )


def text_of(*nodes):
    return "[\n" + ",\n".join(nodes) + "\n]\n"


def unary(kind, y, x=X):
    return text_of(node("Input", "x", [], x), node(kind, "y", [0], y), node("Output", "o", [1], y))


REGRESSION = text_of(
    node("Input", "x", [], X),
    node("Input", "w", [], W, grad=2 * W),
    node("Input", "label", [], np.ones((3, 2))),
    node("MatMul", "product", [0, 1], X.astype("e").astype("f") @ W.astype("e").astype("f")),
    node("MeanSquaredError", "loss", [3, 2], X.astype("e").astype("f") @ W.astype("e").astype("f")),
)


@pytest.fixture
def opened(tmp_path):
    def open_text(text):
        (tmp_path / "model").write_bytes(text.encode())
        model = open_model(tmp_path / "model")
        return ComputeGraph._around(model.document, "cpu"), " ".join(model.notes)

    return open_text


@pytest.mark.parametrize(
    "text",
    [
        REGRESSION,
        "\ufeff" + REGRESSION.replace("\n", "\r\n"),
        json.dumps(json.loads(REGRESSION)),
        json.dumps(json.loads(REGRESSION), indent=2, sort_keys=True),
    ],
    ids=["plain", "windows", "one line", "rewritten"],
)
def test_weights_and_gradients_arrive_and_the_loss_is_one_number(opened, text):
    g, notes = opened(text)
    assert notes == ""
    assert g["w"].operation == "Parameter"
    np.testing.assert_allclose(g["w"].gradient, 2 * W, rtol=1e-5)
    g.forward()
    assert g.get_loss() == pytest.approx(np.mean((X @ W - 1) ** 2), rel=1e-4)


def test_every_spelling_of_a_non_finite_number_is_read(opened):
    text = text_of(node("Input", "nan", [], [[1, 2, 3, 4, 5, 6]]))
    g, notes = opened(text.replace("1, 2, 3, 4, 5, 6", "nan, -nan, -nan(ind), inf, -inf, 1e-05"))
    expected = np.array([[np.nan, np.nan, np.nan, np.inf, -np.inf, 1e-5]], "f")
    np.testing.assert_array_equal(g["nan"].value, expected)
    assert "NaN" in notes


def test_unescaped_and_repeated_names_keep_their_wires(opened):
    odd = 'C:\\new "a", {b}]'
    leaves = [node("Input", name, [], X + n) for n, name in enumerate([odd, "a", "a"])]
    g, notes = opened(text_of(*leaves, node("Sub", "a_2", [2, 0], X * 0 + 2)))
    assert list(g["a_2"].parents) == ["a_3", odd]
    assert notes == "Names that were repeated or unusable became 'a_3'."


@pytest.mark.parametrize("seed", range(20))
def test_settings_are_recovered_from_six_digits(opened, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (5, 6)).astype("f")
    s = np.float32(random.choice([-1, 1]) * 10 ** random.uniform(-2, 3))
    a, b = random.uniform(0.25, 0.4, 2).astype("f")
    gate = np.clip(a * x + b, 0, 1)
    for kind, y, settings in [
        ("ScalarAdd", x + s, {"scalar": s}),
        ("ScalarSub", x - s, {"scalar": s}),
        ("ScalarMul", x * s, {"scalar": s}),
        ("ScalarDiv", x / s, {"scalar": s}),
        ("LeakyReLU", np.where(x > 0, x, a * x), {"alpha": a}),
        ("ELU", np.where(x > 0, x, a * (np.exp(x) - 1)), {"alpha": a}),
        ("HardSigmoid", gate, {"alpha": a, "beta": b}),
        ("HardSwish", x * gate, {"alpha": a, "beta": b}),
    ]:
        g, notes = opened(unary(kind, y, x))
        assert dict(g["y"].settings) == pytest.approx(settings, rel=3e-4), kind
        assert "disagree" not in notes


@pytest.mark.parametrize(
    "text",
    [
        unary("ScalarMul", 0 * X, 0 * X),
        unary("ScalarMul", 0 * X),
        unary("ScalarDiv", X / 3 - 0.01),
        unary("ScalarAdd", X + 1e6 + 0.01, X + 1e6),
    ],
    ids=["zeros", "never run", "after an update", "lost in rounding"],
)
def test_an_unproved_scalar_is_asked_for_until_it_is_given(opened, text, tmp_path):
    opened(text)[0].save(tmp_path / "kept.json")
    g = ComputeGraph.load(tmp_path / "kept.json")
    (finding,) = analyze(g).errors
    assert "scalar" in finding.message
    assert finding.nodes[0] == "y"
    with pytest.raises(GradloomError, match="not known"):
        g.forward()
    g.configure("y", scalar=2)
    assert not analyze(g).errors


def test_hard_swish_takes_that_librarys_default(opened):
    g, notes = opened(unary("HardSwish", X + 9, X + 9))
    assert dict(g["y"].settings) == {"alpha": 1, "beta": 0.5}
    assert "default" in notes


@pytest.mark.parametrize(
    ("kind", "y", "said"),
    [
        ("Tanh", np.tan(X), "tan(x)"),
        ("Softmax", np.exp(X) / np.exp(X).sum() / 2, "denominator"),
        ("ReLU", np.maximum(X, 0) - 0.25, "by up to 0.25"),
    ],
)
def test_stored_outputs_that_disagree_are_explained(opened, kind, y, said):
    notes = opened(unary(kind, y))[1]
    assert "'y' disagree" in notes
    assert said in notes


def test_softmax_takes_the_whole_matrix_and_goes_back_as_one_node(opened, tmp_path):
    shares = np.exp(X) / np.exp(X).sum()
    g, _ = opened(unary("Softmax", shares))
    g.forward()
    np.testing.assert_allclose(g.get_output(), shares, rtol=1e-4)
    assert [n["type"] for n in exported(g, tmp_path)] == ["Input", "Softmax", "Output"]


def test_a_product_proves_the_lost_height_and_width(opened):
    x, w = np.stack([X, -X])[:, None], W[None, None]
    g, notes = opened(
        text_of(
            node("Input", "x", [], x),
            node("Input", "w", [], w),
            node("ReLU", "positive", [0], np.maximum(x, 0)),
            node("MatMul", "product", [2, 1], np.maximum(x, 0) @ w),
            node("Basic", "pool", [3], np.zeros((2, 1, 1, 1))),
        )
    )
    assert (g["x"].shape, g["product"].shape) == ((2, 1, 3, 4), (2, 1, 3, 2))
    assert "cannot be right" in notes
    assert "disagree" not in notes
    assert ("unknown-node-type", "pool") in [(f.code, f.nodes[0]) for f in analyze(g).findings]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[3, 4]", "[5, 5]", "cannot be right"),
        ("[0, 1]", "[0, 9]", "does not come before"),
        ("[0, 1]", "[0]", "operands"),
        ("[0, 1]", "[0, -1]", "whole numbers"),
        ("[1, 1,", "[1, one,", "line 28"),
        ("}\n]", "},\n]", "damaged"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(opened, old, new, said):
    with pytest.raises(FileError, match=said):
        opened(REGRESSION.replace(old, new, 1))


def test_a_file_cut_anywhere_is_refused(opened):
    for length in range(0, len(REGRESSION) - 2, 7):
        with pytest.raises(FileError):
            opened(REGRESSION[:length])


def exported(g, folder):
    """Loads the export by the rules of NeuZephyr's loader."""
    written = write_model(g._document, folder / "out.json", "neuzephyr")
    assert written.difference < 1e-5
    nodes = []
    for line in (folder / "out.json").read_text().splitlines():
        if "{" in line:
            nodes.append({})
        elif "}" in line:
            keys = ["type", "name", "pre", "post", "shape", "data", "requires_grad", "grad"]
            assert list(nodes[-1]) == keys
            assert all(index < len(nodes) - 1 for index in nodes[-1]["pre"])
            assert len(nodes[-1]["data"]) == np.prod(nodes[-1]["shape"])
        elif '": ' in line:
            key, value = line.strip().removesuffix(",").split('": ')
            assert " ," not in value
            assert "\\" not in value
            nodes[-1][key[1:]] = json.loads(value)
    return nodes


def test_an_export_meets_the_loaders_rules_and_loses_no_bit(opened, tmp_path):
    g, _ = opened(REGRESSION)
    g.set_input("w", W)
    g.rename("label", 'a "{label}"')
    x, w, label, product, loss = exported(g, tmp_path)
    assert (x["requires_grad"], w["requires_grad"], label["name"]) == (False, True, "a __label__")
    np.testing.assert_array_equal(np.array(w["data"], "f"), W.ravel())
    np.testing.assert_allclose(w["grad"], 2 * W.ravel(), rtol=1e-5)
    assert (loss["pre"], loss["shape"], loss["data"]) == ([3, 2], [3, 2], product["data"])


@pytest.mark.parametrize("rows", [1, 3])
def test_a_dense_layer_goes_out_as_products_and_trains_alike(rows, tmp_path):
    g = ComputeGraph("cpu")
    g.add_input(("batch", 4), name="x")
    g.set_input("x", X[:rows])
    g.add_node("Dense", g.add_node("Dense", "x", units=3, bias=False), units=2, name="layer")
    g.add_node("MeanSquaredError", "layer", g.add_input(W[:rows]))
    nodes = {entry["name"]: entry for entry in exported(g, tmp_path)}
    assert {entry["type"] for entry in nodes.values()} == {
        "Input",
        "MatMul",
        "Add",
        "MeanSquaredError",
    }
    assert (nodes["layer.bias"]["shape"], nodes["layer.bias"]["requires_grad"]) == ([1, 2], True)
    assert g["layer"].settings["units"] == 2
    again = ComputeGraph.load(tmp_path / "out.json")
    for graph in (g, again):
        fit(graph, None, optimizer=SGD(0.1), batch_size=rows, epochs=3)
        graph.forward()
    np.testing.assert_allclose(again["layer"].value, g["layer"].value, atol=1e-6)


def test_every_node_that_the_loader_cannot_hold_is_named(tmp_path):
    g = ComputeGraph()
    g.add_input(X, name="x")
    kinds = ["GELU", "ScalarMul", "HardSwish", "Softmax"]
    for kind in [*kinds, "ReLU"]:
        g.add_node(kind, "x", name=kind)
    g.add_node("Add", "x", g.add_input(X[:1]), name="Add")
    with pytest.raises(FileError) as refusal:
        exported(g, tmp_path)
    assert list(refusal.value.nodes) == [*kinds, "Add"]
    assert not (tmp_path / "out.json").exists()


def test_load_gives_the_notes_as_warnings(tmp_path):
    (tmp_path / "model.onnx").write_text(unary("ScalarMul", 2.5 * X))
    with pytest.warns(UserWarning, match="scalar = 2.5"):
        assert ComputeGraph.load(tmp_path / "model.onnx")["y"].settings["scalar"] == 2.5
