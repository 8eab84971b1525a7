"""Cuts a trained model down to its body: all that comes before its last layer, the head."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gradloom.core.base.errors import GraphError
from gradloom.core.document.curves import Curves
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import fitting_value, leaf_value
from gradloom.core.document.state import Progress
from gradloom.core.edits.freezing import layers_within, nodes_within
from gradloom.core.edits.grouping import ungroup
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Shape
from gradloom.core.lowering.lower import lower

BODY_RATE_MULTIPLIER = 0.01
"""What a block learns at once it is unfrozen, relative to the head."""

# What may stand between a head and the Output.
_SCORINGS = ("Softmax", "LogSoftmax", "Sigmoid", "ArgMax")
SCALINGS = ("ScalarAdd", "ScalarSub", "ScalarMul", "ScalarDiv", "Add", "Sub", "Mul", "Div")
_RESHAPINGS = ("Output", "Reshape", "Flatten", "Transpose", "Cast", "Dropout", "Detach")
_POOLINGS = ("GlobalAvgPool", "GlobalMaxPool", "AvgPool2D", "MaxPool2D", "Mean", "Max")
_RECTIFIERS = ("ReLU", "Clip")
_PASSED = (*_SCORINGS, *SCALINGS, *_RESHAPINGS, *_POOLINGS, *_RECTIFIERS)

_IMAGENET_CLASSES = (1000, 1001)


class Body(NamedTuple):
    """The end of a pretrained model's body, where its new head is attached."""

    node_id: int
    shape: Shape
    """Of the features that it gives."""
    channel_axis: int
    old_head: str | None
    """The name of the layer that was cut off."""


def answer_node(graph: GraphModel) -> NodeRecord:
    """The node with the model's scores or features."""
    if (output := graph.output_node()) is None:
        raise GraphError("It has no Output.")
    return output


def cut_off_head(document: Document) -> Body:
    """Remove the head, the losses and the Outputs. An encoder has no head, and keeps its layers."""
    graph = document.graph
    with document.journal.transaction():
        while True:
            tail = _Tail(graph)
            last, is_head = tail.first_to_go()
            if len(last) == 1:
                break
            ungroup(document, last[0])
        node = graph.nodes[last[0]]
        end = tail.data_sources(last)[0][0]
        shape = tail.shape((end,))
        axis = 1 if is_head and node.type == "Conv2D" else -1 if is_head else _channel_axis(shape)
        keep_only(document, end)
    return Body(end, shape, axis % len(shape), node.name if is_head else None)


def keep_only(document: Document, end: int) -> None:
    """Remove the nodes that this one does not need, and the subgraphs that then go unused."""
    graph = document.graph
    document.remove_nodes(graph.nodes.keys() - graph.ancestors([end]))
    while unused := graph.subgraphs.keys() - {
        name for scope in graph.scopes() for name in scope.nodes.callees()
    }:
        document.remove_subgraph(min(unused))


def freeze(document: Document) -> None:
    """Start from the present weights, with every layer frozen and Dropout off."""
    start_from_weights(document)
    graph = document.graph
    layers = layers_within(graph, graph.nodes)
    for node in nodes_within(graph, graph.nodes):
        if node in layers:
            document.set_settings(node.id, {"trainable": False})
        elif node.type == "Dropout":
            graph.owner_of(node.id).set_bypassed(node.id, True)
    for node in graph.by_age():
        if node.rate_multiplier == 1 and layers_within(graph, [node.id]):
            document.set_settings(node.id, {"rate_multiplier": BODY_RATE_MULTIPLIER})


def start_from_weights(document: Document) -> None:
    """Make the weights those that Reset returns to, and forget the training that gave them."""
    graph, values = document.graph, document.values
    layers = layers_within(graph, graph.nodes)
    stored = {key.node_id for key in values}
    if not layers:
        raise GraphError("It has no layers before its last one, so there is no body to keep.")
    if stored.isdisjoint(layer.id for layer in layers):
        raise GraphError("It has no trained weights. Train it first.")
    # An untrained layer's weights follow the seed, which the new data may change.
    for leaf in lower(graph, training=False).leaves.values():
        if leaf.is_parameter and fitting_value(document, leaf) is None:
            values.put(leaf.key, leaf_value(document, leaf))
    for key in [key for key in values if key.node_id in graph.nodes]:
        if graph.nodes[key.node_id].type == "Input":
            values.put(key, None)
    for key in [key for key in values if not key.is_start]:
        values.put(key.start, values[key])
        values.put(key, None)
    for table in (document.moments, document.gradients, document.search_space):
        table.replace_with({})
    document.progress, document.curves = Progress(), Curves()
    document.input_ranges, document.threshold = {}, None


