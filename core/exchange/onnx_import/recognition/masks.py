"""Turns what a model does to attention's scores into MultiHeadAttention's mask and `causal`."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.exchange.onnx_import.assembly import needed
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.recognition.numeric import constant_result, number, stored
from gradloom.core.exchange.onnx_import.values import (
    TRIALS,
    DraftNode,
    DynamicLength,
    Length,
    Operand,
    UnsupportedError,
    in_trial,
)

_HIDING = -1e4
"""A score this low gets a weight of 0 beside any ordinary one."""
_ABSORBING = -1e9
"""Adding this to an ordinary score gives just this, so it is the same as replacing the score."""


class Masking(NamedTuple):
    """One step that hides keys: floats that are added, or bools that choose a filling."""

    operand: DraftNode
    """What the step reads beside the scores, which other layers may read too."""
    tensor: DraftNode
    scores: Sequence[Length]
    """The shape that it broadcasts to."""
    filling: float | None = None
    hides_where: bool = False
    replaces: bool = False
    """Whether the filling takes the score's place, and is not added to it."""


def added(offsets: DraftNode, scores: Sequence[Length]) -> Masking:
    """The masking that adds a tensor to the scores."""
    if offsets.type == "Where":
        condition, *options = offsets.parents
        for hides_where, (filling, other) in ((True, options), (False, options[::-1])):
            if number(other) == 0 and number(filling) == -math.inf:
                return Masking(offsets, condition, scores, -math.inf, hides_where)
    return Masking(offsets, offsets, scores)


def unguarded(maskings: Sequence[Masking], sees: DraftNode) -> list[Masking] | None:
    """The mask itself, where Gradloom's export gives zeros to each query that `sees` no key."""
    if len(maskings) != 1 or (guard := maskings[0].tensor).type != "Where":
        return None
    condition, offsets, zero = guard.parents
    if condition is not sees or number(zero) != 0 or sees.type != "Less":
        return None
    least, count = sees.parents
    if least.type != "Constant" or np.any(least.settings["value"]) or count.type != "Sum":
        return None
    flags = count.parents[0]
    if count.shape != (*offsets.shape[:-1], 1) or flags.type != "Cast":
        return None
    test = flags.parents[0]
    if (
        test.type != "Less"
        or number(test.parents[0]) != -math.inf
        or test.parents[1] is not offsets
    ):
        return None
    return [added(offsets, maskings[0].scores)]


def mask_of(
    d: DraftBuilder, maskings: Sequence[Masking], shape: Sequence[Length], dtype: str | None
) -> tuple[Operand | None, bool]:
    """The mask for scores of (batch, heads, queries, keys), and whether attention is causal.

    The maskings come in the order in which the model applies them.
    """
    if any(masking.replaces and masking.filling != -math.inf for masking in maskings[1:]):
        raise UnsupportedError("a filling replaces the offsets before it")
    conjuncts = [part for masking in maskings for part in _conjuncts(masking)]
    parts = [part for part in conjuncts if not _shows_just(part, _everything)]
    # Where other masks hide all that a query may see, a finite filling lets the future show.
    rest = [
        part
        for part in parts
        if not ((len(parts) == 1 or part.filling == -math.inf) and _shows_just(part, _the_past))
    ]
    is_causal = len(rest) < len(parts)
    rest = rest if len(rest) < len(conjuncts) else list(maskings)
    if not rest:
        return None, is_causal
    if all(part.filling == -math.inf and not part.hides_where for part in rest):
        join, masks = "And", [_on_four_axes(d, part.tensor, part, shape) for part in rest]
    else:
        join, masks = "Add", [_on_four_axes(d, _offsets(d, p, dtype), p, shape) for p in rest]
    return reduce(lambda left, right: d.add(join, left, right), masks), is_causal


def _conjuncts(masking: Masking) -> list[Masking]:
    """The parts of a mask such as `earlier & is_token`, each of which hides keys by itself."""
    if masking.filling != -math.inf or masking.hides_where:
        return [masking]
    tensor = masking.tensor
    while tensor.type == "BroadcastInDim" and len(tensor.parents[0].shape) == len(tensor.shape):
        tensor = tensor.parents[0]
    if tensor.type != "And":
        return [masking]
    return [masking._replace(tensor=parent) for parent in tensor.parents]


def _offsets(d: DraftBuilder, masking: Masking, dtype: str | None) -> DraftNode:
    if masking.filling is None:
        return masking.tensor
    if masking.filling > _ABSORBING:
        raise UnsupportedError("its filling is an ordinary score")
    options = [d.add("Constant", value=value, dtype=dtype) for value in (masking.filling, 0.0)]
    return d.add("Where", masking.tensor, *(options if masking.hides_where else options[::-1]))


def _on_four_axes(
    d: DraftBuilder, mask: DraftNode, masking: Masking, shape: Sequence[Length]
) -> Operand:
    *leading, queries, keys = (1,) * (len(masking.scores) - len(mask.shape)) + mask.shape
    if all(length == 1 for length in leading):
        return d.reshape(mask, (1, 1, queries, keys))
    if tuple(masking.scores) == tuple(shape):
        return d.reshape(mask, (*leading, queries, keys))
    if tuple(leading) == tuple(masking.scores[:-2]):
        return d.reshape(mask, (*shape[:2], queries, keys))
    raise UnsupportedError("its mask's axes are not batch and heads")


def _everything(queries: int, keys: int) -> Array:
    return np.ones((queries, keys), bool)


def _the_past(queries: int, keys: int) -> Array:
    return np.tri(queries, keys, dtype=np.bool_)


def _shows_just(masking: Masking, pattern: Callable[[int, int], Array]) -> bool:
    """Whether it lets each query see the keys of a pattern and no others, at any length."""
    if masking.filling is not None and masking.filling > _HIDING:
        return False
    drafts = needed([masking.tensor])
    if any(draft.type == "Input" for draft in drafts):
        return False
    is_open = any(isinstance(length, DynamicLength) for length in masking.scores[-2:])
    if is_open and not all(map(_is_alike_at_any_length, drafts)):
        return False
    for trial in TRIALS:
        if (mask := constant_result(drafts, trial)) is None:
            return False
        seen = pattern(*in_trial(masking.scores[-2:], trial))
        if masking.filling is None:
            fits = np.where(seen, mask == 0, mask <= _HIDING)
        else:
            fits = (mask != masking.hides_where) == seen
        if not fits.all():
            return False
    return True


def _is_alike_at_any_length(draft: DraftNode) -> bool:
    """False for what could change a mask beyond the trials' lengths, such as a window's size."""
    array = stored(draft)
    if draft.type == "SliceRange":
        array = np.array([draft.settings["start"] or 0, draft.settings["stop"] or 0])
    elif "scalar" in draft.settings:
        array = np.array(draft.settings["scalar"])
    if array is None:
        return True
    if array.size > 1 and draft.type != "SliceRange":
        return _is_triangle(array)
    size = np.abs(array.astype(float))
    return bool(((size <= 1) | ((size >= -_HIDING) & (draft.dtype in FLOATS))).all())


def _is_triangle(array: Array) -> bool:
    """Whether it has one value up to the diagonal, and another above it."""
    if array.ndim < 2:
        return False
    lower = np.tri(*array.shape[-2:], dtype=np.bool_)
    return bool((array == np.where(lower, array.flat[0], array.flat[1])).all())
