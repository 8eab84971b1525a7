"""The Resize node: interpolation along one axis after another, as weighted Gathers."""

from functools import reduce
from operator import add

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.ir.builder import reduced_axes
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import UNKNOWN_LENGTH, Dim, ShapeError, normalize_axis, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.settings import AxisNumbers, Choice, Number, Sizes

CUBIC_SLOPE = -0.75
"""The parameter a of Keys's cubic kernel, as PyTorch and ONNX have it."""
TIE_TOLERANCE = 1e-6
"""So near a half, a position counts as a tie, as in onnxruntime."""

_LONGEST_AXIS = 2**20
_TAPS = {"linear": (0, 1), "cubic": (-1, 0, 1, 2)}


def size_by_axis(size: int | tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return (size,) * len(axes) if isinstance(size, int) else size


@node_type(
    "Resize",
    Family.SHAPE,
    [
        Number("scale", 2.0, "The factor on each length, rounded down.", bounds=(0, _LONGEST_AXIS)),
        Sizes(
            "size",
            None,
            "The new lengths, in place of the scale.",
            optional=True,
            maximum=_LONGEST_AXIS,
        ),
        AxisNumbers("axes", (-2, -1), "The axes to resize."),
        Choice(
            "mode",
            "nearest",
            "How a new value is made of the old ones around it.",
            options=("nearest", "linear", "cubic"),
        ),
        Choice(
            "mapping",
            "half_pixel",
            "What lines up: the outer edges, the first elements, or the first and last ones.",
            options=("half_pixel", "asymmetric", "align_corners"),
        ),
        Choice(
            "rounding",
            "round_prefer_ceil",
            "How the mode 'nearest' rounds a position.",
            options=("round_prefer_ceil", "round_prefer_floor", "floor", "ceil"),
        ),
    ],
    aliases=["Upsample", "Interpolate", "Zoom"],
)
def resize(
    b: NodeBuilder,
    x: Value,
    like: Value | None = None,
    *,
    scale: float,
    size: int | tuple[int, ...] | None,
    axes: tuple[int, ...],
    mode: str,
    mapping: str,
    rounding: str,
) -> Value:
    """Stretches or shrinks a picture, or any other axes. With a second input, the scale applies to
    that one's lengths, so a scale of 1 matches it."""
    reduced_axes(axes, x.rank)  # which refuses an axis that is named twice
    if mode != "nearest":
        require_dtype(x.dtype, FLOATS)
    if size is not None and len(size_by_axis(size, axes)) != len(axes):
        raise NodeError(f"needs one size, or one for each of its {len(axes)} axes")
    for place, axis in enumerate(axes):
        model = like or x
        wanted: Dim = (
            _scaled(model.shape[normalize_axis(axis, model.rank)], scale)
            if size is None
            else size_by_axis(size, axes)[place]
        )
        length = x.shape[axis]
        if isinstance(length, str) or isinstance(wanted, str):
            # Only the analysis meets an open axis, and needs no more than the shape.
            x = b.gather(x, b.full((wanted,), 0, "int64"), axis)
            continue
        if not length or not 0 < wanted <= _LONGEST_AXIS:
            raise ShapeError(f"an axis of length {length} cannot become one of {wanted:,}")
        factor = scale if size is None and like is None else wanted / length
        # Where a position is rounded, float32 settles near ties as onnxruntime does.
        new = np.arange(wanted, dtype=np.float32 if mode == "nearest" else np.float64)
        sources = _sources(mapping, new, length, factor)
        if mode == "nearest":
            x = _taken(b, x, axis, _rounded(sources, rounding))
        else:
            x = _interpolated(b, x, axis % x.rank, sources, mode)
    return x


def _scaled(length: Dim, scale: float) -> Dim:
    if isinstance(length, int):
        return int(np.float32(length) * np.float32(scale))
    return length if scale == 1 else UNKNOWN_LENGTH


def _sources(mapping: str, new: Array, length: int, factor: float) -> Array:
    """Where along the old axis each new position lies."""
    if mapping == "align_corners":
        return np.asarray(new * (length - 1) / max(len(new) - 1, 1))
    return new / factor if mapping == "asymmetric" else (new + 0.5) / factor - 0.5


def _rounded(sources: Array, rounding: str) -> Array:
    halves = np.floor(sources) + 0.5
    tied = np.where(np.abs(sources - halves) <= TIE_TOLERANCE, halves, sources)
    rounded: dict[str, Array] = {
        "floor": np.floor(sources),
        "ceil": np.ceil(sources),
        "round_prefer_floor": np.ceil(tied - 0.5),
        "round_prefer_ceil": np.floor(tied + 0.5),
    }
    return rounded[rounding]


def _taken(b: NodeBuilder, x: Value, axis: int, positions: Array) -> Value:
    """Beyond an end, the edge is repeated."""
    inside = positions.clip(0, int(x.shape[axis]) - 1).astype(np.int64)
    return b.gather(x, b.constant(inside, "int64"), axis)


def _interpolated(b: NodeBuilder, x: Value, axis: int, sources: Array, mode: str) -> Value:
    terms = []
    for tap in _TAPS[mode]:
        positions = np.floor(sources) + tap
        shares = _kernel(np.abs(sources - positions), mode).reshape(-1, *[1] * (x.rank - axis - 1))
        terms.append(_taken(b, x, axis, positions) * b.constant(shares, x.dtype))
    return reduce(add, terms)


def _kernel(distance: Array, mode: str) -> Array:
    if mode == "linear":
        return np.asarray(1 - distance)
    near = ((CUBIC_SLOPE + 2) * distance - (CUBIC_SLOPE + 3)) * distance**2 + 1
    far = CUBIC_SLOPE * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance <= 1, near, far))
