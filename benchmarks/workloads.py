"""The benchmarks' workloads: a network, its data and its batches."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks import networks
from benchmarks.networks import EDITED, OUTPUT, Layer, Network

if TYPE_CHECKING:
    from gradloom.core import ComputeGraph

Data = dict[str, np.ndarray]
Examples = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
"""Draws so many rows of features and targets."""

LEARNING_RATE = 1e-3
LOSSES = ("CrossEntropy", "BinaryCrossEntropyWithLogits", "Loss")

_NORM = ("weight", "bias")
_PARTS = {
    **dict.fromkeys(("Dense", "Conv1D", "Conv2D", "ConvTranspose2D", "LayerNorm"), _NORM),
    "BatchNorm": (*_NORM, "running_mean", "running_var"),
    "MultiHeadAttention": (*_NORM, "output_weight", "output_bias"),
    "LSTM": (*_NORM, "recurrent_weight"),
    "GRU": (*_NORM, "recurrent_weight", "recurrent_bias"),
    "Embedding": ("weight",),
    "Parameter": ("",),
}


def parts_of(layer: Layer) -> dict[str, str]:
    """The full name of each tensor that a layer stores, by its part."""
    parts = [p for p in _PARTS.get(layer.type, ()) if p != "bias" or layer.settings.get(p, True)]
    return {part: f"{layer.name}.{part}" if part else layer.name for part in parts}


@dataclass(frozen=True)
class Workload:
    name: str
    layers: tuple[Layer, ...]
    examples: Examples
    batch_size: int
    batches: int
    """In one epoch. All are full, so that no peer has to compile a second shape."""
    epochs: int = 256
    """The most in one timed sample."""
    is_repeated: bool = False
    """Whether a call may use what the last one kept, as a second `fit` of a model does."""

    def data(self, rows: int | None = None) -> Data:
        x, y = self.examples(np.random.default_rng(0), rows or self.batches * self.batch_size)
        return {"x": x, "y": y}

    def graph(self) -> ComputeGraph:
        from gradloom.core import ComputeGraph  # only here, or it would count in a peer's memory

        g = ComputeGraph()
        for name, row in self.data(1).items():
            g.add_input(("batch", *row.shape[1:]), name=name, dtype=row.dtype.name)
        for layer in self.layers:
            g.add_node(layer.type, *layer.inputs, name=layer.name, **layer.settings)
        g.add_output(OUTPUT, name="prediction")
        return g

    def weights(self) -> Data:
        """The graph's starting tensors, by names such as "layer0.weight"."""
        g = self.graph()
        return {name: g[name].value for layer in self.layers for name in parts_of(layer).values()}

    def multiply_adds(self) -> int:
        """In one step's plain products: each forward, and for both gradients but the data's."""
        g = self.graph()
        products = (_products(g, layer) * (3 - ("x" in layer.inputs)) for layer in self.layers)
        return self.batch_size * sum(products)

    def without_noise(self) -> Workload:
        """Without what each library draws in its own way, so that their losses can agree."""
        silent = {"Dropout": 1, "RandomNormal": 0}
        layers = (
            layer._replace(type="ScalarMul", settings={"scalar": silent[layer.type]})
            if layer.type in silent
            else layer
            for layer in self.layers
        )
        return replace(self, layers=tuple(layers))

    @property
    def edited_settings(self) -> dict[str, Any]:
        return next(layer.settings for layer in self.layers if layer.name == EDITED)

    def widened(self, extra: int) -> Workload:
        """After an edit that gives one layer `extra` more units or filters."""
        old = self.edited_settings
        new = old | {size: old[size] + extra for size in old.keys() & {"units", "filters"}}
        layers = (n._replace(settings=new) if n.name == EDITED else n for n in self.layers)
        return replace(self, layers=tuple(layers))


def _products(g: ComputeGraph, layer: Layer) -> int:
    """The multiply-adds of one example's forward pass through a layer."""
    if layer.type in ("BatchNorm", "LayerNorm", "Embedding", "Parameter") or not parts_of(layer):
        return 0
    shapes = (g[name].shape for part, name in parts_of(layer).items() if part.endswith("weight"))
    weights, shape = sum(map(math.prod, shapes)), g[layer.name].shape
    if layer.type.startswith("Conv"):
        smaller = g[layer.inputs[0]].shape if layer.type == "ConvTranspose2D" else shape
        return weights * math.prod(smaller[2:])
    if layer.type == "MultiHeadAttention":
        weights += math.prod(shape[1:]) * (1 if layer.settings["causal"] else 2)
    return weights * math.prod(shape[1:-1])


