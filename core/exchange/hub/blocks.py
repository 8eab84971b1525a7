"""Draws a pretrained model's layers as nodes, and its blocks as subgraphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.exchange.hub.state_dict import StateDict
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel

Activation = tuple[str, Mapping[str, object]]
"""A node type and its settings."""

ACTIVATIONS: dict[str, Activation] = {
    "gelu": ("GELU", {}),
    "gelu_python": ("GELU", {}),
    "gelu_new": ("GELU", {"approximate": True}),
    "gelu_accurate": ("GELU", {"approximate": True}),
    "gelu_python_tanh": ("GELU", {"approximate": True}),
    "gelu_fast": ("GELU", {"approximate": True}),
    "gelu_pytorch_tanh": ("GELU", {"approximate": True}),
    "relu": ("ReLU", {}),
    "relu6": ("Clip", {"min": 0, "max": 6}),
    "hardswish": ("HardSwish", {}),
    "leaky_relu": ("LeakyReLU", {}),
    "silu": ("Swish", {}),
    "swish": ("Swish", {}),
    "mish": ("Mish", {}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
}
"""By the names that transformers gives them."""

LONGEST_CHAIN = 24
"""More blocks in a row are gathered into groups."""


@dataclass(frozen=True)
class Block:
    """The top level, or a subgraph at one of its Calls. Nodes go by their ids.

    A subgraph is drawn at its first Call. Drawing it again only stores that Call's own weights.
    """

    document: Document
    state: StateDict
    graph: GraphModel
    calls: Path = ()

    def add(
        self,
        type_name: str,
        name: str,
        *parents: int,
        tensors: Mapping[str, Array] | None = None,
        **settings: object,
    ) -> int:
        if (node := self.graph.nodes.by_name.get(name)) is None:
            node = self.graph.add_node(type_name, name, settings)
            for port, parent in enumerate(parents):
                self.graph.connect(parent, node.id, port)
        for part, array in (tensors or {}).items():
            self.document.values.put(LeafKey(node.id, part, self.calls), array)
        return node.id

    def call(self, name: str, subgraph: str, draw: Callable[..., int], **arguments: int) -> int:
        """A Call of what `draw` makes of a Block and its Arguments.

        Blocks that differ in any node or setting need different `subgraph` names.
        """
        if subgraph not in self.graph.subgraphs:
            self.graph.add_subgraph(subgraph)
        call = self.add("Call", name, *arguments.values(), subgraph=subgraph)
        inner = replace(self, graph=self.graph.subgraphs[subgraph], calls=(*self.calls, call))
        result = draw(inner, *(inner.add("Argument", argument) for argument in arguments))
        inner.add("Output", "result", result)
        return call

    def parameter(self, name: str, value: Array) -> int:
        return self.add("Parameter", name, tensors={"": value}, shape=value.shape)

    def affine(self, name: str, x: int, weight: Array, bias: Array | None) -> int:
        """A Dense, whose weight is (inputs, outputs)."""
        tensors = {"weight": weight} | ({} if bias is None else {"bias": bias})
        units = weight.shape[1]
        return self.add("Dense", name, x, tensors=tensors, units=units, bias=bias is not None)

    def linear(self, name: str, x: int, module: str, inputs: int, outputs: int) -> int:
        """A Dense with the weights of one of PyTorch's Linear modules."""
        weight = self.state.take(f"{module}.weight", outputs, inputs)
        return self.affine(name, x, weight.T, self.state.take(f"{module}.bias", outputs))

    def embedding(self, name: str, indices: int, module: str, count: int, size: int) -> int:
        tensors = {"weight": self.state.take(f"{module}.weight", count, size)}
        return self.add("Embedding", name, indices, tensors=tensors, count=count, size=size)

    def layer_norm(self, name: str, x: int, module: str, width: int, eps: float) -> int:
        tensors = {part: self.state.take(f"{module}.{part}", width) for part in ("weight", "bias")}
        return self.add("LayerNorm", name, x, tensors=tensors, eps=eps)

    def activation(self, x: int, activation: Activation, suffix: object = "") -> int:
        type_name, settings = activation
        return self.add(type_name, f"{type_name.lower()}{suffix}", x, tensors=None, **settings)

    def dropout(self, name: str, x: int, rate: float) -> int:
        return self.add("Dropout", name, x, rate=rate) if rate else x

    def chain(self, links: Sequence["Link"], x: int, **shared: int) -> int:
        """Calls in a row, each of which is also given the `shared` arguments."""
        for link in links:
            x = self.call(link.name, link.subgraph, link.draw, x=x, **shared)
        return x


@dataclass(frozen=True)
class Link:
    """One Call in a chain."""

    name: str
    subgraph: str
    draw: Callable[..., int]


def group(name: str, links: Sequence[Link], shared: Sequence[str] = ()) -> Link:
    """A chain as one link. `shared` names its further arguments."""

    def draw(block: Block, x: int, *others: int) -> int:
        return block.chain(links, x, **dict(zip(shared, others, strict=True)))

    return Link(name, name.capitalize(), draw)


def shortened(links: Sequence[Link], shared: Sequence[str] = ()) -> Sequence[Link]:
    """The layers of a transformer, in groups if they are many."""
    if len(links) <= LONGEST_CHAIN:
        return links
    size = max(8, -(-len(links) // LONGEST_CHAIN))
    runs = {start: links[start : start + size] for start in range(0, len(links), size)}
    return [group(f"layers {n} to {n + len(run) - 1}", run, shared) for n, run in runs.items()]
