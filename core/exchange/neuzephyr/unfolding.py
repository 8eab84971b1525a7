"""Writes a Dense layer out in the nodes that NeuZephyr has."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import leaf_gradient, required_value
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeRecord
from gradloom.core.lowering.lowered import Leaf, Lowered


def unfold_layers(document: Document, lowered: Lowered) -> list[str]:
    """Edits the document, and gives the layers' names. `lowered` has no named axes."""
    layers = [
        node
        for node in document.graph.of_type("Dense")
        if not node.is_bypassed and lowered.tensor(node.id).rank == 2
    ]
    names = UniqueNames(document.graph.nodes.by_name)
    for layer in layers:
        _Unfolding(document, layer, names).write(lowered)
    return [layer.name for layer in layers]


class _Unfolding:
    def __init__(self, document: Document, layer: NodeRecord, names: UniqueNames) -> None:
        self._document, self._layer, self._names = document, layer, names

    def write(self, lowered: Lowered) -> None:
        graph, layer = self._document.graph, self._layer
        leaves, given = lowered.leaves_at[layer.id,], lowered.tensor(layer.id).type
        (x,), rows = graph.parents(layer.id), given.lengths[0]
        y = self._add("MatMul", "product", x, self._weight(leaves["weight"]))
        if "bias" in leaves:
            bias = self._weight(leaves["bias"])
            if rows != 1:  # Add does not broadcast, and copies of the row would be trained apart
                ones = self._stored("ones", np.ones((rows, 1), given.dtype), trainable=False)
                bias = self._add("MatMul", "bias_rows", ones, bias)
            y = self._add("Add", "sum", y, bias)
        readers = graph.edges.out_of(layer.id)
        self._document.remove_nodes([layer.id])
        graph.rename(y, layer.name)
        for edge in readers:
            graph.connect(y, edge.target, edge.port)

    def _weight(self, leaf: Leaf) -> int:
        value = np.atleast_2d(required_value(self._document, leaf))
        added = self._stored(leaf.key.part, value, leaf.trainable)
        if (gradient := leaf_gradient(self._document, leaf)) is not None:
            self._document.gradients.put(LeafKey(added), gradient.reshape(value.shape))
        return added

    def _stored(self, part: str, value: Array, trainable: bool) -> int:
        dtype = value.dtype.name
        added = self._add("Parameter", part, shape=value.shape, dtype=dtype, trainable=trainable)
        self._document.values.put(LeafKey(added), value)
        return added

    def _add(self, kind: str, part: str, *operands: int, **settings: object) -> int:
        graph = self._document.graph
        node = graph.add_node(kind, self._names.claim(f"{self._layer.name}.{part}"), settings)
        for port, operand in enumerate(operands):
            graph.connect(operand, node.id, port)
        return node.id