def _taught(
    shape: tuple[int, ...], classes: int, generator: np.random.Generator, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Random features, labelled by a random linear teacher."""
    x = generator.standard_normal((rows, math.prod(shape)), np.float32)
    teacher = generator.standard_normal((math.prod(shape), classes), np.float32)
    scores = np.einsum("rf,fo->ro", x, teacher)  # `@` would leave BLAS's threads spinning
    y = (scores > 0).astype(np.float32) if classes == 1 else scores.argmax(1)
    return x.reshape(rows, *shape), y


def _masked(side: int, generator: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = generator.standard_normal((rows, 3, side, side), np.float32)
    return x, (x.sum(1, keepdims=True) > 0).astype(np.float32)


def _copied(size: int, generator: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = generator.random((rows, size), np.float32) ** 4
    return x, x.copy()


def _texts(
    tokens: int, vocabulary: int, is_labelled: bool, generator: np.random.Generator, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly drawn tokens, with a class for each row or else each one's successor."""
    text = generator.integers(0, vocabulary, (rows, tokens + 1))
    return text[:, :-1].copy(), text[:, 0] % 10 if is_labelled else text[:, 1:].copy()


def _features(*shape: int, classes: int = 10) -> Examples:
    return partial(_taught, shape, classes)


def _drawn(draw: Callable[..., None], *arguments: Any, **options: Any) -> tuple[Layer, ...]:
    draw(net := Network(), *arguments, **options)
    return tuple(net.layers)


def _by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


def _classics(is_odd: bool, depth: int = 1) -> dict[str, Workload]:
    """The four workloads that also race the compilers. `depth` repeats their hidden layers."""

    def size(usual: Any, odd: Any) -> Any:
        return odd if is_odd else usual

    def repeated(*widths: int) -> list[int]:
        return [units for units in size(widths, (100, 100)) for _ in range(depth)]

    tiny = _drawn(networks.perceptron, repeated(16, 16), "Tanh", 1)
    mlp = _drawn(networks.perceptron, repeated(256, 128), "ReLU", 10)
    cnn = _drawn(networks.plain_cnn, size((16, 32), (24, 24)), depth)
    encoder = _drawn(networks.encoder, *size((64, 256), (100, 100)), layers=2 * depth)
    return _by_name(
        Workload("tiny", tiny, _features(2, classes=1), size(32, 50), 128, size(1024, 128)),
        Workload("mlp", mlp, _features(784), size(128, 50), size(64, 128), size(16, 32)),
        Workload("cnn", cnn, _features(size(1, 3), 28, 28), size(64, 50), 32, 16),
        Workload(
            "transformer", encoder, _features(*size((64, 64), (50, 100))), size(32, 50), 16, 8
        ),
    )


def _zoo(is_odd: bool) -> dict[str, Workload]:
    def size(usual: Any, odd: Any) -> Any:
        return odd if is_odd else usual

    def gpt(name: str, tokens: int, batch_size: int, batches: int) -> Workload:
        layers = _drawn(networks.gpt, tokens, size(128, 100), vocabulary := size(65, 301))
        return Workload(
            name, layers, partial(_texts, tokens, vocabulary, False), batch_size, batches
        )

    def recurrent(cell: str) -> Workload:
        layers = _drawn(networks.recurrent, cell, size(128, 75))
        return Workload(cell.lower(), layers, _features(*size((60, 32), (45, 7))), batch, 16)

    batch, picture = size(32, 25), _features(3, *size((32, 32), (27, 30)))
    words, pixels = size(30_000, 50_021), size(784, 625)
    resnet18 = _drawn(networks.resnet, size((64, 128, 256, 512), (50, 100, 200, 400)))
    slim = _drawn(networks.resnet, size((16, 32, 64), (20, 36, 70)))
    mobilenet = _drawn(networks.mobilenet, size((16, 24, 32, 64), (12, 20, 36, 50)))
    unet = _drawn(networks.unet, size((16, 32, 64), (12, 28, 50)))
    embedding = _drawn(networks.bag_of_words, words, size(128, 100))
    audio = _drawn(networks.audio, size((64, 128, 128), (50, 70, 100)))
    tabular = _drawn(networks.tabular, size((256, 128), (150, 70)))
    vae = _drawn(networks.vae, pixels, *size((400, 20), (300, 13)))
    chain = _drawn(networks.chain, size(256, 300), 4)
    return _by_name(
        Workload("resnet18", resnet18, picture, size(16, 11), 2),
        Workload("slim-resnet", slim, picture, batch, 8),
        Workload("mobilenet", mobilenet, _features(3, *size((48, 48), (43, 50))), batch, 4),
        Workload("unet", unet, partial(_masked, size(64, 52)), size(8, 7), 8),
        recurrent("LSTM"),
        recurrent("GRU"),
        gpt("gpt-64", size(64, 50), size(12, 15), 8),
        gpt("gpt-1024", size(1024, 777), size(2, 3), 2),
        Workload("embedding", embedding, partial(_texts, size(64, 45), words, True), 2 * batch, 32),
        Workload("audio", audio, _features(*size((40, 128), (23, 101))), batch, 16),
        Workload("tabular", tabular, _features(size(64, 37)), 4 * batch, 64),
        Workload("vae", vae, partial(_copied, pixels), 4 * batch, 32),
        Workload("chain", chain, _features(size(16, 11)), 8 * batch, 32),
    )


# Odd sizes fill no vector and no tile.
WORKLOADS, ODD_WORKLOADS = _classics(is_odd=False), _classics(is_odd=True)
ZOO, ODD_ZOO = _zoo(is_odd=False), _zoo(is_odd=True)

SMALL_CLASSIFIER = Workload(
    "3-12-12-5",
    _drawn(networks.perceptron, (12, 12), "ReLU", 5),
    _features(3, classes=5),
    32,
    50,
    20,
)
"""Its longest sample has 1,000 steps, so that a call's fixed costs count."""
FULL_RESNET = Workload(
    "resnet18-224",
    _drawn(networks.resnet, (64, 128, 256, 512), is_for_photos=True),
    _features(3, 224, 224),
    32,
    1,
)


def deepened(name: str, is_odd: bool, times: int) -> Workload:
    """One of WORKLOADS, with each hidden layer that has weights repeated."""
    return _classics(is_odd, times)[name]
