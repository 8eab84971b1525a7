"""The benchmark models, as lists of layers that Gradloom and each peer build in their own way."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from gradloom.core import ComputeGraph, Node

Data = dict[str, np.ndarray]

LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Dense:
    units: int
    activation: str | None = None


@dataclass(frozen=True)
class Convolution:
    """3x3 with a margin of 1, then ReLU, then a max-pool of 2."""

    filters: int
    pooled: bool = True


@dataclass(frozen=True)
class Encoder:
    """A pre-norm transformer layer, whose feed-forward part has `units` ReLUs."""

    heads: int
    units: int


@dataclass(frozen=True)
class Flatten:
    pass


@dataclass(frozen=True)
class MeanOfTokens:
    pass


Layer = Dense | Convolution | Encoder | Flatten | MeanOfTokens


@dataclass(frozen=True)
class Workload:
    name: str
    example_shape: tuple[int, ...]
    hidden: tuple[Layer, ...]
    outputs: int
    batch_size: int
    batches: int
    """In one epoch. All are full, so that no peer has to compile a second shape."""
    epochs: int
    """The most in one timed sample."""

    @property
    def layers(self) -> dict[str, Layer]:
        """By the name that their weights have in the graph."""
        return {f"layer{n}": layer for n, layer in enumerate((*self.hidden, Dense(self.outputs)))}

    @property
    def is_binary(self) -> bool:
        return self.outputs == 1

    @property
    def steps(self) -> int:
        return self.epochs * self.batches

    def data(self) -> Data:
        """Random features, labelled by a random linear teacher."""
        generator = np.random.default_rng(0)
        rows, features = self.batches * self.batch_size, math.prod(self.example_shape)
        x = generator.standard_normal((rows, features), np.float32)
        teacher = generator.standard_normal((features, self.outputs), np.float32)
        scores = np.einsum("rf,fo->ro", x, teacher)  # `@` would leave BLAS's threads spinning
        return {
            "x": x.reshape(rows, *self.example_shape),
            "y": (scores > 0).astype(np.float32) if self.is_binary else scores.argmax(1),
        }

    def graph(self) -> ComputeGraph:
        from gradloom.core import ComputeGraph  # only here, or it would count in a peer's memory

        g = ComputeGraph()
        node = g.add_input(("batch", *self.example_shape), name="x")
        for name, layer in self.layers.items():
            node = _add_layer(g, node, name, layer)
        if self.is_binary:
            g.add_node("BinaryCrossEntropyWithLogits", node, g.add_input(("batch", 1), name="y"))
        else:
            g.add_node("CrossEntropy", node, g.add_input(("batch",), name="y", dtype="int64"))
        return g

    def weights(self) -> Data:
        """The graph's starting weights, by names such as "layer0.weight"."""
        g = self.graph()
        names = [f"{node.name}.{part}" for node in g for part in _PARTS.get(node.operation, ())]
        return {name: g[name].value for name in names}

    def multiply_adds(self) -> int:
        """In one step's products: each forward, and for both its gradients, but the data's."""
        shape, costs = self.example_shape, []
        for layer in self.layers.values():
            match layer:
                case Dense(units):
                    costs.append(shape[0] * units)
                    shape = (units,)
                case Convolution(filters, pooled):
                    costs.append(9 * math.prod(shape) * filters)
                    shape = (filters, *(side // 2 if pooled else side for side in shape[1:]))
                case Encoder(_, units):
                    tokens, width = shape
                    costs.append(tokens * width * (4 * width + 2 * tokens + 2 * units))
                case Flatten():
                    shape = (math.prod(shape),)
                case MeanOfTokens():
                    shape = shape[1:]
        # An encoder's first product follows a LayerNorm, whose weights need that gradient.
        spared = 0 if isinstance(self.hidden[0], Encoder) else costs[0]
        return self.batch_size * (3 * sum(costs) - spared)

    def deepened(self, times: int) -> Workload:
        """With each hidden layer that has weights repeated."""
        hidden: list[Layer] = []
        for layer in self.hidden:
            if isinstance(layer, Convolution):
                hidden += [replace(layer, pooled=False)] * (times - 1)
            elif isinstance(layer, Dense | Encoder):
                hidden += [layer] * (times - 1)
            hidden.append(layer)
        return replace(self, hidden=tuple(hidden))

    def widened(self, extra: int) -> Workload:
        """After an edit: the first layer has `extra` more units or filters."""
        first = self.hidden[0]
        setting = "filters" if isinstance(first, Convolution) else "units"
        edited = replace(first, **{setting: getattr(first, setting) + extra})
        return replace(self, hidden=(edited, *self.hidden[1:]))

    def resize(self, graph: ComputeGraph) -> None:
        """Edit a graph of this workload's kind, so that its first layer has this one's size."""
        match self.hidden[0]:
            case Dense(units):
                graph.configure("layer0", units=units)
            case Convolution(filters):
                graph.configure("layer0", filters=filters)
            case Encoder(_, units):
                graph.configure("layer0_up", units=units)


_PARTS = {
    **dict.fromkeys(("Dense", "Conv2D", "LayerNorm"), ("weight", "bias")),
    "MultiHeadAttention": ("weight", "bias", "output_weight", "output_bias"),
}


def _add_layer(g: ComputeGraph, x: Node, name: str, layer: Layer) -> Node:
    match layer:
        case Dense(units, activation):
            x = g.add_node("Dense", x, units=units, name=name)
            return g.add_node(activation, x) if activation else x
        case Convolution(filters, pooled):
            x = g.add_node("Conv2D", x, filters=filters, kernel=3, padding=1, name=name)
            x = g.add_node("ReLU", x)
            return g.add_node("MaxPool2D", x, kernel=2) if pooled else x
        case Encoder(heads, units):
            y = g.add_node("LayerNorm", x, name=f"{name}_norm1")
            y = g.add_node("MultiHeadAttention", y, heads=heads, name=f"{name}_attention")
            x = g.add_node("Add", x, y)
            y = g.add_node("LayerNorm", x, name=f"{name}_norm2")
            y = g.add_node("ReLU", g.add_node("Dense", y, units=units, name=f"{name}_up"))
            y = g.add_node("Dense", y, units=g["x"].shape[-1], name=f"{name}_down")
            return g.add_node("Add", x, y)
        case Flatten():
            return g.add_node("Flatten", x)
        case MeanOfTokens():
            return g.add_node("Mean", x, axes=[1])


def _by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


WORKLOADS = _by_name(
    Workload("tiny", (2,), (Dense(16, "Tanh"),) * 2, 1, 32, batches=128, epochs=1024),
    Workload("mlp", (784,), (Dense(256, "ReLU"), Dense(128, "ReLU")), 10, 128, 64, 16),
    Workload("cnn", (1, 28, 28), (Convolution(16), Convolution(32), Flatten()), 10, 64, 32, 16),
    Workload("transformer", (64, 64), (*[Encoder(4, 256)] * 2, MeanOfTokens()), 10, 32, 16, 8),
)

# Sizes that fill no vector and no tile.
ODD_WORKLOADS = _by_name(
    Workload("tiny", (2,), (Dense(100, "Tanh"),) * 2, 1, 50, batches=128, epochs=128),
    Workload("mlp", (784,), (Dense(100, "ReLU"),) * 2, 10, 50, 128, 32),
    Workload("cnn", (3, 28, 28), (Convolution(24), Convolution(24), Flatten()), 10, 50, 32, 16),
    Workload("transformer", (50, 100), (*[Encoder(4, 100)] * 2, MeanOfTokens()), 10, 50, 16, 8),
)
