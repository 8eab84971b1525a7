"""Operators with weights, which become layers when those weights are constants."""

from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import (
    DraftNode,
    Operand,
    StaticValue,
    UnsupportedError,
)
from gradloom.core.ir.types import normalize_axis

# How many axes follow the one that a layer's bias runs along.
_AXES_AFTER_BIAS = {"Dense": 0, "Conv1D": 1, "Conv2D": 2, "ConvTranspose2D": 2}


def with_bias(layer: Operand, bias: Operand) -> DraftNode | None:
    """The layer with the tensor that is added to it as its own bias, if it can be that."""
    if (
        not isinstance(layer, DraftNode)
        or layer.type not in _AXES_AFTER_BIAS
        or layer.settings["bias"]
    ):
        return None
    if not isinstance(bias, StaticValue) or not bias.is_weight or layer.lengths is None:
        return None
    count = layer.settings.get("units") or layer.settings["filters"]
    column = (count, *[1] * _AXES_AFTER_BIAS[layer.type])
    spare = len(bias.shape) - len(column)
    if bias.shape != (1,) * spare + column or len(bias.shape) > len(layer.shape):
        return None
    tensors = {**layer.tensors, "bias": bias.array.ravel()}
    return replace(layer, settings={**layer.settings, "bias": True}, tensors=tensors)


def is_own_matrix(o: Operation, index: int) -> bool:
    """Whether an input is a weight matrix that only this operator reads.

    A weight that two operators read stays one Parameter, so that it is trained as one.
    """
    x = o[index]
    is_matrix = isinstance(x, StaticValue) and len(x.shape) == 2 and 0 not in x.shape
    return is_matrix and x.dtype in FLOATS and o.owns(index)


def _dense(d: DraftBuilder, x: Operand, matrix: StaticValue, weight: Array) -> DraftNode:
    units, trains = weight.shape[1], matrix.is_weight
    return d.add("Dense", x, tensors={"weight": weight}, units=units, bias=False, trainable=trains)


@converts("MatMul")
def _matmul(d: DraftBuilder, o: Operation) -> Operand:
    if is_own_matrix(o, 1):
        return _dense(d, o[0], o.known(1), o.array(1))
    return d.add("MatMul", o[0], o[1])


def _turned(d: DraftBuilder, x: Operand) -> DraftNode:
    return d.add("Transpose", x, axes=[*range(len(x.shape) - 2), -1, -2])


@converts("Gemm")
def _gemm(d: DraftBuilder, o: Operation) -> Operand:
    x = _turned(d, o[0]) if o.get("transA", 0) else o[0]
    alpha, beta, is_turned = o.number("alpha", 1), o.number("beta", 1), o.get("transB", 0)
    if is_own_matrix(o, 1):
        y = _dense(d, x, o.known(1), o.array(1).T if is_turned else o.array(1))
    else:
        y = d.add("MatMul", x, _turned(d, o[1]) if is_turned else o[1])
    y = y if alpha == 1 else d.add("ScalarMul", y, scalar=alpha)
    if not o.has(2) or beta == 0:
        return y
    offset = o[2] if beta == 1 else d.add("ScalarMul", o[2], scalar=beta)
    return with_bias(y, offset) or d.add("Add", y, offset)


@converts("Dropout")
def _dropout(d: DraftBuilder, o: Operation) -> list[Operand]:
    o.unread.discard("seed")
    rate = float(str(o.array(1).ravel()[0])) if o.has(1) else o.number("ratio", 0.5)
    if rate and o.has(2) and o.array(2).any() and (o.gives(1) or o.scope.given):
        raise UnsupportedError("its random mask in training mode cannot be reproduced")
    y = d.add("Dropout", o[0], rate=rate)
    return [y, d.full(y.shape, True, "bool")] if o.gives(1) else [y]


def _standardised(d: DraftBuilder, x: Operand, axes: list[int], eps: float) -> list[DraftNode]:
    """x standardised, its mean, its variance, and the reciprocal of its deviation."""
    mean = d.add("Mean", x, axes=axes, keepdims=True)
    centred = d.add("Sub", x, mean)
    variance = d.add("Mean", d.add("Square", centred), axes=axes, keepdims=True)
    factor = d.add("Rsqrt", d.add("ScalarAdd", variance, scalar=eps))
    return [d.add("Mul", centred, factor), mean, variance, factor]


def _by_channel(d: DraftBuilder, o: Operation, index: int) -> Operand:
    column = [*o[index].shape, *[1] * (len(o[0].shape) - 2)]
    return d.reshape(d.cast(o[index], o[0].dtype), column)


def _scaled_by_channel(d: DraftBuilder, o: Operation, x: Operand) -> DraftNode:
    return d.add("Add", d.add("Mul", x, _by_channel(d, o, 1)), _by_channel(d, o, 2))


@converts("BatchNormalization")
def _batch_normalization(d: DraftBuilder, o: Operation) -> list[Operand]:
    x, eps, kept = o[0], o.number("epsilon", 1e-5), o.number("momentum", 0.9)
    if not o.get("spatial", 1):
        raise UnsupportedError("it has statistics for each pixel (spatial = 0)")
    if o.get("training_mode", 0):
        y, *seen, _ = _standardised(d, x, [0, *range(2, len(x.shape))], eps)
        running = [
            d.add("Add", d.add("Mul", old, kept), d.add("Mul", d.reshape(new, old.shape), 1 - kept))
            for old, new in zip((o[3], o[4]), seen, strict=True)
        ]
        return [_scaled_by_channel(d, o, y), *running]
    parts = ("weight", "bias", "running_mean", "running_var")
    tensors = {part: o.array(index) for index, part in enumerate(parts, 1)}
    return [d.add("BatchNorm", x, tensors=tensors, eps=eps, momentum=round(1 - kept, 7))]


@converts("InstanceNormalization")
def _instance_normalization(d: DraftBuilder, o: Operation) -> Operand:
    axes = list(range(2, len(o[0].shape)))
    return _scaled_by_channel(d, o, _standardised(d, o[0], axes, o.number("epsilon", 1e-5))[0])


@converts("LayerNormalization")
def _layer_normalization(d: DraftBuilder, o: Operation) -> list[Operand]:
    x, eps, axis = o[0], o.number("epsilon", 1e-5), o.get("axis", -1)
    o.unread.discard("stash_type")
    is_last = axis == -1 or axis == len(x.shape) - 1
    is_plain = all(isinstance(p, StaticValue) and p.shape == o[1].shape for p in o.operands[1:])
    if is_last and is_plain and len(o[1].shape) == 1 and not (o.gives(1) or o.gives(2)):
        weight = o.array(1)
        tensors = {"weight": weight, "bias": o.array(2) if o.has(2) else np.zeros_like(weight)}
        return [d.add("LayerNorm", x, tensors=tensors, eps=eps)]
    axes = list(range(normalize_axis(axis, len(x.shape)), len(x.shape)))
    wide = x if x.dtype == "float64" else d.cast(x, "float32")
    y, mean, _, factor = _standardised(d, wide, axes, eps)
    y = d.add("Mul", d.cast(y, x.dtype), o[1])
    y = d.add("Add", y, o[2]) if o.has(2) else y
    return [y, d.cast(mean, "float32"), d.cast(factor, "float32")]
