"""Recognises multi-head attention, from its three projections to the one after it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.modules import common_module
from gradloom.core.exchange.onnx_import.recognition.masks import Masking, added, mask_of, unguarded
from gradloom.core.exchange.onnx_import.recognition.numeric import number
from gradloom.core.exchange.onnx_import.recognition.rewriting import Rewriter
from gradloom.core.exchange.onnx_import.recognition.strides import is_move, joined, view_after
from gradloom.core.exchange.onnx_import.values import TRIALS, DraftNode, Length, in_trial

# Exporters round the scale to the model's dtype.
_TOLERANCES = {"float64": 1e-7, "float32": 1e-6, "float16": 1e-3}
_MOST_STEPS = 16


class _Route(NamedTuple):
    """How a tensor comes from another by being rearranged and scaled."""

    source: DraftNode
    moves: Sequence[DraftNode]
    scale: float


class _Projection(NamedTuple):
    """The columns of a Dense that give the queries, the keys or the values."""

    layer: DraftNode
    columns: Array
    is_time_first: bool

    @property
    def x(self) -> DraftNode:
        return self.layer.parents[0]


def attention(rewriter: Rewriter, last: DraftNode) -> DraftNode | None:
    if last.type != "Dense" or last.dtype not in _TOLERANCES:
        return None
    gathered = _route_to(last.parents[0])
    sees, weighted = None, gathered.source
    if weighted.type == "Where" and number(weighted.parents[2]) == 0:
        sees, weighted, _ = weighted.parents
    if weighted.type != "MatMul" or weighted.shape != gathered.source.shape or gathered.scale != 1:
        return None
    weights, values = weighted.parents
    if (found := _scores(weights)) is None:
        return None
    product, scale, written = found
    if (maskings := written if sees is None else unguarded(written, sees)) is None:
        return None
    width, size = last.shape[-1], values.shape[-1]
    if not isinstance(width, int) or not isinstance(size, int) or not size or width % size:
        return None
    routes = [_route_to(operand) for operand in (*product.parents, values)]
    scale *= routes[0].scale * routes[1].scale * math.sqrt(size)
    if abs(scale - 1) > _TOLERANCES[last.dtype] or routes[2].scale != 1:
        return None
    stacks = {operand.shape[:-2] for operand in (*product.parents, product)}
    if len(stacks) > 1 or values.shape[:-2] != weights.shape[:-2]:
        return None
    projections = [_projection(route, width, size, route is routes[1]) for route in routes]
    parts = [part for part in projections if part is not None]
    if len(parts) < 3 or product.parents[0].shape[-1] != size:
        return None
    (batch, queries), *others = (p.x.shape[:2][:: -1 if p.is_time_first else 1] for p in parts)
    shape = batch, width // size, queries, product.shape[-1]
    if others != [(batch, shape[3])] * 2 or product.shape[-2] != queries:
        return None
    is_time_first = _joins_time_first(gathered, shape, size)
    layers = [*(part.layer for part in parts), last]
    inputs = [*(part.x for part in parts), *(masking.operand for masking in maskings)]
    if is_time_first is None or len({layer.settings["trainable"] for layer in layers}) > 1:
        return None
    if last.parents[0].shape[-1] != width or not rewriter.is_private(last, inputs):
        return None
    d = rewriter.builder
    modules = [layer.module for layer in layers if layer.module is not None]
    d.module = common_module(modules) if modules else None
    d.name = ".".join(d.module or ()) or "attention"
    mask, is_causal = mask_of(d, maskings, shape, last.dtype)
    turned = {p.x: d.transpose(p.x, [1, 0, 2]) if p.is_time_first else p.x for p in parts}
    operands = [turned[part.x] for part in parts] + ([] if mask is None else [mask])
    while len(operands) > 1 and operands[-1] is operands[-2]:  # the ports that it fills itself
        operands.pop()
    y = d.add(
        "MultiHeadAttention",
        *operands,
        tensors=_tensors(parts, last),
        heads=shape[1],
        causal=is_causal,
        trainable=last.settings["trainable"],
    )
    return d.draft(d.reshape(d.transpose(y, [1, 0, 2]) if is_time_first else y, last.shape))


def _scaling(draft: DraftNode) -> float | None:
    scalar = draft.settings.get("scalar")
    if not scalar or draft.type not in ("ScalarMul", "ScalarDiv"):
        return None
    return float(scalar if draft.type == "ScalarMul" else 1 / scalar)


def _route_to(draft: DraftNode) -> _Route:
    moves, scale = [], 1.0
    for _ in range(_MOST_STEPS):
        if (factor := _scaling(draft)) is not None:
            scale *= factor
        elif is_move(draft):
            moves.append(draft)
        else:
            break
        draft = draft.parents[0]
    return _Route(draft, moves[::-1], scale)


def _keeps_planes(draft: DraftNode) -> bool:
    """Whether it is a Reshape that only merges or parts batch and heads."""
    return draft.type == "Reshape" and draft.shape[-2:] == draft.parents[0].shape[-2:]


def _softmax_before(weights: DraftNode) -> DraftNode | None:
    while _keeps_planes(weights):
        weights = weights.parents[0]
    if weights.type == "Where":  # PyTorch's zeros for a query that sees no key
        is_nan, zero, weights = weights.parents
        if is_nan.type != "NotEqual" or {*is_nan.parents} != {weights} or number(zero) != 0:
            return None
    is_last = weights.settings.get("axis") in (-1, len(weights.shape) - 1)
    return weights if weights.type == "Softmax" and is_last else None


def _scores(weights: DraftNode) -> tuple[DraftNode, float, list[Masking]] | None:
    """The product of queries and keys behind some weights, its scale, and its masks in order."""
    if (softmax := _softmax_before(weights)) is None or len(softmax.shape) < 3:
        return None
    return _unmasked(softmax.parents[0], _MOST_STEPS // 2)


def _unmasked(scores: DraftNode, steps: int) -> tuple[DraftNode, float, list[Masking]] | None:
    if scores.type == "MatMul":
        return scores, 1.0, []
    ways: list[tuple[DraftNode, list[Masking]]] = []
    if (factor := _scaling(scores)) is not None or _keeps_planes(scores):
        ways = [(scores.parents[0], [])]
    elif scores.type == "Add":
        ways = [
            (x, [added(mask, scores.shape)]) for x, mask in (scores.parents, scores.parents[::-1])
        ]
    elif scores.type == "Where":
        condition, *options = scores.parents
        for hides_where, (other, x) in ((True, options), (False, options[::-1])):
            if (filling := number(other)) is not None:
                masking = Masking(condition, condition, scores.shape, filling, hides_where, True)
                ways.append((x, [masking]))
    for x, own in ways if steps else ():
        if (not own or x.shape == scores.shape) and (found := _unmasked(x, steps - 1)):
            product, scale, earlier = found
            if factor is None or not earlier:  # else it would scale the masks too
                return product, scale * (factor or 1), earlier + own
    return None


def _projection(route: _Route, width: int, size: int, is_keys: bool) -> _Projection | None:
    """The projection that a route splits into heads. The keys come with time as their last axis."""
    layer, heads = route.source, width // size
    if layer.type != "Dense" or len(layer.shape) != 3 or layer.parents[0].shape[-1] != width:
        return None
    views = [view for trial in TRIALS if (view := view_after(layer, route.moves, trial))]
    if len(views) < len(TRIALS) or len(views[0].axes) < 3:
        return None
    units = layer.settings["units"]
    # One Dense for all three has them side by side, or in turn within each head.
    for is_time_first, pitch in ((t, p) for t in (False, True) for p in (size, units // heads)):
        columns = views[0].offset + np.add.outer(np.arange(heads) * pitch, np.arange(size)).ravel()
        fits = columns.max() < units and pitch >= size
        for trial, view in zip(TRIALS, views, strict=True):
            first, second, _ = in_trial(layer.shape, trial)
            rows, steps = [(first, second * units), (second, units)][:: -1 if is_time_first else 1]
            planes = [[steps], [(size, 1)]][:: -1 if is_keys else 1]
            stack = [run for axis in view.axes[:-2] for run in axis]
            found, wanted = [stack, *view.axes[-2:]], [[rows, (heads, pitch)], *planes]
            fits = fits and [*map(joined, found)] == [*map(joined, wanted)]
        if fits:
            return _Projection(layer, columns, is_time_first)
    return None


def _joins_time_first(gathered: _Route, shape: Sequence[Length], size: int) -> bool | None:
    """Whether the heads are joined as (time, batch, width). None if not as (batch, time, width)."""
    views = [view_after(gathered.source, gathered.moves, trial) for trial in TRIALS]
    for is_time_first in (False, True):
        wanted = []
        for trial in TRIALS:
            batch, heads, queries, _ = in_trial(shape, trial)
            rows = [(batch, heads * queries * size), (queries, size)][:: -1 if is_time_first else 1]
            wanted.append((0, joined([*rows, (heads, queries * size), (size, 1)])))
        if [view and (view.offset, view.runs) for view in views] == wanted:
            return is_time_first
    return None


def _tensors(parts: Sequence[_Projection], output: DraftNode) -> dict[str, Array]:
    def bias(layer: DraftNode) -> Array:
        weight = layer.tensors["weight"]
        return layer.tensors.get("bias", np.zeros(weight.shape[1], weight.dtype))

    return {
        "weight": np.hstack([p.layer.tensors["weight"].take(p.columns, 1) for p in parts]),
        "bias": np.hstack([bias(part.layer)[part.columns] for part in parts]),
        "output_weight": output.tensors["weight"],
        "output_bias": bias(output),
    }
