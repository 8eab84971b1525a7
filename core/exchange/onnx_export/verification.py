"""Runs an exported model on sample values, and measures how far it is from the canvas."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array, numpy_dtype
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.limits import require_memory
from gradloom.core.data import load_dataset
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.sources import Download, FileData
from gradloom.core.graph.records import NodeRecord
from gradloom.core.lowering.input_binding import fit_rows

_ROWS = 16


def sample_feeds(
    document: Document, inputs: Sequence[NodeRecord], rows: Mapping[int, Sequence[int]]
) -> dict[int, Array]:
    """Values for the Inputs by node id, as they receive them on the canvas.

    They are the document's data, stored values, or random ones. `rows` has the shapes that the
    preprocessing gives, which set the lengths that an Input leaves open.
    """
    feeds = _data_rows(document, inputs) or input_values(document)
    lengths: dict[object, int] = {}
    for node in inputs:
        if node.id in feeds:
            lengths.update(zip(node.settings["shape"], feeds[node.id].shape, strict=True))
        elif len(row := rows.get(node.id, ())) == len(node.settings["shape"]) - 1:
            lengths = dict(zip(node.settings["shape"][1:], row, strict=True)) | lengths
    generator = np.random.default_rng(0)
    for node in inputs:
        if node.id not in feeds:
            shape = [
                n if isinstance(n, int) else lengths.get(n, _ROWS) for n in node.settings["shape"]
            ]
            require_memory(8 * np.prod(shape, dtype=object), f"A sample for '{node.name}'")
            dtype = node.settings["dtype"] or "float32"
            # Positive numbers suit roots and logarithms, and 0 and 1 suit nearly any table.
            drawn = (
                generator.random(shape) if dtype in FLOATS else generator.integers(2, size=shape)
            )
            feeds[node.id] = np.asarray(drawn).astype(numpy_dtype(dtype))
    return {node.id: feeds[node.id] for node in inputs}


def _data_rows(document: Document, inputs: Sequence[NodeRecord]) -> dict[int, Array]:
    if isinstance(source := document.data_source, FileData) and isinstance(source.origin, Download):
        return {}  # an export never waits for the network
    first_axes = (length for node in inputs for length in node.settings["shape"][:1])
    count = next((length for length in first_axes if isinstance(length, int)), _ROWS)
    try:
        arrays = load_dataset(document).arrays(document.graph)
        fed = {node.id: arrays[node.id] for node in inputs if node.id in arrays}
        require_memory(count * sum(8 + array[0].nbytes for array in fed.values()), "A sample")
        spread = {n: a[np.linspace(0, len(a) - 1, count).astype(int)] for n, a in fed.items()}
        return fit_rows(document.graph, spread)
    except GradloomError:  # a model is often exported far from its data
        return {}


_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2}
_TOLERANCE = 1e-4
_ONLY_FATAL_LOGS = 4


def compare(
    model: bytes, feeds: Mapping[str, Array], expected: Sequence[Array], dtypes: set[str | None]
) -> tuple[float | None, list[str]]:
    """The largest difference, and notes. `dtypes` are those that the model computes in."""
    results, notes = _run(model, feeds)
    if results is None:
        return None, notes
    results = results[: len(expected)]  # the canvas has no outputs for a threshold
    differences = [_difference(*pair) for pair in zip(results, expected, strict=True)]
    tolerance = max(_TOLERANCES.get(str(dtype), _TOLERANCE) for dtype in dtypes)
    if any(d > tolerance * _size(wanted) for d, wanted in zip(differences, expected, strict=True)):
        notes.append(
            f"The export's results differ from the canvas's by up to {max(differences):.3g}, "
            "which is more than rounding usually explains. Check it before you rely on it."
        )
    return max(differences), notes


def _run(model: bytes, feeds: Mapping[str, Array]) -> tuple[list[Any] | None, list[str]]:
    # Neither runtime has a base class for its failures.
    notes: list[str] = []
    if find_spec("onnxruntime") is not None:
        try:
            return _in_onnxruntime(model, feeds), notes
        except Exception as error:
            notes.append(f"The model is valid ONNX, but onnxruntime cannot run it: {error!s:.200}")
    from onnx.reference import ReferenceEvaluator

    try:
        with np.errstate(all="ignore"):
            return list(ReferenceEvaluator(model).run(None, dict(feeds))), notes
    except Exception as error:
        return None, [*notes, f"The export could not be compared with the canvas: {error!s:.200}"]


def _in_onnxruntime(model: bytes, feeds: Mapping[str, Array]) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_LOGS
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return list(session.run(None, dict(feeds)))


def _difference(result: Array, expected: Array) -> float:
    ours, theirs = np.asarray(expected, np.float64), np.asarray(result, np.float64)
    if ours.shape != theirs.shape:
        return np.inf
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    gaps = np.abs(ours[differs] - theirs[differs])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def _size(expected: Array) -> float:
    sizes = np.abs(np.asarray(expected, np.float64))
    return float(sizes[np.isfinite(sizes)].max(initial=1))
