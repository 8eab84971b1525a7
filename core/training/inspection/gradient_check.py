"""Checks a parameter's gradient against finite differences of the forward pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values, required_value
from gradloom.core.ir.trees import flatten
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf
from gradloom.core.training.passes import Passes

_ELEMENTS = 8
_TOLERANCE = 0.02
_STEPS = {
    "float64": (1e-2, 1e-3, 1e-4, 1e-6),
    "float32": (1e-2, 1e-3, 1e-4),
    "float16": (1e-1, 2e-2),
    "bfloat16": (1e-1, 2e-2),
}
_SPACING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass(frozen=True)
class GradientCheck:
    """A parameter's gradient beside its finite differences."""

    positions: list[tuple[int, ...]]
    computed: list[float]
    """By the backward pass."""
    estimated: list[float]
    """By central differences."""
    agrees: bool
    message: str


def check_gradient(
    document: Document,
    leaf: Leaf,
    feeds: Mapping[int, Array],
    device: str = "cpu",
    has_lone_row: bool = False,
) -> GradientCheck:
    """Check the elements with the largest gradients and some at random, on a copy."""
    if not leaf.trainable or not leaf.type.size:
        raise GraphError(
            f"'{leaf.name}' is not a trainable weight, so it has no gradient.", [leaf.owner]
        )
    document, passes = document.copy(), Passes(device, has_lone_row)
    weight = required_value(document, leaf)
    gradient = passes.backward(document, feeds).leaf_gradients.get(leaf.key, np.zeros_like(weight))
    ends = document.graph.losses() or document.graph.of_type("Output")
    if document.graph.groups():
        types = {
            n: array_type(array) for n, array in (input_values(document) | dict(feeds)).items()
        }
        group = lower(document.graph, Feeder(types)).group_of(leaf.key)
        ends = [loss for loss in ends if group and loss.group == group]

    def objective(position: tuple[int, ...], change: float) -> tuple[float, float]:
        """The weight as its dtype holds it, and the loss that trains it there."""
        moved = weight.copy()
        moved[position] += change
        document.values.put(leaf.key, moved)
        values = passes.forward(document, feeds).values
        arrays = [array for end in ends for array in flatten(values[end.id,])]
        return float(moved[position]), sum(float(a.astype(np.float64).sum()) for a in arrays)

    sizes = abs(gradient.astype(np.float64)).ravel()
    picked = [
        *np.argsort(-sizes)[: _ELEMENTS // 2],
        *np.random.default_rng(0).permutation(sizes.size),
    ]
    chosen = list(dict.fromkeys(map(int, picked[: 2 * _ELEMENTS])))[:_ELEMENTS]
    positions = [tuple(map(int, np.unravel_index(flat, weight.shape))) for flat in chosen]
    computed = [float(gradient[position]) for position in positions]
    # Rounding spoils a small step and kinks a large one, so the nearest of a few counts.
    dtype = str(leaf.type.dtype)
    steps = _STEPS[dtype]
    estimated = []
    for position, expected in zip(positions, computed, strict=True):
        scale = max(abs(float(weight[position])), 1)
        pairs = [
            (objective(position, step * scale), objective(position, -step * scale))
            for step in steps
        ]
        slopes = [(up[1] - down[1]) / (up[0] - down[0]) for up, down in pairs]
        # A step too small to move the loss at all would agree with a missing gradient.
        telling = [slope for slope in slopes if slope] or slopes
        estimated.append(min(telling, key=lambda slope: abs(slope - expected)))
    largest = max(*map(abs, computed), *map(abs, estimated), 1e-30)
    gap = float(np.max(np.abs(np.subtract(computed, estimated))))
    # The smallest slope that moves the loss by a few of its own rounding steps.
    resolution = 2 * _SPACING[dtype] * abs(objective(positions[0], 0)[1]) / steps[0]
    agrees = gap <= _TOLERANCE * largest + resolution
    if gap <= _TOLERANCE * largest:
        verdict = f"agrees with finite differences to {gap / largest:.1e}"
    elif agrees:
        verdict = (
            f"is too small to check closely: in {dtype}, finite differences cannot resolve "
            f"less than {resolution:.1e}"
        )
    else:
        verdict = (
            f"differs from finite differences by {gap / largest:.0%}. A Detach, a rounding or a "
            "kink on the way to the loss does that"
        )
    message = f"The gradient of '{leaf.name}', at {len(positions)} of its elements, {verdict}."
    return GradientCheck(positions, computed, estimated, agrees, message)
