"""Brings a graph to the subset of nodes that NeuZephyr's loader accepts, or says why it cannot."""

import math
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.base.errors import GraphError, listed
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import leaf_gradient, required_value
from gradloom.core.exchange.neuzephyr.reference import DEFAULTS, ELEMENTWISE, LOSSES, SCALARS
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lowered import Leaf, Lowered

_LEAVES = ("Input", "Parameter", "Constant")


@dataclass(frozen=True)
class ExportedNode:
    """A node as it is written to the file."""

    node: NodeRecord
    type: str
    """As NeuZephyr names it."""
    operands: tuple[int, ...]
    """The ids of held nodes."""


def exported_nodes(graph: GraphModel, lowered: Lowered) -> list[ExportedNode]:
    """The nodes to write, in breadth-first topological order.

    Raises a GraphError that names all that cannot be.
    """
    held: list[ExportedNode] = []
    stands_for: dict[int, int] = {}
    depths: dict[int, int] = {}
    refused: dict[str, list[str]] = {}
    folded = _folded_softmaxes(graph, lowered)
    inner = {node_id for pair in folded.values() for node_id in pair}
    for node in graph.topological_order():
        operands = tuple(stands_for[parent] for parent in graph.parents(node.id))
        stands_for[node.id] = operands[0] if node.is_bypassed or node.id in inner else node.id
        if stands_for[node.id] != node.id:
            continue
        depths[node.id] = 1 + max((depths[operand] for operand in operands), default=0)
        kind = "Input" if node.type in _LEAVES else "Softmax" if node.id in folded else node.type
        held.append(ExportedNode(node, kind, operands))
        if reason := _refusal(graph, lowered, held[-1]):
            refused.setdefault(reason, []).append(node.name)
    refuse(refused)
    return sorted(held, key=lambda entry: depths[entry.node.id])


def refuse(names_by_reason: dict[str, list[str]]) -> None:
    if names_by_reason:
        parts = [f"{listed(names)} ({reason})" for reason, names in names_by_reason.items()]
        names = [name for names in names_by_reason.values() for name in names]
        raise GraphError(f"NeuZephyr cannot hold {'; '.join(parts)}.", names)


def _shape(lowered: Lowered, node_id: int) -> tuple[int | str, ...] | None:
    result = lowered.results[node_id,]
    return result.shape if isinstance(result, Value) and result.dtype in FLOATS else None


def _refusal(graph: GraphModel, lowered: Lowered, entry: ExportedNode) -> str | None:
    node, kind = entry.node, entry.type
    if kind in SCALARS:
        return "its loader refuses scalar nodes"
    # A Dense is left only where it takes no matrix.
    if kind not in ELEMENTWISE and kind not in ("Input", "MatMul", "Dense"):
        return f"it has no {kind}"
    shapes = [_shape(lowered, operand) for operand in entry.operands]
    shape = shapes[0] if kind in LOSSES else _shape(lowered, node.id)
    if shape is None or len(shape) != 2 or 0 in shape:
        return "it holds only matrices of floats"
    if kind in ELEMENTWISE and len(set(shapes)) > 1:
        return "it does not broadcast"
    if any(graph.nodes[operand].is_loss for operand in entry.operands):
        return "it cannot use the value of a loss"
    if node.type == "Softmax" and shape[1 - node.settings["axis"] % 2] != 1:
        return "its Softmax normalises all elements together"
    if node.settings.get("class_weights") is not None:
        return "its losses have no class weights"
    for name, value in ({"weight": 1.0} if kind in LOSSES else DEFAULTS.get(kind, {})).items():
        if not math.isclose(node.settings[name], value, rel_tol=1e-6):
            return f"its loader would set {name} to {value:g}"
    return None


def _folded_softmaxes(graph: GraphModel, lowered: Lowered) -> dict[int, tuple[int, int]]:
    """Each Reshape that ends a Softmax of a whole matrix, with the two nodes before it."""
    folded = {}
    for softmax in graph.of_type("Softmax"):
        (first,), after = graph.parents(softmax.id), graph.children(softmax.id)
        chain = [graph.nodes[node_id] for node_id in (first, softmax.id, *after)]
        if [n.type for n in chain if not n.is_bypassed] != ["Reshape", "Softmax", "Reshape"]:
            continue
        row = _shape(lowered, first) or ()
        is_whole = bool(row) and len(row) - row.count(1) == (row[softmax.settings["axis"]] != 1)
        is_restored = _shape(lowered, graph.parents(first)[0]) == _shape(lowered, after[0])
        if is_whole and is_restored and len(after) == len(graph.children(first)) == 1:
            folded[after[0]] = first, softmax.id
    return folded


def expand_layers(document: Document, lowered: Lowered) -> list[str]:
    """Replaces Dense layers by NeuZephyr's nodes, and gives their names.

    `lowered` has no named axes.
    """
    layers = [
        node
        for node in document.graph.of_type("Dense")
        if not node.is_bypassed and lowered.tensor(node.id).rank == 2
    ]
    names = UniqueNames(document.graph.nodes.by_name)
    for layer in layers:
        _DenseExpansion(document, layer, names).write(lowered)
    return [layer.name for layer in layers]


class _DenseExpansion:
    def __init__(self, document: Document, layer: NodeRecord, names: UniqueNames) -> None:
        self._document, self._layer, self._names = document, layer, names

    def write(self, lowered: Lowered) -> None:
        graph, layer = self._document.graph, self._layer
        leaves, given = lowered.leaves_at.get((layer.id,), {}), lowered.tensor(layer.id).type
        (x, *wired), rows = graph.parents(layer.id), given.lengths[0]
        weight = wired[0] if wired else self._weight(leaves["weight"])
        y = self._add("MatMul", "product", x, weight)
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
