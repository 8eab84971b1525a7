"""An ONNX model's modules become subgraphs."""

import io
import warnings
from random import Random

import numpy as np
import pytest
from onnx import helper, numpy_helper

from gradloom.core import SGD, fit, predict
from gradloom.core.exchange.onnx_export import write_onnx
from tests.core.exchange.onnx_models import by_onnxruntime, error_messages, model_of, noise, opened

X = noise(3, 4)


def scopes(block, layer):
    return repr(["", "body", f"body.{block}", f"body.{block}.{layer}", "op"])


# The name, the weight's name and the metadata of an operator in a layer of a block.
STYLES = {
    "torchscript": lambda n, layer: (f"/net/body/body.{n}/{layer}/Op", f"w{n}{layer}", None),
    "torch.export": lambda n, layer: (f"node_{n}{layer}", f"w{n}{layer}", scopes(n, layer)),
    "keras": lambda n, layer: (f"model/block{n}_{layer}/Op", f"w{n}{layer}", None),
    "weights": lambda n, layer: (f"Op_{n}{layer}", f"body.{n}.{layer}.weight", None),
    "none": lambda n, layer: (f"Op_{n}{layer}", f"w{n}{layer}", None),
}


def residual_network(style, blocks):
    nodes, weights, x = [], [], "x"
    random = np.random.default_rng(0)
    for n in range(blocks):
        y = x
        for layer, operator in (
            ("up", "MatMul"),
            ("act", "Relu"),
            ("down", "MatMul"),
            ("sum", "Add"),
        ):
            name, weight, recorded = STYLES[style](n, layer)
            inputs = {"MatMul": [y, weight], "Relu": [y], "Add": [y, x]}[operator]
            y = "y" if (n, layer) == (blocks - 1, "sum") else f"{layer}{n}"
            nodes.append(helper.make_node(operator, inputs, [y], name))
            if recorded:
                nodes[-1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=recorded)
            if operator == "MatMul":
                weights.append(
                    numpy_helper.from_array(random.random((4, 4), np.float32) / 9, weight)
                )
        x = y
    return model_of(nodes, ["n", 4], weights).SerializeToString()


def agreeing(data, feeds):
    graph, _ = opened(data)
    assert error_messages(graph) == []
    expected = by_onnxruntime(data, feeds)
    np.testing.assert_allclose(predict(graph, feeds), expected, atol=1e-4, rtol=1e-5)
    return graph


def calls(graph):
    return [node.name for node in graph._document.graph.of_type("Call")]


@pytest.mark.parametrize("style", ["torchscript", "torch.export", "keras", "weights"])
def test_blocks_are_found_by_any_style_of_name(style):
    graph = agreeing(residual_network(style, 7), {"x": X})
    assert calls(graph) == [f"block{n}" if style == "keras" else f"body.{n}" for n in range(7)]
    for subgraph in graph._document.graph.subgraphs.values():
        assert [node.name for node in subgraph.of_type("Dense")] == ["up", "down"]
        assert len(subgraph.nodes) == 6


@pytest.mark.parametrize(("style", "blocks"), [("none", 7), ("torchscript", 3)])
def test_a_model_that_is_small_or_has_no_names_stays_flat(style, blocks):
    assert calls(agreeing(residual_network(style, blocks), {"x": X})) == []


@pytest.mark.parametrize("seed", range(8))
def test_modules_may_interleave_and_share_weights(seed):
    random, nodes, values = Random(seed), [], ["x"]
    path = [0, 0]
    for number in range(70):
        if random.random() < 0.15:
            path[random.randrange(2)] = random.randrange(3)
        other = random.choice([*values[-5:], "shared", "half"])
        operator, inputs = random.choice([("Tanh", []), ("Add", [other]), ("Mul", [other])])
        name = f"/stage{path[0]}/unit{path[1]}/{operator}_{number}"
        values.append("y" if number == 69 else f"v{number}")
        nodes.append(helper.make_node(operator, [values[-2], *inputs], values[-1:], name))
    weights = [numpy_helper.from_array(noise(4), "shared")]
    weights.append(numpy_helper.from_array(np.float32([0.5]), "half"))
    graph = agreeing(model_of(nodes, ["n", 4], weights).SerializeToString(), {"x": X})
    assert calls(graph)
    assert sum(len(s.of_type("Parameter")) for s in graph._document.graph.scopes()) == 1


def test_a_transformer_folds_trains_and_exports_again():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)
    module, x, file = torch.nn.TransformerEncoder(layer, 3).eval(), noise(4, 5, 8), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        example = (torch.from_numpy(x[:1]),)
        torch.onnx.export(module, example, file, dynamo=False, input_names=["x"], opset_version=14)
    graph, _ = opened(file.getvalue())
    assert calls(graph) == ["layers.0", "layers.1", "layers.2"]
    inner = graph._document.graph.subgraphs["layers.1"].by_age()
    assert [node.name for node in inner] == [
        *("x", "self_attn", "add", "norm1", "linear1", "gelu", "linear2", "add_2", "norm2", "y")
    ]

    target = np.roll(x, 1, 1)
    graph.add_node("MeanSquaredError", "layers.2", graph.add_input(("batch", 5, 8), name="target"))
    fit(graph, {"x": x, "target": target}, optimizer=SGD(0.5), batch_size=4, epochs=1)
    (module(torch.from_numpy(x)) - torch.from_numpy(target)).square().mean().backward()
    for parameter in module.parameters():
        parameter.data -= 0.5 * parameter.grad
    expected = module(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(predict(graph, {"x": x}), expected, atol=1e-4)

    (again,) = write_onnx(graph._document, "model").files.values()
    np.testing.assert_allclose(by_onnxruntime(again, {"x": x}), expected, atol=1e-4)
    assert calls(agreeing(again, {"x": x})) == calls(graph)
