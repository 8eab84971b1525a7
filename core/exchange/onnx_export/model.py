"""Puts the model together: its inputs, the graph, its outputs and its metadata."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import onnx

from gradloom.core.base.dtypes import FLOATS, HALVES, Array, working_dtype
from gradloom.core.base.errors import DataError, GradloomError, GraphError
from gradloom.core.base.limits import require_memory
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.encoding import feed_encoders
from gradloom.core.data.hub_text import as_exported
from gradloom.core.data.selection import select_for
from gradloom.core.data.series.timeline import hidden_places
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import FileData
from gradloom.core.evaluation.decision import decision_of
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.exchange.onnx_export.decision import write_decision
from gradloom.core.exchange.onnx_export.program import Translator
from gradloom.core.exchange.onnx_export.units import Units
from gradloom.core.exchange.onnx_export.verification import compare, sample_feeds
from gradloom.core.exchange.onnx_export.writer import (
    IR_VERSION,
    OPSET,
    Writer,
    described,
    element_type,
    plain,
)
from gradloom.core.exchange.onnx_seams import SEAMS_KEY, InputSeam, seams_text, threshold_metadata
from gradloom.core.exchange.outcomes import Exported
from gradloom.core.exchange.sounds import LOADER_KEY, sound_loader
from gradloom.core.exchange.texts import TOKENIZER_KEY, hub_tokenizer_metadata, tokenizer_metadata
from gradloom.core.exchange.threshold_notes import UNREADABLE, left_out
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.loop import Block
from gradloom.core.ir.program import Value, live_ops
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import TensorType, product
from gradloom.core.lowering.budget import require_room
from gradloom.core.lowering.input_binding import row_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered
from gradloom.core.training.inference.frozen_graph import Inference

_MOST_BYTES = 2**31 - 2**20
_COPIES = 4  # the arrays, their messages, the model's, and the file's bytes


def export(document: Document, name: str) -> Exported:
    writing = _Export(as_exported(document))
    data = writing.model(
        PurePath(name).stem or "model", hub_tokenizer_metadata(document)
    ).SerializeToString()
    try:
        onnx.checker.check_model(data, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise GraphError(f"The graph does not make a valid ONNX model: {error!s:.300}") from error
    difference, notes = writing.trial(data)
    return Exported({name: data}, writing.notes() + notes, difference)


class _Export:
    def __init__(self, document: Document) -> None:
        self._document, graph = document, document.graph
        if (prediction := prediction_node(graph)) is None:
            raise GraphError("There is nothing to export. Wire the model's result to an Output.")
        self._ends = graph.of_type("Output") or [prediction]
        needed = graph.ancestors(end.id for end in self._ends)
        self._inputs = [node for node in graph.of_type("Input") if node.id in needed]
        input_ids = {node.id for node in self._inputs}
        lower(graph, only=input_ids).require(input_ids)  # no sample can be drawn for a faulty one
        self._units = _input_units(document, self._inputs)
        rows = {node_id: units.encoded_shape for node_id, units in self._units.items()}
        self._feeds = sample_feeds(document, self._inputs, rows)
        self._lowered = _lowered(document, self._inputs, self._feeds, needed)
        self._w = Writer()
        self._input_names = {node.id: self._w.tensors.claim(node.name) for node in self._inputs}
        self._seams: dict[str, InputSeam] = {}
        self._outputs: dict[str, Value] = {}
        for end in self._ends:
            result = self._lowered.results[end.id,]
            for place, value in enumerate(flatten(result)):
                wish = f"{end.name}.{place}" if isinstance(result, tuple) else end.name
                self._outputs[self._w.tensors.claim(wish)] = value
        self._target = _target_units(document, self._lowered.results[prediction.id,])
        self._decision = decision_of(document)
        self._decided: list[str] = []
        """The names of the outputs that apply the threshold."""

    def model(self, title: str, more_metadata: Mapping[str, str]) -> onnx.ModelProto:
        w, lowered, values = self._w, self._lowered, list(self._outputs.values())
        _require_room_for_weights(lowered)
        fed = {node.id: self._write_input(node) for node in self._inputs}
        measured = _measured(self._document, lowered)
        block = Block(live_ops(lowered.builder.ops, [*values, *measured]), values)
        results = Translator(w, self._document, lowered, fed).block(block)
        outputs: list[onnx.ValueInfoProto] = []
        restored: dict[str, str] = {}
        for (name, value), result in zip(self._outputs.items(), results, strict=True):
            w.owner, dtype = name, value.dtype
            if self._target is not None and not outputs:
                dtype, restored[name] = working_dtype(dtype), result
                result = self._target.write_restoring(w, result, value.type.lengths[1:], dtype)
            w.add_many("Identity", [w.cast(result, dtype) if dtype in HALVES else result], [name])
            outputs.append(described(name, TensorType(value.shape, dtype)))
        if self._decision is not None:
            added = write_decision(w, self._decision, results[0], values[0].shape[0])
            outputs, self._decided = outputs + added, [output.name for output in added]
        model = onnx.helper.make_model(
            w.graph(title, outputs),
            ir_version=IR_VERSION,
            opset_imports=[onnx.helper.make_opsetid("", OPSET)],
            producer_name="Gradloom",
        )
        metadata = dict(more_metadata)
        if (fitted := self._document.preprocessing) is not None:
            seams = seams_text(model.graph, fitted, self._seams, restored)
            metadata |= self._metadata(fitted) | tokenizer_metadata(fitted) | {SEAMS_KEY: seams}
            if loader := sound_loader(fitted.features):
                metadata[LOADER_KEY] = loader
        elif self._document.labels:
            metadata["labels"] = json.dumps(self._document.labels)
        if self._decision is not None:
            metadata |= threshold_metadata(model.graph, self._decision.threshold, self._decided)
        onnx.helper.set_model_props(model, metadata)
        return model

    def _write_input(self, node: NodeRecord) -> str:
        w, name = self._w, self._input_names[node.id]
        w.owner, tensor = node.name, self._lowered.leaves[LeafKey(node.id)].type
        if (units := self._units.get(node.id)) is None:
            w.input(name, tensor)
            return w.cast(name, "float32") if tensor.dtype in HALVES else name
        rows, dtype = tensor.shape[0], working_dtype(tensor.dtype)
        is_open = (
            node.settings["padding"] is not None
            and not TensorType(tensor.shape[1:], dtype).is_concrete
        )
        if (is_open or prose_encoder(self._document.preprocessing)) and tensor.shape[1:]:
            # A prompt or a text is shorter than the longest, so an open axis stays open.
            fed, encoded = TensorType(tensor.shape, units.dtype), name
            w.input(name, fed)
        else:
            w.input(name, TensorType((rows, *units.raw_shape), units.dtype))
            fed = row_type(node, TensorType((rows, *units.encoded_shape), units.dtype))
            written = units.write_encoding(w, name)
            encoded = w.reshape(written, (rows, *units.encoded_shape), fed.shape)
        encoded = encoded if dtype == units.dtype else w.cast(encoded, dtype)
        feed = input_feeds(self._document.graph)[node.id]
        settings = {"feed": feed, "columns": node.settings["columns"]}
        shape = [n if isinstance(n, int) else plain(str(n)) for n in fed.shape]
        self._seams[name] = InputSeam(encoded, element_type(dtype), shape, settings)
        return encoded

    def _metadata(self, fitted: Preprocessing) -> dict[str, str]:
        prose = prose_encoder(fitted)
        entries = {
            "columns": {self._input_names[n]: u.columns() for n, u in self._units.items()},
            "targets": [target.name for target in fitted.targets],
            "labels": () if prose else fitted.labels,
            "window": prose.steps if prose else fitted.window,
            "horizon": fitted.horizon,
            "known_ahead": fitted.known_ahead,
        }
        return {"task": fitted.task} | {key: json.dumps(x) for key, x in entries.items() if x}

    def notes(self) -> list[str]:
        notes = []
        encoders = [encoder for units in self._units.values() for encoder in units.encoders]
        if len(encoders) == 1 and "fit" in encoders[0].metadata:
            notes.append(
                "The model takes pixels from 0 to 255, channels first, and scales them itself. "
                "Its metadata says how to bring a picture to its size."
            )
        elif sound_loader(encoders):
            notes.append(
                "The model takes a log-mel spectrogram in decibels, and scales it itself. Its "
                f"metadata has the settings, and as {LOADER_KEY!r} the code that makes one of a "
                "recording with numpy, soundfile and soxr."
            )
        elif any(encoder.dtype in FLOATS for encoder in encoders):
            notes.append(
                "The model takes raw values, with NaN for a missing one, and scales them itself. "
                "Its metadata lists the columns in order."
            )
        elif not encoders and isinstance(self._document.data_source, FileData):
            notes.append("No preprocessing is included, since none has been fitted. Train first.")
        if (fitted := self._document.preprocessing) is not None and fitted.rows_ahead:
            notes.append(
                f"An example is the window's {fitted.window:,} rows, and then the "
                f"{fitted.rows_ahead:,} to forecast, of which only what is known ahead is read."
            )
        carried = tokenizer_metadata(fitted)
        for node_id, units in self._units.items():
            if (key := TOKENIZER_KEY.format(units.encoders[0].name)) in carried:
                notes.append(
                    f"'{self._input_names[node_id]}' takes a text's token ids. The metadata holds "
                    f"its tokenizer.json as {key!r:.100}, for the tokenizers library."
                )
        if any(units.has_labels for units in self._units.values()):
            notes.append("A category goes in as the index of its label, counted from 0.")
        if any(units.has_dates for units in self._units.values()):
            notes.append("A date goes in as days since 1970, by the clock that it is written in.")
        if self._decision is None:
            return notes + left_out(self._document.threshold, UNREADABLE)
        label, probabilities = self._decided
        notes.append(
            f"The output '{label}' gives the index of each row's class by the threshold: "
            f"{self._decision.threshold}. The output '{probabilities}' has one for each class."
        )
        return notes

    def trial(self, data: bytes) -> tuple[float | None, list[str]]:
        canvas, given = dict(self._feeds), dict(self._feeds)
        try:
            for node_id, units in self._units.items():
                sample = canvas[node_id]
                if sample[:1].size != product(units.encoded_shape):
                    raise DataError("There are no sample rows that fit the preprocessing.")
                given[node_id] = units.raw(sample)
                encoded = units.encoded(given[node_id])
                canvas[node_id] = encoded.reshape(sample.shape).astype(sample.dtype)
            wanted = [((end.id,), "") for end in self._ends]
            results = Inference(self._document, wanted, "cpu").run(canvas)
        except GradloomError as error:
            return None, [f"The export could not be compared with the canvas. {error}"]
        expected: list[Array] = [array for result in results for array in flatten(result)]
        if self._target is not None:
            expected[0] = self._target.restored(expected[0]).reshape(expected[0].shape)
        dtypes = {value.dtype for op in self._lowered.builder.ops for value in op.results}
        return compare(data, {self._input_names[n]: a for n, a in given.items()}, expected, dtypes)


def _lowered(
    document: Document, inputs: Sequence[NodeRecord], feeds: Mapping[int, Array], needed: set[int]
) -> Lowered:
    """Named axes stay open. If a weight needs one's length, all but the first get the data's."""
    for open_axes in (slice(None), slice(1)):
        types = {}
        for node in inputs:
            shape, sample = node.settings["shape"][open_axes], feeds[node.id]
            types[node.id] = TensorType((*shape, *sample.shape[len(shape) :]), sample.dtype.name)
        lowered = lower(document.graph, Feeder(types, is_final=True), training=False, only=needed)
        if not lowered.problems or not (document.data_source or document.values):
            break
    lowered.require(needed)
    return lowered


def _require_room_for_weights(lowered: Lowered) -> None:
    stored = [leaf.type for leaf in lowered.leaves.values() if leaf.role != "input"]
    size = sum(t.size * (8 if t.dtype == "float64" else 4) for t in stored)
    if size > _MOST_BYTES:
        raise GraphError("The weights take more than the 2 GB that one ONNX file can hold.")
    require_room(lowered.leaves.values())
    require_memory(_COPIES * size, "Writing the weights")


def _input_units(document: Document, inputs: Sequence[NodeRecord]) -> dict[int, Units]:
    if (fitted := document.preprocessing) is None:
        return {}
    feeds, units = input_feeds(document.graph), {}
    for node in inputs:
        feed = feeds.get(node.id)
        if feed is not None and not (feed == "target" and fitted.labels):  # those are indices
            encoders, missing = select_for(fitted, node, feed).encoders, fitted.reading.missing
            if feed == "target" and fitted.targets:
                units[node.id] = Units(encoders, 0, missing)
            else:
                hidden = hidden_places(encoders, fitted)
                units[node.id] = Units(encoders, fitted.steps, missing, hidden)
    return units


def _measured(document: Document, lowered: Lowered) -> list[Value]:
    """The tensors whose lengths a Resize takes. The file needs them, though no primitive does."""
    graph, found = document.graph, []
    for path in lowered.results.keys() - lowered.unreadable:
        scope = graph.owner_of(path[-1])
        if scope.nodes[path[-1]].type == "Resize" and not scope.nodes[path[-1]].is_bypassed:
            found += [lowered.results[*path[:-1], n] for n in scope.parents(path[-1])[1:]]
    return flatten(tuple(found))


def _target_units(document: Document, prediction: object) -> Units | None:
    """A result of another size than the target, such as an autoencoder's code, has no units."""
    fitted = document.preprocessing
    if fitted is None or fitted.labels or not isinstance(prediction, Value):
        return None
    units = Units(feed_encoders(fitted, "target"))
    fits = prediction.rank and product(prediction.shape[1:]) == units.width * fitted.steps_forecast
    return units if fits and prediction.dtype in FLOATS else None
