"""Resize and Upsample, as Gathers along each axis that changes."""

import math
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, UnsupportedError, fixed

_LONGEST_AXIS = 2**16


def _sources(mapping: str, length: int, size: int, scale: float) -> Array:
    """Where along the old axis each new position lies."""
    positions = np.arange(size, dtype=float)
    match mapping:
        case "asymmetric":
            return positions / scale
        case "half_pixel" | "pytorch_half_pixel" if size > 1 or mapping == "half_pixel":
            return (positions + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            return positions
        case "align_corners" if math.isclose(length * scale, size):
            return positions * (length - 1) / max(size - 1, 1)
    raise UnsupportedError(f"its mapping {mapping!r:.80} is not supported at this scale")


def _nearest(sources: Array, rounding: str) -> Array:
    rounded: dict[str, Array] = {
        "floor": np.floor(sources),
        "ceil": np.ceil(sources),
        "round_prefer_floor": np.ceil(sources - 0.5),
        "round_prefer_ceil": np.floor(sources + 0.5),
    }
    return rounded[rounding]


def _taken(d: DraftBuilder, x: Operand, axis: int, positions: Array) -> Operand:
    return d.add("Gather", x, StaticValue.of(positions.astype(np.int64), "positions"), axis=axis)


@converts("Resize", "Upsample")
def _resize(d: DraftBuilder, o: Operation) -> Operand:
    x, mode, is_old = o[0], o.get("mode", "nearest"), o.opset < 11
    o.unread -= {"cubic_coeff_a", "exclude_outside", "extrapolation_value"}  # of other modes
    if mode not in ("nearest", "linear"):
        raise UnsupportedError(f"its mode {mode!r:.80} is not supported")
    if o.get("antialias", 0) or o.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise UnsupportedError("it smooths, or keeps the aspect ratio")
    mapping = o.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    rounding = o.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    sizes = o.lengths(3)
    scales: list[Any] = sizes or o.get("scales") or o.array(1 if is_old else 2).tolist()
    for axis, wish in zip(o.get("axes", range(len(x.shape))), scales, strict=True):
        if wish == (x.shape[axis] if sizes else 1):
            continue
        length = fixed(x.shape[axis])
        size, scale = (fixed(wish), fixed(wish) / length) if sizes else (int(length * wish), wish)
        if size > _LONGEST_AXIS or (is_old and scale < 1):
            raise UnsupportedError(f"it cannot make an axis of {length} into one of {size}")
        sources = _sources(mapping, length, size, scale).clip(0, length - 1)
        if mode == "nearest":
            x = _taken(d, x, axis, _nearest(sources, rounding))
            continue
        low, high = _taken(d, x, axis, np.floor(sources)), _taken(d, x, axis, np.ceil(sources))
        shares = (sources % 1).reshape(-1, *[1] * (len(x.shape[axis:]) - 1))
        step = d.add(
            "Mul", d.add("Sub", high, low), StaticValue.of(shares.astype(x.dtype), "shares")
        )
        x = d.add("Add", low, step)
    return x
