"""Resize and Upsample, as one Resize node for the axes that change alike."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.length_origins import DerivedLength, origin_of
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, UnsupportedError
from gradloom.core.ir.types import normalize_axis
from gradloom.core.nodes.resizing import CUBIC_SLOPE

_MAPPINGS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
_SIZES = 3


class _Change(NamedTuple):
    """What becomes of one axis, in the node's settings."""

    scale: float = 1
    size: int | None = None
    like: Operand | None = None


@converts("Resize", "Upsample")
def _resize(d: DraftBuilder, o: Operation) -> Operand:
    x, rank, method = o[0], len(o[0].shape), _method(o)
    axes = [normalize_axis(axis, rank) for axis in o.get("axes", range(rank))]
    changes = {axis - rank: c for axis, c in sorted(_changes(d, o, axes).items()) if c != _Change()}
    for (scale, is_sized, like), group in groupby(
        changes, lambda axis: (changes[axis].scale, bool(changes[axis].size), changes[axis].like)
    ):
        together = list(group)
        size = [changes[axis].size for axis in together] if is_sized else None
        operands = [x] if like is None else [x, like]
        x = _resized(d, operands, {"scale": scale, "size": size, "axes": together} | method)
    return x


def _method(o: Operation) -> dict[str, Any]:
    mode, is_old = o.get("mode", "nearest"), o.opset < 11
    mapping = o.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    slope, excludes = o.get("cubic_coeff_a", CUBIC_SLOPE), o.get("exclude_outside", 0)
    o.unread.discard("extrapolation_value")  # of the mapping tf_crop_and_resize
    if mode not in ("nearest", "linear", "cubic"):
        raise UnsupportedError(f"its mode {mode!r:.80} is not supported")
    if mapping not in _MAPPINGS:
        raise UnsupportedError(f"its mapping {mapping!r:.80} is not supported")
    if mode == "cubic" and (slope != CUBIC_SLOPE or excludes):
        raise UnsupportedError("its cubic_coeff_a or exclude_outside is not the usual one")
    if o.get("antialias", 0):
        raise UnsupportedError("it smooths before it shrinks (antialias = 1)")
    if o.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise UnsupportedError("it keeps the aspect ratio (keep_aspect_ratio_policy)")
    rounding = o.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    method = {"mode": mode, "mapping": mapping}
    return method | {"rounding": rounding} if mode == "nearest" else method


def _changes(d: DraftBuilder, o: Operation, axes: list[int]) -> dict[int, _Change]:
    if o.has(_SIZES) and o[_SIZES].shape != (0,):
        if o[_SIZES].shape != (len(axes),):
            raise UnsupportedError(f"it needs {len(axes)} sizes")
        return {axis: _to_size(d, o, axis, index) for index, axis in enumerate(axes)}
    scales = np.array(o.get("scales") or o.array(1 if o.opset < 11 else 2), np.float32)
    if o.opset < 11 and scales.min() < 1:
        raise UnsupportedError("it shrinks an axis, which is defined from opset 11 on")
    # The standard aligns the last corner before rounding, and onnxruntime and PyTorch after.
    aligns = o.scope.given and o.get("coordinate_transformation_mode") == "align_corners"
    if aligns and (scales * [o[0].shape[axis] for axis in axes] % 1).any():
        raise UnsupportedError("its mapping 'align_corners' is ambiguous at this scale")
    return {axis: _Change(float(str(scale))) for axis, scale in zip(axes, scales, strict=True)}


def _to_size(d: DraftBuilder, o: Operation, axis: int, index: int) -> _Change:
    x, origin = o[0], origin_of(o.scope, o.node.input[_SIZES], index)
    if isinstance(origin, DerivedLength):
        tensor, measured, offset, divisor, factor = origin
        is_own = tensor is x and measured == axis
        is_batch = axis == measured == 0 and tensor.shape[0] == x.shape[0]
        if (is_own or is_batch) and (offset, divisor, factor % 1) == (0, 1, 0):
            return _Change(factor)
        return _Change(factor, like=_stand_in(d, origin, axis - len(x.shape)))
    size = o.lengths(_SIZES)[index] if origin is None else int(origin)
    if size == x.shape[axis] or (axis == 0 and size == d.freed_batch):
        return _Change()
    if not isinstance(size, int) or size < 1:
        raise UnsupportedError("its size is neither a positive number nor taken from a tensor's")
    return _Change(size=size)


def _stand_in(d: DraftBuilder, origin: DerivedLength, axis: int) -> Operand:
    """A tensor with the measured length, before its factor, at an axis that counts from the end."""
    like, order = origin.tensor, list(range(len(origin.tensor.shape)))
    # Every n-th entry from `start` on makes (length - start + n - 1) // n.
    start = origin.divisor - 1 - origin.offset
    if start < 0:
        like = d.add("Pad", like, pads=[(0, -start * (a == origin.axis)) for a in order])
    if start > 0 or origin.divisor > 1:
        like = d.cut(like, origin.axis, max(start, 0), None, origin.divisor)
    order[axis], order[origin.axis] = origin.axis, order[axis]
    return d.transpose(like, order)


def _resized(d: DraftBuilder, operands: list[Operand], settings: Mapping[str, Any]) -> Operand:
    if settings["mapping"] != "pytorch_half_pixel":
        return d.add("Resize", *operands, **settings)
    y = d.add("Resize", *operands, **{**settings, "mapping": "half_pixel"})
    # It is half_pixel, except that an axis that shrinks to one element keeps its first.
    lone = [axis for axis in settings["axes"] if y.shape[axis] == 1]
    if not lone:
        return y
    x, *like = operands
    for axis in lone:
        x = d.cut(x, axis, 0, 1)
    rest = [place for place, axis in enumerate(settings["axes"]) if axis not in lone]
    kept = {key: settings[key] and [settings[key][n] for n in rest] for key in ("axes", "size")}
    return _resized(d, [x, *like], {**settings, **kept}) if rest else x
