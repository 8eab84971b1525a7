"""Follows a tensor's elements through Reshapes, Transposes and slices, without moving any."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gradloom.core.exchange.onnx_import.recognition.numeric import stored
from gradloom.core.exchange.onnx_import.values import DraftNode, DynamicLength, in_trial

Run = tuple[int, int]
"""A length, and the stride between its elements in the source."""


class View(NamedTuple):
    """Where a tensor's elements lie in its flattened source. An axis may merge several runs."""

    offset: int
    axes: Sequence[Sequence[Run]]

    @property
    def runs(self) -> list[Run]:
        return joined(run for axis in self.axes for run in axis)


def is_move(draft: DraftNode) -> bool:
    """Whether it only picks or reorders the elements of its first input."""
    if draft.type == "Gather":
        return draft.parents[1].type == "Constant" and not draft.parents[1].shape
    return draft.type in ("Reshape", "Flatten", "Transpose", "SliceRange")


def joined(runs: Iterable[Run]) -> list[Run]:
    """The fewest runs that list the same elements in the same order."""
    merged: list[Run] = []
    for length, stride in runs:
        if merged and merged[-1][1] == length * stride:
            merged[-1] = merged[-1][0] * length, stride
        elif length != 1:
            merged.append((length, stride))
    return merged


def view_after(source: DraftNode, moves: Sequence[DraftNode], trial: int) -> View | None:
    """The view that some moves in a row make of a source, or None if strides cannot say it."""
    size = math.prod(shape := in_trial(source.shape, trial))
    view = _reshaped(View(0, [[(size, 1)]]), shape) if size else None
    for move in moves:
        if view is None:
            break
        if move.type == "Transpose":
            order = move.settings["axes"] or range(len(view.axes))[::-1]
            view = View(view.offset, [view.axes[axis] for axis in order])
        elif move.type in ("Gather", "SliceRange"):
            view = _picked(view, move)
        else:
            view = _reshaped(view, in_trial(move.shape, trial))
    return view


def _reshaped(view: View, shape: Sequence[int]) -> View | None:
    runs, axes = view.runs, []
    for wanted in shape:
        axis = []
        while wanted > 1:
            length, stride = runs.pop(0)
            taken = min(length, wanted)
            if length % taken or wanted % taken:
                return None
            axis.append((taken, stride * (length // taken)))
            runs[:0] = [(length // taken, stride)] if length > taken else []
            wanted //= taken
        axes.append(axis)
    return View(view.offset, axes)


def _picked(view: View, move: DraftNode) -> View | None:
    settings, axes = move.settings, list(view.axes)
    runs, length = joined(axes[settings["axis"]]), move.parents[0].shape[settings["axis"]]
    if isinstance(length, DynamicLength) or len(runs) > 1:
        return None
    stride = runs[0][1] if runs else 0
    if move.type == "Gather":
        index = stored(move.parents[1])
        if index is None or not -length <= index < length:
            return None
        del axes[settings["axis"]]
        return View(view.offset + int(index) % length * stride, axes)
    kept = range(length)[settings["start"] : settings["stop"] : settings["step"]]
    axes[settings["axis"]] = [(len(kept), kept.step * stride)]
    return View(view.offset + kept.start * stride, axes) if kept else None
