"""The layers whose conventions are PyTorch's, and the points at which gradients are a choice."""

import numpy as np
import pytest

from gradloom.core import ComputeGraph, analyze
from tests.core.nodes.cases import CASES

torch = pytest.importorskip("torch")
F = torch.nn.functional


def convolution(function):
    def apply(own, x, stride, padding, dilation, groups, **_):
        return function(x, own["weight"], own.get("bias"), stride, padding, dilation, groups)

    return apply


def conv_transpose(own, x, stride, padding, dilation, groups, output_padding, **_):
    weight = own["weight"].unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    bias = own.get("bias")
    return F.conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation)


def recurrent(kind):
    def apply(own, x, *start, units, **settings):
        tensors = {
            "weight_ih_l0": own["weight"].T,
            "weight_hh_l0": own["recurrent_weight"].T,
            "bias_ih_l0": own["bias"],
            "bias_hh_l0": own.get("recurrent_bias", torch.zeros_like(own["bias"])),
        }
        options = {"nonlinearity": settings["activation"]} if kind is torch.nn.RNN else {}
        module = kind(x.shape[-1], units, batch_first=True, **options).double()
        zeros = x.new_zeros(1, len(x), units)
        states = tuple(zeros + state for state in (*start, 0, 0)[:2])
        given = states if kind is torch.nn.LSTM else states[0]
        return torch.func.functional_call(module, tensors, (x, given))[0]

    return apply


def attention(own, *inputs, heads, causal, **_):
    query, key, value = (*inputs, inputs[-1], inputs[-1])[:3]
    tensors = {
        "in_proj_weight": own["weight"].T,
        "in_proj_bias": own["bias"],
        "out_proj.weight": own["output_weight"].T,
        "out_proj.bias": own["output_bias"],
    }
    mask = torch.ones(query.shape[1], key.shape[1], dtype=torch.bool).triu(1) if causal else None
    for given in inputs[3:]:
        given = given if given.ndim == 4 else given[:, None, None].double().log()
        given = given.expand(len(query), heads, query.shape[1], key.shape[1]).flatten(0, 1)
        mask = given.masked_fill(mask, -torch.inf) if causal else given
    module = torch.nn.MultiheadAttention(query.shape[-1], heads, batch_first=True).double()
    options = {"attn_mask": mask, "need_weights": False}
    return torch.func.functional_call(module, tensors, (query, key, value), options)[0]


def cross_entropy(own, logits, labels, weight, class_weights, axis, label_smoothing, group):
    if axis is not None:
        logits = logits.movedim(axis, 1)
    elif logits.ndim == 3:
        logits = logits.transpose(1, 2)
    table = class_weights and torch.tensor(class_weights, dtype=torch.float64)
    return weight * F.cross_entropy(logits, labels.long(), table, label_smoothing=label_smoothing)


PYTORCH = {
    "Conv1D": convolution(F.conv1d),
    "Conv2D": convolution(F.conv2d),
    "ConvTranspose2D": conv_transpose,
    "MaxPool2D": lambda own, x, kernel, stride, padding: F.max_pool2d(x, kernel, stride, padding),
    "AvgPool2D": lambda own, x, kernel, stride, padding: F.avg_pool2d(x, kernel, stride, padding),
    "BatchNorm": lambda own, x, **_: F.batch_norm(x, None, None, own["weight"], own["bias"], True),
    "LayerNorm": lambda own, x, **_: F.layer_norm(x, x.shape[-1:], own["weight"], own["bias"]),
    "MultiHeadAttention": attention,
    "LSTM": recurrent(torch.nn.LSTM),
    "GRU": recurrent(torch.nn.GRU),
    "RNN": recurrent(torch.nn.RNN),
    "CrossEntropy": cross_entropy,
    "GELU": lambda own, x, approximate: F.gelu(x, approximate="tanh" if approximate else "none"),
}


@pytest.mark.parametrize("case", [case for case in CASES if case.type in PYTORCH], ids=str)
def test_layer(case):
    g, _ = case.build("float64")
    g.forward()
    g.backward()
    names = {*analyze(g).param_nodes, *g["it"].parents}
    tensors = {n: torch.tensor(g[n].value, requires_grad=g[n].requires_grad) for n in names}
    own = {name.removeprefix("it."): tensor for name, tensor in tensors.items()}
    result = PYTORCH[case.type](own, *map(tensors.get, g["it"].parents), **g["it"].settings)
    result.backward(torch.tensor(g["it"].gradient))
    np.testing.assert_allclose(g["it"].value, result.detach(), atol=1e-10)
    for name in analyze(g).param_nodes:
        np.testing.assert_allclose(g[name].gradient, tensors[name].grad, atol=1e-9)


