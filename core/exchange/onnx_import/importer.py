"""Makes a document of an ONNX model."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from textwrap import shorten

import onnx

from gradloom.core.base.dtypes import DTYPES, Array
from gradloom.core.base.errors import DataError, FileError
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.exchange.onnx_import.assembly import DocumentWriter
from gradloom.core.exchange.onnx_import.blocks import fold_blocks
from gradloom.core.exchange.onnx_import.builder import BATCH, DraftBuilder, FixedBatchError
from gradloom.core.exchange.onnx_import.class_labels import LabelledModel, with_labels
from gradloom.core.exchange.onnx_import.conversion import convert_graph
from gradloom.core.exchange.onnx_import.model_file import damaged, dtype_name, opset_of
from gradloom.core.exchange.onnx_import.naming import readable
from gradloom.core.exchange.onnx_import.operation import ValueScope
from gradloom.core.exchange.onnx_import.recognition import recognise
from gradloom.core.exchange.onnx_import.regressors import (
    add_squared_error,
    is_regressor,
    with_a_row_each,
)
from gradloom.core.exchange.onnx_import.values import (
    DraftNode,
    Length,
    StaticValue,
    UnsupportedError,
)
from gradloom.core.exchange.onnx_seams import SEAMS_KEY, part_model, part_threshold
from gradloom.core.exchange.outcomes import Imported

_CONVERTING = """classical elementwise functions layers loops noise recurrence reductions resizing
shapes windows"""
for _module in _CONVERTING.split():
    import_module(f"{__package__}.{_module}")  # which declares its converters

_MOST_NOTES = 20


class ImportAttempt:
    """One attempt at a model. With `given` arrays, its Inputs take their shapes.
    `pinned` gives named axes a fixed length."""

    def __init__(
        self,
        model: onnx.ModelProto,
        folder: Path | None,
        freed_batch: int | None = None,
        given: Mapping[str, Array] | None = None,
        pinned: Mapping[str, int] | None = None,
        weights: Mapping[str, Array] = {},
    ) -> None:
        self._graph, self.pinned = model.graph, pinned or {}
        self._builder = DraftBuilder(freed_batch=freed_batch)
        self._scope = ValueScope(self._builder, opset_of(model), folder)
        self.notes, declared = self._builder.notes, fed_inputs(model.graph)
        # A sequence may have its time axis first, and say which one is the batch.
        self._batch_name = _declared_batch(declared)
        self.inputs = {v.name: self._input(v, given, len(declared) == 1) for v in declared}
        self._scope.values.update(self.inputs)
        results = convert_graph(model.graph, self._scope, weights)
        self.outputs = []
        for value, result in zip(model.graph.output, results, strict=True):
            try:
                draft = self._builder.draft(result)
            except UnsupportedError as refusal:
                draft = DraftNode("onnx.Constant", readable(value.name), refusal=str(refusal))
            self.outputs.append(DraftNode("Output", readable(value.name), [draft]))
        self.assembly = DocumentWriter([*self.inputs.values(), *self.outputs])

    def make_readable(self) -> None:
        """Recognises the layers that are written out, and folds the modules into subgraphs."""
        ends = [*self.inputs.values(), *self.outputs]
        del self.assembly  # with its copy of the weights
        recognise(ends, self._builder.axes)
        fold_blocks(ends)
        self.assembly = DocumentWriter(ends)

    def refusals(self) -> list[str]:
        names = self.assembly.names
        return [f"{w.type} '{names[w]}': {w.refusal}." for w in self.assembly.placeholders]

    def lengths_to_pin(self) -> list[dict[str, int]]:
        """Each named axis with each length in the first Reshape that did not fit."""
        values = self._scope.values
        for node in self._graph.node:
            if node.op_type == "Reshape" and len(node.input) == 2 and len(node.output) == 1:
                result, shape = values[node.output[0]], values.get(node.input[1])
                is_refused = isinstance(result, DraftNode) and result.refusal
                if is_refused and isinstance(shape, StaticValue) and shape.dtype == "int64":
                    lengths = {n for n in shape.as_lengths()[:MAX_RANK] if isinstance(n, int)}
                    axes = [*self._builder.axes][:-3:-1]
                    return [{axis: n} for axis in axes for n in sorted(lengths) if n > 0]
        return []

    def _input(
        self, value: onnx.ValueInfoProto, given: Mapping[str, Array] | None, is_alone: bool
    ) -> DraftNode:
        name, tensor = readable(value.name), value.type.tensor_type
        if not value.type.HasField("tensor_type"):
            return DraftNode("onnx.Input", name, refusal="it is not a tensor")
        if (dtype := dtype_name(tensor.elem_type)) not in DTYPES:
            return DraftNode("onnx.Input", name, refusal=f"Gradloom has no {dtype} tensors")
        shape = self._declared_shape(value) if given is None else list(given[value.name].shape)
        if len(shape) > MAX_RANK:
            return DraftNode("onnx.Input", name, refusal=f"it has more than {MAX_RANK} axes")
        self._builder.name = name
        feed = "features" if is_alone else None
        draft = self._builder.add(
            "Input", shape=self._builder.written(shape), dtype=dtype, feed=feed
        )
        if given is not None:
            self._scope.given[draft] = given[value.name]
        return draft

    def _declared_shape(self, value: onnx.ValueInfoProto) -> list[Length]:
        if not value.type.tensor_type.HasField("shape"):
            raise FileError(
                f"The model's input {value.name!r:.80} has no shape. Export it again with one."
            )
        shape: list[Length] = []
        for place, axis in enumerate(value.type.tensor_type.shape.dim):
            is_fixed = axis.HasField("dim_value") and axis.dim_value >= 0
            if is_fixed and not (place == 0 and axis.dim_value == self._builder.freed_batch):
                shape.append(axis.dim_value)
                continue
            name = re.sub(r"\W", "_", str(axis.dim_param), flags=re.ASCII)
            if place == 0:
                self._batch_name = self._batch_name or name
            if name == self._batch_name if name else place == 0:
                name = BATCH
            elif not name.isidentifier():
                name = f"length_{name or place}"
            shape.append(self.pinned.get(name) or self._builder.axis(name))
        return shape


def _declared_batch(inputs: Sequence[onnx.ValueInfoProto]) -> str:
    names = [str(axis.dim_param) for value in inputs for axis in value.type.tensor_type.shape.dim]
    return next((name for name in (BATCH, "batch_size") if name in names), "")


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that must be fed. Older models list their weights among the inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    if len({value.name for value in inputs}) < len(inputs):
        raise damaged("two of its inputs have the same name")
    return inputs


def import_model(
    model: onnx.ModelProto,
    folder: Path,
    weights: Mapping[str, Array] = {},
    digest: str | None = None,
) -> Imported:
    """The last two are as in a `ModelFile`."""
    parted = part_model(model, digest)
    rest, threshold = part_threshold(model, model if parted is None else parted.model, digest)
    labelled = with_labels(with_a_row_each(rest))
    attempt = partial(ImportAttempt, labelled.model, folder, weights=weights)
    translation, notes = _translate(labelled.model, attempt)
    document = translation.assembly.document
    if parted is None:
        notes += _about_metadata(model) + _label_output(translation, labelled)
    else:
        document.preprocessing = parted.preprocessing
        for name, settings in parted.settings.items():
            if name in translation.inputs:
                document.set_settings(translation.assembly.ids[translation.inputs[name]], settings)
        notes.append(
            "The model's preprocessing is the document's again, and no part of the graph. Files go "
            "through it; arrays go in and come out scaled, as in the graph that was exported."
        )
    match translation.outputs[0].parents[0].lengths:
        case (_, int(targets)) if targets > 1 and is_regressor(rest):
            notes.append(add_squared_error(document, targets))
    if threshold is not None:
        try:
            document.threshold = threshold
            notes.append(f"The model's threshold is the document's again: {threshold}.")
        except DataError as error:
            notes.append(f"The model's threshold is left out. {error}")
    return Imported(document, notes)


def _translate(
    model: onnx.ModelProto, attempt: Callable[..., ImportAttempt]
) -> tuple[ImportAttempt, list[str]]:
    translation, notes = attempt(), []
    # PyTorch's tracer may write the example's length into a Reshape, and still name the axis.
    attempts = (attempt(pinned=pin) for pin in translation.lengths_to_pin())
    translation = next((other for other in attempts if not other.refusals()), translation)
    for axis, length in translation.pinned.items():
        notes.append(f"The axis '{axis}' is fixed at {length}, as the model's Reshapes need that.")
    if rows := _fixed_batch(model.graph):
        if freed := _with_free_batch(attempt, rows, translation):
            translation = freed
        else:
            notes.append(f"The first axis stays fixed at {rows}, as the model depends on that.")
    translation.make_readable()
    refusals = translation.refusals()
    notes += translation.notes
    notes += [f"A placeholder stands for {refusal}" for refusal in refusals[:_MOST_NOTES]]
    if len(refusals) > _MOST_NOTES:
        notes.append(f"{len(refusals) - _MOST_NOTES} more operators are placeholders.")
    return translation, notes


def _about_metadata(model: onnx.ModelProto) -> list[str]:
    if all(entry.key != SEAMS_KEY for entry in model.metadata_props):
        return []
    return [
        "The model was changed after its export, so its preprocessing stays in the graph. "
        "It takes raw values, such as pixels from 0 to 255."
    ]


def _label_output(translation: ImportAttempt, labelled: LabelledModel) -> list[str]:
    """Gives the first Output the labels, if it has a score for each, and returns the notes."""
    if not labelled.labels:
        return []
    first, assembly = translation.outputs[0], translation.assembly
    if (first.parents[0].lengths or ())[1:] == (len(labelled.labels),):
        assembly.document.set_settings(assembly.ids[first], {"labels": labelled.labels})
    listed = shorten(", ".join(map(readable, labelled.labels)), 300)
    return [f"The model's classes are, in order: {listed}.", *labelled.notes]


def _fixed_batch(graph: onnx.GraphProto) -> int | None:
    shapes = [value.type.tensor_type.shape.dim for value in fed_inputs(graph)]
    if any(axis.dim_param == BATCH for shape in shapes for axis in shape):
        return None
    return max(int(shapes[0][0].dim_value), 0) if shapes and len(shapes[0]) > 1 else None


def _with_free_batch(
    attempt: Callable[..., ImportAttempt], rows: int, as_written: ImportAttempt
) -> ImportAttempt | None:
    """The model for any number of rows, if it gives for `rows` of them what it did."""
    with suppress(FixedBatchError):
        freed = attempt(rows, pinned=as_written.pinned)
        if len(freed.refusals()) > len(as_written.refusals()):
            return None
        for ours, theirs in zip(freed.outputs, as_written.outputs, strict=True):
            shape, written = ours.parents[0].lengths, theirs.parents[0].lengths
            if shape and written and (shape[1:] != written[1:] or written[0] != rows):
                return None
        return freed
    return None
