"""Runs a few kinds of draft node in NumPy, to find out what a group of them computes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.exchange.onnx_import.values import DraftNode, in_trial

SMOOTH: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Neg": np.negative,
    "Square": np.square,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
}
"""Elementwise functions without kinks, of which a few points tell what they are."""
SMOOTH |= {f"Scalar{name}": SMOOTH[name] for name in ("Add", "Sub", "Mul", "Div")}
_EXACT: dict[str, Callable[..., Array]] = {
    **{name: SMOOTH[name] for name in ("Add", "Sub", "Mul", "ScalarAdd", "ScalarSub", "ScalarMul")},
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Not": np.invert,
    "Where": np.where,
    "Cast": np.asarray,
}
_MOST_ELEMENTS = 2**24


def stored(draft: DraftNode) -> Array | None:
    """The tensor of a Constant or a Parameter."""
    if draft.type == "Constant":
        return np.asarray(draft.settings["value"])
    return draft.tensors[""] if draft.type == "Parameter" else None


def number(draft: DraftNode) -> float | None:
    """The value of a Constant that holds one float."""
    if draft.type != "Constant" or draft.dtype not in FLOATS:
        return None
    array = np.asarray(draft.settings["value"])
    return float(array.item()) if array.size == 1 else None


def smooth_result(drafts: Sequence[DraftNode], x: DraftNode, points: Array) -> Array:
    """What the last of some smooth drafts gives, in float64, where x holds these points."""
    values = {x: points}
    with np.errstate(all="ignore"):
        for draft in drafts:
            operands = [values.get(parent, number(parent)) for parent in draft.parents]
            values[draft] = SMOOTH[draft.type](*operands, *_scalar(draft))
    return values[drafts[-1]]


def constant_result(drafts: Sequence[DraftNode], trial: int) -> Array | None:
    """What the last draft gives in a trial, if they only count, compare and rearrange."""
    values: dict[DraftNode, Array] = {}
    for draft in drafts:
        shape = in_trial(draft.shape, trial)
        if draft.settings.get("trainable") or math.prod(shape) > _MOST_ELEMENTS:
            return None
        try:
            with np.errstate(all="ignore"):
                value = _result(draft, shape, [values[parent] for parent in draft.parents])
                if value is None:
                    return None
                values[draft] = np.broadcast_to(np.asarray(value).astype(draft.dtype), shape)
        except IndexError:  # a table that is shorter than the trial's length
            return None
    return values[drafts[-1]]


def _scalar(draft: DraftNode) -> list[float]:
    return [draft.settings["scalar"]] if "scalar" in draft.settings else []


def _result(draft: DraftNode, shape: tuple[int, ...], operands: list[Array]) -> Array | None:
    settings = draft.settings
    match draft.type:
        case "Iota":
            return np.asarray(np.indices(shape, sparse=True)[settings["axis"]])
        case "Reshape":
            return operands[0].reshape(shape)
        case "Transpose":
            return operands[0].transpose(settings["axes"])
        case "Gather":
            return np.asarray(np.take(operands[0], operands[1], settings["axis"]))
        case "SliceRange":
            kept = slice(settings["start"], settings["stop"], settings["step"])
            axis = settings["axis"]
            return np.take(operands[0], np.arange(operands[0].shape[axis])[kept], axis)
        case "BroadcastInDim":
            is_trailing = list(settings["axes"]) == [*range(len(shape))][-operands[0].ndim :]
            return operands[0] if is_trailing or not operands[0].ndim else None
    return _EXACT[draft.type](*operands, *_scalar(draft)) if draft.type in _EXACT else stored(draft)
