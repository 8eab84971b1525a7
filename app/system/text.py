"""Shapes, ranges, scores and unexpected errors as text for the editor."""

import html
import unicodedata
from typing import Any

import numpy as np

from gradloom.core.analysis import Finding, ValueRange
from gradloom.core.analysis.findings import format_range
from gradloom.core.base.dtypes import HALVES, Array
from gradloom.core.base.formatting import number_text
from gradloom.core.ir.trees import Tree, flatten
from gradloom.core.ir.types import Shape, TensorType
from gradloom.core.tasks import ACCURACY, metric_named

OUT_OF_MEMORY = (
    "There is not enough free memory. Close other programs, or use a smaller batch, model or data."
)
# As many as fit under a node.
_RANGE_CHARACTERS = 18


def shape_text(shape: Shape) -> str:
    return " × ".join(map(str, shape)) or "scalar"


def type_text(result: Tree[TensorType]) -> str:
    """A tensor's shape, or a tuple's shapes in brackets. A long one is tight, to fit an edge."""
    if isinstance(result, tuple):
        return f"({', '.join(map(type_text, result))})".replace(" × ", "×")
    text = shape_text(result.shape)
    return text.replace(" × ", "×") if len(result.shape) > 2 else text


def tensor_lines(result: Tree[TensorType], ranges: Any) -> list[str]:
    """The shape, dtype and range of a tensor, or of each in a tuple. `ranges` may be None."""
    if isinstance(result, tuple):
        fits = type(ranges) is tuple and len(ranges) == len(result)
        members = zip(result, ranges if fits else [None] * len(result), strict=True)
        return [" · ".join(tensor_lines(*member)) for member in members]
    lines = [f"{shape_text(result.shape)} · {result.dtype or 'dtype not known yet'}"]
    if isinstance(ranges, ValueRange):
        lines.append(f"Range: {format_range(ranges.low, ranges.high)}")
        possible = {"NaN": ranges.nan, "infinity": ranges.infinite}
        if risks := [risk for risk, is_possible in possible.items() if is_possible]:
            lines.append(f"Not ruled out: {', '.join(risks)}")
    return lines


def elided(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def widened(array: Array) -> Array:
    """A 16-bit float array as float32, which is exact. NumPy does not know bfloat16 as a float."""
    return array.astype(np.float32) if array.dtype.name in HALVES else array


def range_text(array: Array) -> str:
    """The one value that a tensor holds, or its least and greatest."""
    if array.size == 0:
        return "empty"
    array = widened(array)
    if array.dtype.kind == "f" and np.isnan(array).any():
        return "NaN" if array.size == 1 else "has NaN"
    low, high = array.min().item(), array.max().item()
    if low == high:
        return number_text(low)
    texts = [f"{number_text(low, digits)} … {number_text(high, digits)}" for digits in (3, 2, 1)]
    return next((text for text in texts if len(text) <= _RANGE_CHARACTERS), texts[-1])


def readout_text(result: Tree[Array | None]) -> str:
    """The range of a tensor, or of all those in a tuple."""
    arrays: list[Array] = [array for array in flatten(result) if array is not None]
    if len(arrays) == 1:
        return range_text(arrays[0])
    return range_text(np.array([end for a in arrays if a.size for end in _ends(a)]))


def _ends(array: Array) -> tuple[float, float]:
    array = widened(array)
    return array.min().item(), array.max().item()


def score_text(metric: str | None, score: float) -> str:
    return metric_named(metric).text(score, number_text)


def symptoms_text(finding: Finding) -> str:
    return "\n".join(f"As a result: {symptom.message}" for symptom in finding.symptoms)


def tooltip(text: str) -> str:
    """Text escaped for a tooltip, where Qt reads markup."""
    return "<qt>" + html.escape(text).replace("\n", "<br>") + "</qt>"


def literal(text: str) -> str:
    """Text escaped for a menu or button, where '&' marks a key and a tab starts a shortcut."""
    return text.replace("&", "&&").replace("\t", " ")


def unexpected(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    detail = str(error).strip().partition("\n")[0][:200]
    return f"Something unexpected went wrong ({type(error).__name__}: {detail})."


def metric_name(metric: str | None) -> str:
    return (metric_named(metric) if metric else ACCURACY).label


def is_right_to_left(text: str) -> bool:
    """Whether its first letter is of a script such as Arabic or Hebrew."""
    directions = map(unicodedata.bidirectional, text)
    return next((found for found in directions if found in ("L", "R", "AL")), "L") != "L"