def _channel_axis(shape: Shape) -> int:
    """Of an encoder's features. A map is channels-last if that leaves it square."""
    is_map = len(shape) == 4
    return 1 if is_map and not shape[1] == shape[2] != shape[3] else -1


class _Tail:
    """The way back from a model's Output, through Calls, for as long as nothing has weights."""

    def __init__(self, graph: GraphModel) -> None:
        self._graph, self._output = graph, answer_node(graph).id
        self._lowered = lower(graph, training=False, only=[self._output])
        self._lowered.require(set(graph.nodes))

    def first_to_go(self) -> tuple[Path, bool]:
        """The head; else the first node that turns features into scores, or the Output.

        The flag says whether it is a head.
        """
        cut: Path = (self._output,)
        passed: list[str] = []
        for path in self._way_back():
            node = self._graph.node(path[-1])
            if node.is_bypassed:
                continue
            if self._is_head(path, passed):
                return path, True
            if node.type not in _PASSED:
                break
            passed.append(node.type)
            if node.type in _SCORINGS and not set(passed) & set(_POOLINGS):
                cut = path
        return cut, False

    def shape(self, path: Path) -> Shape:
        result = self._lowered.results[path]
        if not isinstance(result, Value) or result.rank < 2:
            raise GraphError(f"'{self._graph.name_of(path)}' gives no features for each row.")
        return result.shape

    def data_sources(self, path: Path) -> list[Path]:
        """The nodes that feed this one and depend on the model's Input."""
        scope = self._graph.owner_of(path[-1])
        entries = [node.id for kind in ("Input", "Argument") for node in scope.of_type(kind)]
        varying = scope.descendants(entries)
        found = [(*path[:-1], parent) for parent in scope.parents(path[-1]) if parent in varying]
        if not found:
            raise GraphError(f"'{self._graph.name_of(path)}' depends on no Input.")
        return found

    def _way_back(self) -> Iterator[Path]:
        graph = self._graph
        path: Path = (self._output,)
        while True:
            node, scope = graph.node(path[-1]), graph.owner_of(path[-1])
            if node.type == "Call" and not node.is_bypassed:
                outputs = graph.subgraphs[node.callees[0]].of_type("Output")
                if len(outputs) > 1:
                    return
                path = (*path, outputs[0].id)
            elif node.type == "Argument":
                arguments, passed = (
                    scope.of_type("Argument"),
                    graph.owner_of(path[-2]).parents(path[-2]),
                )
                if len(arguments) != len(passed):  # a tuple fills several
                    return
                path = (*path[:-2], passed[arguments.index(node)])
            elif node.type == "Element" and (inner := self._element_of_call(path)):
                path = inner
            elif node.type == "Input":
                return
            else:
                yield path
                path, *others = self.data_sources(path)
                if others:
                    return

    def _element_of_call(self, path: Path) -> Path | None:
        scope = self._graph.owner_of(path[-1])
        call, index = (
            scope.nodes[scope.parents(path[-1])[0]],
            scope.nodes[path[-1]].settings["index"],
        )
        if call.type != "Call" or call.is_bypassed:
            return None
        outputs = self._graph.subgraphs[call.callees[0]].of_type("Output")
        return (*path[:-1], call.id, outputs[index].id) if len(outputs) > 1 else None

    def _is_head(self, path: Path, passed: list[str]) -> bool:
        """Whether a layer gives the scores. `passed` are the types of the nodes after it."""
        node = self._graph.node(path[-1])
        if node.type not in ("Dense", "EnsembleDense", "MatMul", "Conv2D"):
            return False
        result = self._lowered.results[self._output,]
        row = result.shape[1:] if isinstance(result, Value) else ()
        if sum(length != 1 for length in row) > 1 or len(self.data_sources(path)) > 1:
            return False  # a feature map, or a vector for each patch
        shape = self.shape(path)
        if node.type == "Conv2D":
            kernel = node.settings["kernel"]
            taps = kernel if isinstance(kernel, int) else math.prod(kernel)
            if node.settings["groups"] != 1 or (taps > 1 and shape[2:] != (1, 1)):
                return False
        if set(passed).isdisjoint(_RECTIFIERS):
            return True
        # SqueezeNet rectifies its scores. An encoder's last convolution looks just the same.
        width = shape[1 if node.type == "Conv2D" else -1]
        return width in _IMAGENET_CLASSES or not set(passed).isdisjoint(_SCORINGS)
