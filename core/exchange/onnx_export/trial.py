"""Runs a model, and measures how far it is from the canvas."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array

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
