"""Convolution and pooling."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, UnsupportedError, fixed
from gradloom.core.nodes.convolution import swap_channels

_MOST_TAPS = 256
_MOST_COUNTED = 2**24


@dataclass
class _Axis:
    """A window along one axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    overhang: int = 0
    """How far ceil_mode lets the last window reach beyond the padding."""

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def share_out(self, padding: int, mode: str) -> None:
        self.before = padding // 2 if mode == "SAME_UPPER" else padding - padding // 2
        self.after = padding - self.before


def _declared(o: Operation, kernel: list[int]) -> list[_Axis]:
    rank = len(kernel)
    pads = o.get("pads", [0] * 2 * rank)
    steps = o.get("strides", [1] * rank), o.get("dilations", [1] * rank)
    return [_Axis(*sizes) for sizes in zip(kernel, *steps, pads[:rank], pads[rank:], strict=True)]


def _window(o: Operation, kernel: list[int]) -> list[_Axis]:
    axes, mode = _declared(o, kernel), o.get("auto_pad", "NOTSET")
    rounds_up = o.get("ceil_mode", 0)
    for place, axis in enumerate(axes, 2):
        if mode.startswith("SAME"):
            rest = 0 if axis.stride == 1 else (fixed(o[0].shape[place]) - 1) % axis.stride
            axis.share_out(max(axis.span - 1 - rest, 0), mode)
        elif rounds_up and mode != "VALID" and axis.stride > 1:
            end = axis.before + fixed(o[0].shape[place])
            last = -((axis.span - end - axis.after) // axis.stride) * axis.stride
            last -= axis.stride if last >= end else 0
            axis.overhang = max(last + axis.span - end - axis.after, 0)
    return axes


def _sizes(axes: list[_Axis], **fields: str) -> dict[str, Any]:
    """Settings from the axes' fields: one number where the axes agree."""
    lists = {setting: [getattr(axis, name) for axis in axes] for setting, name in fields.items()}
    return {name: sizes if len(set(sizes)) > 1 else sizes[0] for name, sizes in lists.items()}


def _padded(d: DraftBuilder, x: Operand, axes: list[_Axis], value: float) -> Operand:
    pads = [(0, 0), (0, 0), *((axis.before, axis.after + axis.overhang) for axis in axes)]
    return d.add("Pad", x, pads=pads, value=value) if any(map(any, pads)) else x


def _filters(
    d: DraftBuilder, o: Operation, type_name: str, x: Operand, weight: Array, axes: list[_Axis]
) -> Operand:
    o.unread.discard("kernel_shape")
    tensors = {"weight": weight} | ({"bias": o.array(2)} if o.has(2) else {})
    sizes = _sizes(axes, kernel="kernel", stride="stride", dilation="dilation", padding="before")
    if type_name == "ConvTranspose2D":
        sizes |= _sizes(axes, output_padding="overhang")
    sizes |= {"filters": len(weight), "groups": o.get("group", 1)}
    return d.add(type_name, x, tensors=tensors, bias=o.has(2), **sizes)


@converts("Conv")
def _conv(d: DraftBuilder, o: Operation) -> Operand:
    x, weight = o[0], o.array(1)
    if weight.ndim not in (3, 4):
        raise UnsupportedError(f"Gradloom convolves over 1 or 2 axes, not {weight.ndim - 2}")
    axes = _window(o, list(weight.shape[2:]))
    if any(axis.before != axis.after for axis in axes):
        x = _padded(d, x, axes, 0)
        for axis in axes:
            axis.before = 0
    return _filters(d, o, f"Conv{len(axes)}D", x, weight, axes)


@converts("ConvTranspose")
def _conv_transpose(d: DraftBuilder, o: Operation) -> Operand:
    x, weight, groups = o[0], o.array(1), o.get("group", 1)
    if weight.ndim not in (3, 4):
        raise UnsupportedError(f"Gradloom convolves over 1 or 2 axes, not {weight.ndim - 2}")
    axes, mode = _declared(o, list(weight.shape[2:])), o.get("auto_pad", "NOTSET")
    extras, wanted = o.get("output_padding", [0] * len(axes)), o.get("output_shape")
    crops = []
    for place, (axis, extra) in enumerate(zip(axes, extras, strict=True)):
        if wanted:
            whole = (fixed(x.shape[2 + place]) - 1) * axis.stride + axis.span + extra
            surplus = whole - wanted[place]
            axis.share_out(max(surplus, 0), mode)
            extra -= min(surplus, 0)
        elif mode.startswith("SAME"):
            axis.share_out(axis.span + extra - axis.stride, mode)
        even = max(min(axis.before, axis.after), 0)
        if axis.before < 0:
            raise UnsupportedError("its stride is longer than its window")
        crops.append((axis.before - even, min(extra + even - axis.after, 0) or None))
        axis.before, axis.overhang = even, max(extra + even - axis.after, 0)
    if is_signal := weight.ndim == 3:
        x, weight = d.reshape(x, (*x.shape, 1)), weight[..., None]
        axes.append(_Axis(1, 1, 1, 0, 0))
    y = _filters(d, o, "ConvTranspose2D", x, swap_channels(weight, groups), axes)
    for place, crop in enumerate(crops, 2):
        y = d.cut(y, place, *crop) if any(crop) else y
    return d.reshape(y, y.shape[:3]) if is_signal else y


@converts("MaxPool", "AveragePool")
def _pool(d: DraftBuilder, o: Operation) -> Operand:
    if o.gives(1):
        raise UnsupportedError("it also gives the positions of the largest values")
    o.unread.discard("storage_order")
    x, axes, is_max = o[0], _window(o, o.get("kernel_shape")), o.node.op_type == "MaxPool"
    type_name, counts_pads = "MaxPool2D" if is_max else "AvgPool2D", o.get("count_include_pad", 0)
    if counts_pads and any(axis.overhang and axis.dilation > 1 for axis in axes):
        raise UnsupportedError(
            "runtimes disagree on count_include_pad with ceil_mode and dilations"
        )
    is_layer = len(axes) <= 2 and x.dtype in (*FLOATS, None) and all(a.dilation == 1 for a in axes)
    if is_layer:
        if is_signal := len(axes) == 1:
            x = d.reshape(x, (*x.shape, 1))
        plane = [*axes, _Axis(1, 1, 1, 0, 0)][:2]
        sizes = _sizes(plane, kernel="kernel", stride="stride")
        if all(a.before == a.after + a.overhang <= a.kernel // 2 for a in axes):
            sizes |= _sizes(plane, padding="before")
        else:
            x = _padded(d, x, plane, -math.inf if is_max else 0)
        y: Operand = d.add(type_name, x, **sizes)
        y = d.reshape(y, y.shape[:3]) if is_signal else y
    else:
        y = _padded(d, x, axes, -math.inf if is_max else 0)
        for place, axis in enumerate(axes, 2):
            y = _pool_axis(d, y, place, axis, is_max)
    if is_max or not any(a.overhang or (not counts_pads and (a.before or a.after)) for a in axes):
        return y
    for place, axis in enumerate(axes, 2):
        shares = _shares(axis, fixed(o[0].shape[place]), counts_pads)
        column = shares.reshape(-1, *[1] * (len(axes) + 1 - place))
        y = d.add("Div", y, StaticValue.of(column.astype(y.dtype), "share of window"))
    return y


def _pool_axis(d: DraftBuilder, x: Operand, place: int, axis: _Axis, is_max: bool) -> Operand:
    if axis.kernel > _MOST_TAPS:
        raise UnsupportedError(f"its window is longer than {_MOST_TAPS}")
    starts = range(0, axis.span, axis.dilation)
    taps = [d.cut(x, place, s, s + 1 - axis.span or None, axis.stride) for s in starts]
    total = reduce(lambda a, b: d.add("Maximum" if is_max else "Add", a, b), taps)
    return total if is_max else d.add("ScalarDiv", total, scalar=axis.kernel)


def _shares(axis: _Axis, length: int, counts_pads: bool) -> Array:
    """For each window, the share of its taps that count in the average."""
    if max(length, axis.before, axis.after, axis.overhang) * axis.kernel > _MOST_COUNTED:
        raise UnsupportedError("its windows are too many to count")
    counted = np.pad(np.ones(length), (axis.before, axis.after), constant_values=counts_pads)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(counted, (0, axis.overhang)), axis.span
    )
    shares: Array = windows[:: axis.stride, :: axis.dilation].mean(axis=1)
    return shares


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(d: DraftBuilder, o: Operation) -> Operand:
    type_name = "GlobalMaxPool" if o.node.op_type == "GlobalMaxPool" else "GlobalAvgPool"
    return d.add(type_name, o[0], keepdims=True)


@converts("GlobalLpPool")
def _global_lp_pool(d: DraftBuilder, o: Operation) -> Operand:
    power, axes = o.get("p", 2), list(range(2, len(o[0].shape)))
    total = d.add("Sum", d.add("Pow", d.add("Abs", o[0]), power), axes=axes, keepdims=True)
    return d.add("Pow", total, 1 / power)
