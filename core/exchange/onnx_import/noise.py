"""Operators that draw random numbers. Outside training, only a generator's are drawn."""

import numpy as np

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.model_file import dtype_name
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, UnsupportedError, fixed

_ABOUT_NOISE = (
    "The model draws random numbers. Here it predicts without them, unless it makes samples "
    "from them: a normal or uniform draw gives its mean, and a choice its likeliest outcome."
)


def _draw(d: DraftBuilder, o: Operation, node_type: str, like: Operand) -> Operand:
    if o.scope.given:
        raise UnsupportedError("its random numbers cannot be reproduced")
    o.unread.discard("seed")
    d.note(_ABOUT_NOISE)
    return d.add(node_type, like)


def _dtype(o: Operation, default: str | None) -> str | None:
    return default if (code := o.get("dtype")) is None else dtype_name(code)


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _noise(d: DraftBuilder, o: Operation) -> Operand:
    if o.has(0):
        like = d.cast(o[0], _dtype(o, o[0].dtype))
    else:
        like = d.full(o.get("shape"), 0, _dtype(o, "float32"))
    y = _draw(d, o, o.node.op_type.removesuffix("Like"), like)
    if "Normal" in o.node.op_type:
        offset, scale = o.number("mean", 0), o.number("scale", 1)
    else:
        offset, scale = o.number("low", 0), o.number("high", 1) - o.number("low", 0)
    y = y if scale == 1 else d.add("ScalarMul", y, scalar=scale)
    return y if offset == 0 else d.add("ScalarAdd", y, scalar=offset)


@converts("Bernoulli")
def _bernoulli(d: DraftBuilder, o: Operation) -> Operand:
    return d.cast(d.add("Less", _draw(d, o, "RandomUniform", o[0]), o[0]), _dtype(o, o[0].dtype))


@converts("Multinomial")
def _multinomial(d: DraftBuilder, o: Operation) -> Operand:
    """The Gumbel-max trick: the highest of the logits after each has had -log(-log(u)) added."""
    (rows, classes), count = o[0].shape, o.get("sample_size", 1)
    if o[0].dtype not in FLOATS:
        raise UnsupportedError(f"it needs floating-point values, not {o[0].dtype}")
    logits = d.expand(d.reshape(o[0], (rows, 1, classes)), (rows, fixed(count), classes))
    uniform = d.add("Clip", _draw(d, o, "RandomUniform", logits), min=np.finfo(np.float32).tiny)
    scores = d.add("Sub", logits, d.add("Log", d.add("Neg", d.add("Log", uniform))))
    return d.cast(d.add("ArgMax", scores, axis=-1), _dtype(o, "int32"))
