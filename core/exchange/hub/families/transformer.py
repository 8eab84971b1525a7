"""The transformer layer that ViT, BERT and GPT-2 share, and the parts of their ends."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.notes import Note
from gradloom.core.exchange.hub.blocks import Activation, Block, Link, shortened
from gradloom.core.layout.boxes import WIDTH

TOKENS = "batch", "time"

Layer = Callable[..., int]
"""Draws one layer: it takes the layer's number, a Block, and the Block's Arguments."""

_NOTE_HEIGHT, _NOTE_GAP = 76.0, 24.0


@dataclass(frozen=True)
class Transformer:
    """The sizes and options of a stack of layers."""

    layers: int
    width: int
    heads: int
    hidden: int
    """The width inside the feed-forward part."""
    activation: Activation
    eps: float
    dropout: float

    def stack(self, top: Block, subgraph: str, layer: Layer, x: int, **shared: int) -> int:
        links = [Link(f"layer {n}", subgraph, partial(layer, n)) for n in range(self.layers)]
        return top.chain(shortened(links, list(shared)), x, **shared)

    def norm(self, block: Block, name: str, x: int, module: str) -> int:
        return block.layer_norm(name, x, module, self.width, self.eps)

    def projections(
        self, block: Block, modules: list[str], output: str, has_bias: bool = True
    ) -> dict[str, Array]:
        """An attention's tensors, from the Linear modules of its queries, keys and values."""
        take, width = block.state.take, self.width
        biases = [
            take(f"{module}.bias", width) if has_bias else np.zeros(width, np.float32)
            for module in modules
        ]
        return {
            "weight": np.hstack([take(f"{module}.weight", width, width).T for module in modules]),
            "bias": np.concatenate(biases),
            "output_weight": take(f"{output}.weight", width, width).T,
            "output_bias": take(f"{output}.bias", width),
        }

    def attention(
        self, block: Block, tensors: dict[str, Array], *ports: int, causal: bool = False
    ) -> int:
        settings = {"heads": self.heads, "causal": causal}
        return block.add("MultiHeadAttention", "attention", *ports, tensors=tensors, **settings)

    def feed_forward(self, block: Block, x: int, first: str, second: str) -> int:
        x = block.linear("expand", x, first, self.width, self.hidden)
        x = block.activation(x, self.activation)
        return block.linear("project", x, second, self.hidden, self.width)


def positions(block: Block, module: str, count: int, width: int) -> int:
    """A learned vector for each place in the sequence."""
    places = block.add("Iota", "places", shape=TOKENS[1:], dtype="int64")
    return block.embedding("positions", places, module, count, width)


def first_token(top: Block, x: int, width: int) -> int:
    """The vector of the class token, which stands for the whole sequence."""

    def draw(block: Block, x: int) -> int:
        x = block.add("SliceRange", "first", x, axis=1, start=0, stop=1)
        return block.add("Reshape", "vector", x, shape=("batch", width))

    return top.call("class token", "Class token", draw, x=x)


def word_scores(block: Block, x: int, table: int) -> int:
    """The product of each vector with every word's embedding."""
    return block.add("MatMul", "word scores", x, block.add("Transpose", "transpose", table))


def explain(top: Block, text: str) -> None:
    """Put a note above the nodes, which are laid out from (0, 0)."""
    top.document.add_note(Note(text, 0, -_NOTE_HEIGHT - _NOTE_GAP, 4 * WIDTH, _NOTE_HEIGHT))
