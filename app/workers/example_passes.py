"""Passes of the current example through the graph: for the canvas, and for one node's tensor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradloom.app.system.text import readout_text
from gradloom.app.workers.example_rows import forms
from gradloom.app.workers.live_model import LiveModel
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoding import FEATURES, TARGET, column_names
from gradloom.core.data.selection import select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.leaves import input_values, required_value, unset_input
from gradloom.core.evaluation.example import NO_TARGET, Batch, Example
from gradloom.core.evaluation.tokens import Tokens
from gradloom.core.evaluation.units import class_labels
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.trees import flatten
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.training.inspection.gradient_check import GradientCheck, check_gradient
from gradloom.core.training.passes import Passes

MOST_ELEMENTS = 4_000_000
"""A larger tensor would hold up the window while it is sent, drawn or scanned."""
# A GPU would spend longer on starting than on one row.
_DEVICE = "cpu"
_KEEP_MEANING = ("Output", "Softmax", "LogSoftmax", "Sigmoid")


@dataclass(frozen=True, eq=False)
class PassReport:
    """A forward or backward pass, ready to be shown on the canvas."""

    readouts: dict[Path, tuple[str, str]]
    """For each node in its turn, its value and its gradient in a few characters each."""


class TensorRequest(NamedTuple):
    """One of a node's tensors."""

    path: Path
    element: int | None
    """Its place in the node's output, or None for a weight."""
    leaf: Leaf | None
    """If the node stores it."""
    wants_gradient: bool
    training: bool


@dataclass(frozen=True, eq=False)
class ShownTensor:
    request: TensorRequest
    found: Array | str
    """Or why there is none."""
    names: tuple[str, ...] = ()
    """Of the places along its last axis."""
    picture: Array | None = None
    """Its first row as uint8 (channels, height, width), if that is a picture like the data's."""
    is_random: bool = False


def run_pass(example: Example, backward: bool, training: bool, model: LiveModel) -> PassReport:
    """One pass over the example, or without data over the stored values."""
    document, passes = model.document, model.kept(_passes)
    feeds, unfed = _batch(example, model, needs_target=backward)
    if backward:
        result = passes.backward(document, feeds, training, skipped=unfed)
    else:
        result = passes.forward(document, feeds, training, skipped=unfed)
    gradients = {path: readout_text(tree) for path, tree in result.gradients.items()}
    values = result.values.items()
    return PassReport({path: (readout_text(v), gradients.get(path, "")) for path, v in values})


def run_walk(example: Example, training: bool, model: LiveModel) -> PassReport:
    """A backward pass where there can be one, and else a forward pass."""
    graph = model.document.graph
    has_end = bool(graph.losses()) or len(graph.of_type("Output")) == 1
    unfed = example.batch(graph, model.dataset).unfed
    return run_pass(example, has_end and not _lacks_objective(graph, unfed), training, model)


def gradient_check(example: Example, leaf: Leaf, model: LiveModel) -> GradientCheck:
    feeds, _ = _batch(example, model, needs_target=True)
    return check_gradient(model.document, leaf, feeds, _DEVICE, model.dataset is not None)


def tensor_of(example: Example, request: TensorRequest, model: LiveModel) -> ShownTensor:
    """A value or gradient, whatever is wrong in parts of the graph that it does not need."""
    document, (path, element, leaf, wants_gradient, training) = model.document, request
    graph = document.graph
    if leaf is not None and leaf.initializer is not None and not wants_gradient:
        return ShownTensor(request, _within_limit(required_value(document, leaf)))
    feeds, unfed = example.batch(graph, model.dataset)
    result = model.kept(_passes).survey(document, feeds, training, wants_gradient, unfed)
    found = result.leaf_gradients.get(leaf.key) if leaf and wants_gradient else None
    tree = (result.gradients if wants_gradient else result.values).get(path)
    if element is not None and tree is not None:
        elements: list[Array | None] = flatten(tree)
        found = elements[element] if element < len(elements) else None
    if found is None:
        if path not in result.values and element is not None:
            why = _why_unfed(model, [path[0]], feeds, unfed)
            return ShownTensor(request, why or "This node cannot be computed. See Problems.")
        ends = [end.id for end in graph.losses() or graph.of_type("Output")]
        why = "" if result.gradients else _why_unfed(model, ends, feeds, unfed)
        return ShownTensor(request, why or "No gradient flows here.")
    names, picture = _meaning(model, path, found) if element is not None else ((), None)
    picture = None if wants_gradient else picture
    return ShownTensor(request, _within_limit(found), names, picture, result.is_random)


