"""Finds a classifier's labels, and takes those that are text out of its graph."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from gradloom.core.exchange.onnx_import.model_file import read_tensor
from gradloom.core.exchange.onnx_import.operation import ML_DOMAIN
from gradloom.core.exchange.onnx_wiring import nodes_needed
from gradloom.core.exchange.unique_names import UniqueNames

_ON_TEXT = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_KEEPING_COLUMNS = ("Identity", "Cast", "ZipMap", "Normalizer")


@dataclass(frozen=True, eq=False)
class LabelledModel:
    """A model whose first output, if it has labels, scores them."""

    model: onnx.ModelProto
    labels: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def with_labels(model: onnx.ModelProto) -> LabelledModel:
    """The labels are those that scikit-learn's exporter looks up, or else the metadata's."""
    if any(node.domain == ML_DOMAIN for node in model.graph.node):
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        with suppress(LookupError, ValueError, TypeError):  # its converters will name the fault
            if labelled := _of_classifier(copy):
                return labelled
    with suppress(KeyError, ValueError, TypeError, RecursionError):
        listed = json.loads({entry.key: entry.value for entry in model.metadata_props}["labels"])
        if isinstance(listed, list):
            return LabelledModel(model, _as_text(listed))
    return LabelledModel(model)


def _as_text(labels: Sequence[object]) -> tuple[str, ...]:
    texts = (x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in labels)
    return tuple(text.encode(errors="replace").decode() for text in texts)


def _of_classifier(model: onnx.ModelProto) -> LabelledModel | None:
    graph = model.graph
    choices = [found for node in graph.node if (found := _choice(graph, node))]
    if len(choices) != 1:
        return None
    ((chooser, scores, labels),) = choices
    notes = []
    if labels and not isinstance(labels[0], int | float):
        carriers = _reached(graph, chooser.output[0], _ON_TEXT)
        if any(n.op_type not in _ON_TEXT and carriers.intersection(n.input) for n in graph.node):
            return None
        _number_classes(graph, chooser, len(labels))
        notes += [
            f"Tensors hold no text, so '{output.name:.80}' gives each row's class by its number, "
            "counted from 0."
            for output in graph.output
            if output.name in carriers
        ]
    _arrange_outputs(graph, scores)
    return LabelledModel(model, _as_text(labels), notes)


def _choice(
    graph: onnx.GraphProto, node: onnx.NodeProto
) -> tuple[onnx.NodeProto, str, list[object]] | None:
    """If the node gives each row's label: itself, the scores that it goes by, and the labels."""
    if node.op_type == "LinearClassifier":
        (listed,) = (a for a in node.attribute if a.name.startswith("classlabels"))
        return node, node.output[1], list(helper.get_attribute_value(listed))
    if node.op_type == "ArrayFeatureExtractor":
        best = [n for n in graph.node if n.op_type == "ArgMax" and node.input[1] in n.output]
        table = [tensor for tensor in graph.initializer if tensor.name == node.input[0]]
        if best and table and len(table[0].dims) == 1:
            is_text = table[0].data_type == TensorProto.STRING
            labels = table[0].string_data if is_text else read_tensor(table[0], None).tolist()
            return node, best[0].input[0], list(labels)
    return None


def _reached(graph: onnx.GraphProto, start: str, through: Sequence[str]) -> set[str]:
    names = {start}
    for node in graph.node:
        if node.op_type in through and node.input[0] in names:
            names.add(node.output[0])
    return names


def _free_name(graph: onnx.GraphProto, wish: str) -> str:
    unique = UniqueNames()
    for value in (*graph.input, *graph.initializer):
        unique.claim(value.name)
    for name in (name for node in graph.node for name in node.output):
        unique.claim(name)
    return unique.claim(wish)


def _number_classes(graph: onnx.GraphProto, chooser: onnx.NodeProto, count: int) -> None:
    if chooser.op_type == "LinearClassifier":
        (listed,) = (a for a in chooser.attribute if a.name.startswith("classlabels"))
        listed.CopyFrom(helper.make_attribute("classlabels_ints", range(count)))
    else:
        chooser.input[0] = _free_name(graph, "class_numbers")
        graph.initializer.append(numpy_helper.from_array(np.arange(count), chooser.input[0]))


def _arrange_outputs(graph: onnx.GraphProto, scores: str) -> None:
    """Puts the scores first, as they tell the most, and drops an output that only lists labels."""
    scoring, fed = _reached(graph, scores, _KEEPING_COLUMNS), {value.name for value in graph.input}
    names = [
        output.name
        for output in graph.output
        if any(fed.intersection(node.input) for node in nodes_needed(graph.node, [output.name]))
    ]
    if scoring.isdisjoint(names):
        names.append(_free_name(graph, "probabilities"))
        graph.node.append(helper.make_node("Identity", [scores], names[-1:]))
        scoring.add(names[-1])
    names.sort(key=lambda name: name not in scoring)
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
