"""Finds the axis of the logits that holds the classes, from their shape and that of the labels."""

from gradloom.core.ir.types import UNKNOWN_LENGTH, Shape, shapes_match

AMBIGUOUS_AXIS = "ambiguous-axis"
"""The code of the finding that asks for the axis."""


def without_axis(shape: Shape, axis: int) -> Shape:
    axis %= len(shape)
    return shape[:axis] + shape[axis + 1 :]


def class_axes(logits: Shape, labels: Shape) -> list[int]:
    """Which of the usual places fit: the last axis, and axis 1 as in PyTorch's (N, C, ...)."""
    usual = (-1, 1) if len(logits) > 2 else (-1,)
    axes = [axis for axis in usual if shapes_match(without_axis(logits, axis), labels)]
    if len(axes) < 2:
        return axes
    if set(logits[1:]) == {1}:  # both mean the same
        return [-1]
    if all(isinstance(length, int) for length in labels[1:]):
        return axes
    # An open axis of the labels, such as time, is the logits' axis of that name, or their open one.
    is_named = UNKNOWN_LENGTH not in labels[1:]
    by_name = [a for a in axes if is_named and without_axis(logits, a)[1:] == labels[1:]]
    return by_name or [axis for axis in axes if isinstance(logits[axis], int)] or axes


def is_tied(logits: Shape) -> bool:
    """Whether the labels have the same shape for both places, whatever the data."""
    return len(set(logits[1:])) == 1 and UNKNOWN_LENGTH not in logits[1:]