EDGES = [-np.inf, -2.5, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 1.5, 2.0, 1e30, np.inf, np.nan]
FINITE = [-2.0, -1.0, 0.0, 1.0, 2.0]


@pytest.mark.parametrize(
    ("type_name", "function", "settings"),
    [
        *[(t, getattr(torch, t.lower()), {}) for t in ("Abs", "Sqrt", "Log", "Log1p", "Exp")],
        *[(t, getattr(torch, t.lower()), {}) for t in ("Expm1", "Erf", "Floor", "Ceil", "Round")],
        *[(t, getattr(torch, t.lower()), {}) for t in ("Rsqrt", "Sigmoid", "Tanh")],
        *[(t, getattr(F, t.lower()), {}) for t in ("ReLU", "ELU", "Softplus")],
        ("LeakyReLU", F.leaky_relu, {}),
        ("Clip", lambda x: x.clamp(-1, 1.5), {"min": -1, "max": 1.5}),
    ],
)
def test_values_at_the_edges_and_gradients_at_the_kinks(type_name, function, settings):
    g = ComputeGraph()
    node = g.add_node(type_name, g.add_input(np.array(EDGES), True, "x"), **settings)
    g.add_output(node)
    g.forward()
    g.backward()
    x = torch.tensor(EDGES, dtype=torch.float64, requires_grad=True)
    function(x).sum().backward()
    np.testing.assert_allclose(node.value, function(x).detach(), rtol=1e-12)
    gradient = np.zeros(len(EDGES)) if g["x"].gradient is None else g["x"].gradient
    np.testing.assert_allclose(gradient[1:-3], x.grad[1:-3], rtol=1e-12)


@pytest.mark.parametrize(
    ("type_name", "function"),
    [
        ("Maximum", torch.maximum),
        ("Minimum", torch.minimum),
        ("Pow", torch.pow),
        ("Mod", torch.fmod),
    ],
)
def test_binary_functions_at_ties_and_zeros(type_name, function):
    grids = np.meshgrid(FINITE, [v for v in FINITE if v or type_name != "Mod"])
    g = ComputeGraph()
    leaves = [g.add_input(grid, True) for grid in grids]
    g.add_output(g.add_node(type_name, *leaves))
    g.forward()
    g.backward()
    tensors = [torch.tensor(grid, requires_grad=True) for grid in grids]
    function(*tensors).sum().backward()
    np.testing.assert_allclose(g.get_output(), function(*tensors).detach())
    for leaf, tensor in zip(leaves, tensors, strict=True):
        np.testing.assert_allclose(leaf.gradient, tensor.grad)


@pytest.mark.parametrize(
    ("type_name", "function"), [("Max", torch.amax), ("MaxPool2D", lambda x: F.max_pool2d(x, 2))]
)
def test_tied_maxima(type_name, function):
    image = np.array([[[[1.0, 3, 0, 0], [3, 2, 0, 0]]]])
    g = ComputeGraph()
    g.add_output(g.add_node(type_name, g.add_input(image, True, "x")))
    g.forward()
    g.backward()
    x = torch.tensor(image, requires_grad=True)
    function(x).sum().backward()
    np.testing.assert_array_equal(g["x"].gradient, x.grad)


def test_batch_norm_keeps_running_statistics_for_inference():
    generator = np.random.default_rng(0)
    g = ComputeGraph()
    x = g.add_input(("batch", 3, 2, 2), name="x", dtype="float64")
    g.add_output(g.add_node("BatchNorm", x, name="norm"))
    module = torch.nn.BatchNorm2d(3).double()
    for training, rows in [(True, 5), (True, 1), (False, 4), (True, 3), (False, 1)]:
        batch = generator.normal(2, 3, (rows, 3, 2, 2))
        g.set_input("x", batch)
        g.forward(training=training)
        g.backward()
        expected = module.train(training)(torch.tensor(batch)).detach()
        np.testing.assert_allclose(g.get_output(), expected, atol=1e-12)
        np.testing.assert_allclose(g["norm.running_mean"].value, module.running_mean)
        np.testing.assert_allclose(g["norm.running_var"].value, module.running_var)
