"""NeuZephyr's nodes in NumPy, as a reference to check a file's stored values against."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array

LOSSES = ("MeanSquaredError", "BinaryCrossEntropy")
ENDS = ("Output", *LOSSES)
"""These store their first operand's shape and values."""
SCALARS = ("ScalarAdd", "ScalarSub", "ScalarMul", "ScalarDiv")
DEFAULTS: Mapping[str, Mapping[str, float]] = {
    "LeakyReLU": {"alpha": 0.01},
    "ELU": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "HardSwish": {"alpha": 1.0, "beta": 0.5},
}
ROUNDING = 5.5e-6
"""The relative error of a float32 that is written with six digits."""

_HALF_ROUNDING = 1.1e-3  # MatMul rounds both operands to float16
_SMALLEST_HALF = 6e-8
_CANCELLATION = 3e-7  # of exp(x) - 1 and of alpha * x + beta, in float32


def _softmax(x: Array) -> Array:
    """A softmax over the last two axes together: a whole matrix, or each (n, c) slice."""
    powers = np.exp(x - x.max((-2, -1), keepdims=True))
    return np.asarray(powers / powers.sum((-2, -1), keepdims=True))


ELEMENTWISE: Mapping[str, Callable[..., Array]] = {
    **dict.fromkeys(ENDS, lambda x, *_: x),
    "Add": np.add,
    "Sub": np.subtract,
    "ScalarAdd": lambda x, scalar: x + scalar,
    "ScalarSub": lambda x, scalar: x - scalar,
    "ScalarMul": lambda x, scalar: x * scalar,
    "ScalarDiv": lambda x, scalar: x / scalar,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "ELU": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Tanh": np.tanh,
    "Swish": lambda x: x / (1 + np.exp(-x)),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x, alpha, beta: x * np.clip(alpha * x + beta, 0, 1),
    "Softmax": _softmax,
}
"""Their results have the height and width of their operands."""
FORMULAS: Mapping[str, Callable[..., Array]] = {
    **ELEMENTWISE,
    "MatMul": np.matmul,
    "GlobalAvgPool": lambda x: x.mean((-2, -1), keepdims=True),
    "GlobalMaxPool": lambda x: x.max((-2, -1), keepdims=True),
}


def operand_count(kind: str) -> int:
    return 0 if kind == "Input" else 2 if kind in ("Add", "Sub", "MatMul", *LOSSES) else 1


@np.errstate(all="ignore")
def compute(kind: str, operands: Sequence[Array], settings: Mapping[str, float]) -> Array:
    """A node's result. Raises ValueError if the operands' shapes do not fit."""
    return FORMULAS[kind](*operands, **settings)


@np.errstate(all="ignore")
def agrees(
    kind: str,
    operands: Sequence[Array],
    settings: Mapping[str, float],
    stored: Array,
    rounding: float = 3 * ROUNDING,
) -> bool:
    """Whether rounding alone can explain how `stored` differs from the node's result."""
    exact, sizes = compute(kind, operands, settings), [np.abs(x) for x in operands]
    if kind == "MatMul":
        left, right = (size + _SMALLEST_HALF / _HALF_ROUNDING for size in sizes)
        slack = _HALF_ROUNDING * (left @ right)
    elif kind == "Softmax":
        slack = exact * 2 * rounding * (1 + sizes[0].max())
    elif kind in ("Add", "Sub"):
        slack = rounding * (sizes[0] + sizes[1])
    elif kind == "GlobalAvgPool":
        slack = rounding * sizes[0].max()
    else:
        slack = np.abs(compute(kind, [operands[0] * (1 + rounding)], settings) - exact)
        slack += 1e-37 if kind in (*SCALARS, "LeakyReLU") else _CANCELLATION
    is_close = np.abs(exact - stored) <= slack + rounding * np.abs(exact)
    is_same = (exact.astype(np.float32) == stored) | (np.isnan(exact) & np.isnan(stored))
    return bool(np.all((is_close & np.isfinite(exact)) | is_same))
