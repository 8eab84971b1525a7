"""Grad-CAM, saliency and integrated gradients, beside autograd's on the same weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradloom.core import ComputeGraph
from gradloom.core.explanations.pictures import overlay
from gradloom.core.explanations.records import Focus

torch = pytest.importorskip("torch")
F = torch.nn.functional

RANDOM = np.random.default_rng(0)
TABLE = (RANDOM.normal(size=(50, 5)) * 2 + 1).astype(np.float32)
PICTURES = RANDOM.normal(size=(4, 3, 8, 12)).astype(np.float32)
LABELS = np.arange(50) % 2


def weights(graph, name):
    return [torch.tensor(graph[f"{name}.{part}"].value) for part in ("weight", "bias")]


def dense(graph, name, x):
    weight, bias = weights(graph, name)
    return x @ weight + bias


def convolutional(stride, head, gathering="Flatten"):
    """Its second convolution lies in a Call, with a skip around it."""
    graph = ComputeGraph(seed=3)
    x = graph.add_input(("batch", 3, 8, 12), name="x")
    y = graph.add_input(("batch",), dtype="int64", name="y")
    first = graph.add_node("Conv2D", x, filters=4, padding=1, stride=stride, name="first")
    block = graph.subgraph("block")
    given = block.add_argument(None)
    inner = block.add_node("Conv2D", given, filters=4, padding=1, name="second")
    block.add_output(block.add_node("GELU", block.add_node("Add", inner, given)))
    maps = graph.add_node("Call", graph.add_node("ReLU", first), subgraph=block, name="call")
    scores = graph.add_node("Dense", graph.add_node(gathering, maps), units=3, name="scores")
    graph.add_node("CrossEntropy", scores, y)
    graph.add_output(graph.add_node(head, scores) if head else scores)

    def forward(x):
        first = F.conv2d(x, *weights(graph, "first"), stride, 1).relu()
        maps = F.gelu(F.conv2d(first, *weights(graph, "call/second"), 1, 1) + first)
        gathered = maps.flatten(1) if gathering == "Flatten" else maps.mean((2, 3))
        return maps, dense(graph, "scores", gathered)

    return graph, forward


@pytest.mark.parametrize(
    ("head", "gathering", "method"),
    [
        (None, "GlobalAvgPool", "Grad-CAM"),
        ("Softmax", "GlobalAvgPool", "Grad-CAM"),
        ("ArgMax", "Flatten", "HiResCAM"),
    ],
)
def test_class_activation_maps(explainer_of, head, gathering, method):
    graph, forward = convolutional(2, head, gathering)
    explainer, _ = explainer_of(graph, PICTURES, LABELS[:4])
    maps, scores = forward(torch.tensor(PICTURES[:1], requires_grad=True))
    compared = 0
    for label in range(3):
        (gradient,) = torch.autograd.grad(scores[0, label], maps, retain_graph=True)
        weight = gradient.mean((2, 3), keepdim=True) if method == "Grad-CAM" else gradient
        cam = (weight * maps).sum(1).relu()[0].detach()
        found = explainer.explain(explainer.feeds({"features": PICTURES[:1]}), Focus(label=label))
        assert found.answer.predicted == scores.argmax()
        assert found.answer.value == pytest.approx(scores.softmax(1)[0, label].item(), abs=1e-5)
        if cam.any():
            assert (found.method, found.node) == (method, "call/second")
            assert_allclose(found.heat, cam / cam.max(), atol=1e-4)
            assert overlay(found).shape == (256, 384, 3)
            compared += 1
    assert compared > 1


@pytest.mark.parametrize("reads_patches", [True, False])
def test_a_transformer_is_explained_by_its_last_tokens_that_count(explainer_of, reads_patches):
    graph = ComputeGraph()
    x = graph.add_input(("batch", 3, 8, 12), name="x")
    maps = graph.add_node("Conv2D", x, name="patches", filters=5, kernel=2, stride=2, padding=0)
    flat = graph.add_node("Reshape", maps, shape=(-1, 5, 24))
    tokens = graph.add_node("Dense", graph.add_node("Transpose", flat, axes=(0, 2, 1)), units=5)
    mixed = graph.add_node("Tanh", tokens, name="mixed")
    first = graph.add_node("Mean", mixed, axes=(1,), keepdims=True)
    last = graph.add_node("Tanh", graph.add_node("Concat", first, tokens, axis=1), name="last")
    read = last if reads_patches else graph.add_node("SliceRange", last, axis=1, stop=1)
    scores = graph.add_node("Dense", graph.add_node("Mean", read, axes=(1,)), name="head", units=3)
    graph.add_node("Output", scores)
    graph.add_node("CrossEntropy", scores, graph.add_input(("batch",), dtype="int64"))
    explainer, _ = explainer_of(graph, PICTURES, LABELS[:4])
    found = explainer.explain(explainer.feeds({"features": PICTURES[:1]}), Focus(label=0))

    patches = F.conv2d(torch.tensor(PICTURES[:1]), *weights(graph, "patches"), stride=2)
    own = dense(graph, tokens.name, patches.flatten(2).mT).tanh().requires_grad_()
    read = own.mean(1) if reads_patches else own.mean(1).tanh()
    (gradient,) = torch.autograd.grad(dense(graph, "head", read)[0, 0], own)
    cam = (gradient * own).sum(2).relu().reshape(4, 6).detach()
    assert (found.method, found.node) == ("Grad-CAM", "last" if reads_patches else "mixed")
    assert_allclose(found.heat, cam / cam.max(), atol=1e-4)


def test_saliency_stands_in_for_a_coarse_map(explainer_of):
    graph, forward = convolutional(4, "Softmax")
    explainer, _ = explainer_of(graph, PICTURES, LABELS[:4])
    x = torch.tensor(PICTURES[1:2], requires_grad=True)
    forward(x)[1].max().backward()
    expected = x.grad[0].abs().amax(0)
    found = explainer.explain(explainer.feeds({"features": PICTURES[1:2]}), Focus())
    assert found.method == "saliency"
    assert_allclose(found.heat, expected / expected.max(), atol=1e-4)


def second_class(scores):
    return scores.softmax(1)[:, 1]


def yes(scores):
    return scores.sigmoid()[:, 0]


def above_half(graph, value):
    return graph.add_node("Greater", value, graph.add_node("Constant", value=0.5))


HEADS = {
    "scores": (3, "CrossEntropy", [], second_class),
    "probabilities": (3, "CrossEntropy", ["Softmax"], second_class),
    "log probabilities": (3, "CrossEntropy", ["LogSoftmax"], second_class),
    "a choice": (3, "CrossEntropy", ["Softmax", "ArgMax"], second_class),
    "a logit": (1, "BinaryCrossEntropyWithLogits", [], yes),
    "a probability": (1, "BinaryCrossEntropyWithLogits", ["Sigmoid"], yes),
    "a threshold": (1, "BinaryCrossEntropyWithLogits", ["Sigmoid", above_half], yes),
    "a number": (1, "MeanSquaredError", [], lambda scores: scores[:, 0]),
}


@pytest.mark.parametrize(("head", "batch"), [*((head, "batch") for head in HEADS), ("scores", 7)])
def test_integrated_gradients(explainer_of, head, batch):
    units, loss, ending, answer_of = HEADS[head]
    graph = ComputeGraph(seed=1)
    x = graph.add_input((batch, 5))
    y = graph.add_input((batch,), dtype="int64") if units > 1 else graph.add_input((batch, 1))
    hidden = graph.add_node("Tanh", graph.add_node("Dense", x, units=8, name="hidden"))
    end = graph.add_node("Dense", hidden, units=units, name="scores")
    graph.add_node(loss, end, y)
    for step in ending:
        end = step(graph, end) if callable(step) else graph.add_node(step, end)
    graph.add_output(end)
    explainer, _ = explainer_of(graph, TABLE, LABELS)
    found = explainer.explain(explainer.feeds({"features": TABLE[:1]}), Focus(label=1))

    mean, row = torch.tensor(TABLE.mean(0)), torch.tensor(TABLE[0])
    path = (mean + torch.linspace(0, 1, 2001)[:, None] * (row - mean)).requires_grad_()
    answers = answer_of(dense(graph, "scores", dense(graph, "hidden", path).tanh()))
    answers.sum().backward()
    expected = torch.trapezoid(path.grad, dx=1 / 2000, dim=0) * (row - mean)
    order = expected.abs().argsort(descending=True).tolist()
    assert found.method == "integrated gradients"
    assert found.names == tuple(f"feature {n + 1}" for n in order)
    assert_allclose(found.values, expected[order], atol=1e-4)
    assert_allclose([found.typical, found.answer.value], answers.detach()[[0, -1]], atol=1e-5)
