"""Where an export's preprocessing and threshold meet its graph, so that opening can part them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import onnx
from onnx import helper

from gradloom.core.base.errors import GradloomError
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.threshold import Threshold
from gradloom.core.exchange.onnx_wiring import nodes_needed
from gradloom.core.formats.graph_file.data_entries import (
    PreprocessingEntry,
    preprocessing_entry,
    preprocessing_of,
)
from gradloom.core.nodes import NODE_TYPES

SEAMS_KEY = "gradloom.preprocessing"
_THRESHOLD_KEY = "gradloom.threshold"


class InputSeam(msgspec.Struct):
    tensor: str
    """The encoded values, which the graph's Input receives."""
    element_type: int
    shape: list[int | str]
    settings: dict[str, Any]


class _Seams(msgspec.Struct):
    digest: str
    """Of the graph, since one that another tool has changed may no longer part there."""
    preprocessing: msgspec.Raw
    inputs: dict[str, InputSeam]
    outputs: dict[str, str]
    """The tensor that each was restored from."""


class _ThresholdSeam(msgspec.Struct):
    digest: str
    positive: str
    probability: float
    outputs: list[str]
    """Those that were added to apply it."""


@dataclass(frozen=True, eq=False)
class Parted:
    model: onnx.ModelProto
    preprocessing: Preprocessing
    settings: Mapping[str, Mapping[str, Any]]
    """Of the Inputs, by their names in the model."""


def seams_text(
    graph: onnx.GraphProto,
    fitted: Preprocessing,
    inputs: dict[str, InputSeam],
    outputs: dict[str, str],
) -> str:
    entry = msgspec.Raw(msgspec.json.encode(preprocessing_entry(fitted)))
    return msgspec.json.encode(_Seams(_digest(graph), entry, inputs, outputs)).decode()


def has_seams(model: onnx.ModelProto) -> bool:
    return any(entry.key in (SEAMS_KEY, _THRESHOLD_KEY) for entry in model.metadata_props)


def part_model(model: onnx.ModelProto, digest: str | None = None) -> Parted | None:
    """The model and its preprocessing apart, if it is an unchanged export that has any.

    `digest` is that of its graph as written, if weights have been taken out of it.
    """
    texts = [entry.value for entry in model.metadata_props if entry.key == SEAMS_KEY]
    try:
        seams = msgspec.json.decode(texts[0], type=_Seams)
        fitted = preprocessing_of(msgspec.json.decode(seams.preprocessing, type=PreprocessingEntry))
        if fitted is None or seams.digest != (digest or _digest(model.graph)):
            return None
        validate = NODE_TYPES["Input"].validate
        settings = {name: validate(name, seam.settings) for name, seam in seams.inputs.items()}
        return Parted(_without_preprocessing(model, seams), fitted, settings)
    except (msgspec.DecodeError, GradloomError, LookupError, ValueError, RecursionError):
        return None


def threshold_metadata(
    graph: onnx.GraphProto, threshold: Threshold, outputs: list[str]
) -> dict[str, str]:
    seam = _ThresholdSeam(_digest(graph), threshold.positive, threshold.probability, outputs)
    return {
        "threshold": repr(threshold.probability),
        "positive": threshold.positive,
        _THRESHOLD_KEY: msgspec.json.encode(seam).decode(),
    }


def part_threshold(
    whole: onnx.ModelProto, rest: onnx.ModelProto, digest: str | None = None
) -> tuple[onnx.ModelProto, Threshold | None]:
    """The `rest` of a model and its threshold apart, if the `whole` is an unchanged export."""
    texts = [entry.value for entry in whole.metadata_props if entry.key == _THRESHOLD_KEY]
    try:
        seam = msgspec.json.decode(texts[0], type=_ThresholdSeam)
        threshold = Threshold(seam.positive, seam.probability)
    except (msgspec.DecodeError, GradloomError, LookupError, ValueError, RecursionError):
        return rest, None
    outputs = [output for output in rest.graph.output if output.name not in seam.outputs]
    if not outputs or seam.digest != (digest or _digest(whole.graph)):
        return rest, None
    model = onnx.ModelProto()
    model.CopyFrom(rest)
    del model.graph.output[:], model.graph.node[:]
    model.graph.output.extend(outputs)
    model.graph.node.extend(nodes_needed(rest.graph.node, {output.name for output in outputs}))
    return model, threshold


def _digest(graph: onnx.GraphProto) -> str:
    return hashlib.sha256(graph.SerializeToString()).hexdigest()


def _without_preprocessing(whole: onnx.ModelProto, seams: _Seams) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(whole)
    declared = {value.name: value for value in model.graph.input}
    for name, seam in seams.inputs.items():
        declared[name].CopyFrom(helper.make_tensor_value_info(name, seam.element_type, seam.shape))
    sources = {seam.tensor: name for name, seam in seams.inputs.items()} | seams.outputs
    nodes = [
        helper.make_node("Identity", [sources[node.output[0]]], node.output)
        if node.output[0] in sources
        else node
        for node in whole.graph.node
    ]
    del model.graph.node[:]
    model.graph.node.extend(nodes_needed(nodes, {output.name for output in model.graph.output}))
    return model