def unshown(size: int) -> str:
    return f"{size:,} elements are too many to show." if size else "This tensor is empty."


def _passes(model: LiveModel) -> Passes:
    return Passes(_DEVICE, has_lone_row=model.dataset is not None)


def _batch(example: Example, model: LiveModel, needs_target: bool) -> Batch:
    graph = model.document.graph
    batch = example.batch(graph, model.dataset)
    for node_id, reason in batch.unfed.items():
        if reason != NO_TARGET:
            raise DataError(reason, [graph.nodes[node_id].name])
    if needs_target and _lacks_objective(graph, batch.unfed):
        raise DataError(f"{NO_TARGET} Go back to the row to see gradients.")
    return batch


def _lacks_objective(graph: GraphModel, unfed: dict[int, str]) -> bool:
    return not graph.descendants(unfed).isdisjoint(loss.id for loss in graph.losses())


def _within_limit(array: Array) -> Array | str:
    return array if 0 < array.size <= MOST_ELEMENTS else unshown(array.size)


def _why_unfed(
    model: LiveModel, ends: list[int], feeds: dict[int, Array], unfed: dict[int, str]
) -> str:
    graph, stored = model.document.graph, input_values(model.document)
    needed = graph.ancestors(ends)
    for node in graph.of_type("Input"):
        if node.id in needed and node.id not in feeds:
            if node.id in unfed:
                return unfed[node.id]
            if node.id not in stored:
                return str(unset_input(node.name))
    return ""


def _meaning(model: LiveModel, path: Path, array: Array) -> tuple[tuple[str, ...], Array | None]:
    """The names along the last axis and the picture, of an Input or of the model's answer."""
    graph, dataset = model.document.graph, model.dataset
    if dataset is None or len(path) > 1 or not array.ndim:
        return (), None
    node, feed = graph.nodes[path[0]], input_feeds(graph).get(path[0])
    names: tuple[str, ...] = ()
    classes = dataset.target is not None and dataset.target.dtype.kind == "i"
    is_like_features = False
    if feed is not None:
        part = select_for(dataset.preprocessing, node, feed)
        is_like_features = part.array != TARGET
        if classes and not is_like_features:
            is_one = array.size == 1 and array.dtype.kind == "i"
            names = (class_labels(dataset, 0)[array.item()],) if is_one else ()
        elif part.encoders and isinstance(text := part.encoders[0], TextEncoder | ProseEncoder):
            names = Tokens.of(text.tokenizer, array[0]).pieces if array.ndim == 2 else ()
        elif part.encoders:
            names = tuple(
                c.name + "".join(f": {x}" for x in (c.label, c.place, c.part) if x is not None)
                for c in column_names(part.encoders)
            )
        elif is_like_features:
            names = dataset.names.features
    elif node.id in _answer_nodes(graph):
        is_like_features = True
        names = class_labels(dataset, 0) if classes else ()
    pictures = list(model.kept(forms).pictures.values())
    is_one_picture = len(pictures) == 1 and pictures[0].array == FEATURES
    if is_like_features and is_one_picture and array.shape[1:] == dataset.features.shape[1:]:
        is_drawn = feed is not None or node.type == "Output" or node is graph.output_node()
        return (), pictures[0].pixels(np.asarray(array[0], np.float32)) if is_drawn else None
    return (names if len(names) == array.shape[-1] else ()), None


def _answer_nodes(graph: GraphModel) -> set[int]:
    """The output, and the nodes before it that have a place for each of its places."""
    found, node = set(), graph.output_node()
    while node is not None and node.id not in found:
        found.add(node.id)
        edge = graph.edges.into(node.id).get(0)
        goes_on = edge is not None and (node.type in _KEEP_MEANING or node.is_bypassed)
        node = graph.nodes[edge.source] if edge and goes_on else None
    return found
