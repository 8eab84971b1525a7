"""Operators that rearrange tensors, or make them from a shape."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gradloom.core.exchange.onnx_import.builder import BATCH, DraftBuilder, FixedBatchError
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import (
    TRIALS,
    DraftNode,
    DynamicLength,
    Length,
    Operand,
    StaticValue,
    UnsupportedError,
    fixed,
    in_trial,
    length_of,
)
from gradloom.core.ir.types import normalize_axis

_TO_THE_END = 2**31 - 1


def _product(shape: Sequence[Length]) -> Length:
    return length_of(*(math.prod(in_trial(shape, trial)) for trial in TRIALS))


def as_matrix(d: DraftBuilder, x: Operand, axis: int) -> Operand:
    return d.reshape(x, (_product(x.shape[:axis]), _product(x.shape[axis:])))


@converts("Shape", "Size")
def _shape(d: DraftBuilder, o: Operation) -> Operand:
    shape = o[0].shape[o.get("start") : o.get("end")]
    first, second = (np.array(in_trial(shape, trial), np.int64) for trial in TRIALS)
    if o.node.op_type == "Size":
        first, second = np.array(first.prod()), np.array(second.prod())
    return StaticValue((first, second), "shape")


@converts("Reshape")
def _reshape(d: DraftBuilder, o: Operation) -> Operand:
    x, shape = o[0], o.lengths(1, "shape")
    if not o.get("allowzero", 0):
        shape = [x.shape[axis] if n == 0 else n for axis, n in enumerate(shape)]
    if isinstance(x, DraftNode) and x.lengths is None:
        return d.add("Reshape", x, shape=d.written(shape, spare=-1))
    size = _product(x.shape)
    if (
        d.freed_batch
        and isinstance(size, DynamicLength)
        and not isinstance(_product(shape), DynamicLength)
    ):
        return _reshape_rows(d, d.draft(x), [fixed(n) for n in shape], d.freed_batch)
    if -1 in shape:
        sizes = zip(*(in_trial([size, _product(shape)], trial) for trial in TRIALS), strict=True)
        rest = length_of(*(whole // -part for whole, part in zip(*sizes, strict=True)))
        shape = [rest if n == -1 else n for n in shape]
    return d.reshape(x, shape)


def _reshape_rows(d: DraftBuilder, x: DraftNode, shape: list[int], rows: int) -> Operand:
    """A Reshape that was written for a fixed batch: finds the axis that the rows end up in."""
    batch = d.axes[BATCH]
    size = in_trial([_product(x.shape)], 0)[0] // batch.first * rows
    shape = [size // -math.prod(shape) if n == -1 else n for n in shape]
    place = next(axis for axis, n in enumerate(x.shape) if isinstance(n, DynamicLength))
    outer = fixed(_product(x.shape[:place])) * x.before_batch
    before = [math.prod(shape[:axis]) for axis in range(len(shape))]
    fitting = [
        axis
        for axis, n in enumerate(shape)
        if outer % before[axis] == 0 and before[axis] * n % (outer * rows) == 0
    ]
    if not fitting:
        raise FixedBatchError
    # Best is an axis of their own, and worst the last, which holds the features.
    axis = min(fitting, key=lambda a: (shape[a] != rows, a == len(shape) - 1, before[a] != outer))
    lengths: list[Length] = list(shape)
    lengths[axis] = DynamicLength(*(shape[axis] // rows * trial for trial in batch))
    y = d.add("Reshape", x, shape=d.written(lengths, spare=-1))
    y.before_batch = outer // before[axis]
    return y


@converts("Flatten")
def _flatten(d: DraftBuilder, o: Operation) -> Operand:
    axis = o.get("axis", 1)
    return d.add("Flatten", o[0]) if axis == 1 else as_matrix(d, o[0], axis)


@converts("Squeeze")
def _squeeze(d: DraftBuilder, o: Operation) -> Operand:
    shape = o[0].shape
    axes = [normalize_axis(axis, len(shape)) for axis in o.integers(1, "axes")]
    if not axes and not o.has(1):
        if d.freed_batch == 1:
            raise FixedBatchError
        axes = [axis for axis, n in enumerate(shape) if n == 1]
    return d.reshape(o[0], [n for axis, n in enumerate(shape) if axis not in axes])


@converts("Unsqueeze")
def _unsqueeze(d: DraftBuilder, o: Operation) -> Operand:
    shape, axes = list(o[0].shape), o.integers(1, "axes")
    for axis in sorted(normalize_axis(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return d.reshape(o[0], shape)


@converts("Transpose")
def _transpose(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("Transpose", o[0], axes=o.get("perm"))


@converts("Concat")
def _concat(d: DraftBuilder, o: Operation) -> Operand:
    parts, axis = list(o.operands), o.get("axis")
    if len(parts) == 1:  # such as keys that are joined to an empty cache
        return parts[0]
    if d.freed_batch:  # such as a class token, which was repeated for the fixed batch
        rows = d.axes[BATCH]
        if axis != 0 and any(part.shape[0] == rows for part in parts):
            parts = [d.expand(p, (rows, *p.shape[1:])) if p.shape[0] == 1 else p for p in parts]
    return d.add("Concat", *parts, axis=axis)


@converts("Slice")
def _slice(d: DraftBuilder, o: Operation) -> Operand:
    x, starts, stops = o[0], o.lengths(1, "starts"), o.lengths(2, "ends")
    axes = o.integers(3, "axes") or range(len(starts))
    steps = o.integers(4) or [1] * len(starts)
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        length = x.shape[axis]
        first, last = _from_end(start, length), _from_end(stop, length)
        if isinstance(first, int) and step < 0 and isinstance(length, int):
            first = max(first, -length)  # ONNX clamps this start, where Python gives none
        if isinstance(first, int) and isinstance(last, int):
            x = d.cut(x, axis, first, None if last * np.sign(step) >= _TO_THE_END else last, step)
        else:
            x = d.add("Gather", x, _positions(d, start, stop, step, length), axis=axis)
    return x


def _difference(left: Length, right: Length) -> Length:
    return length_of(*(a - b for a, b in (in_trial([left, right], trial) for trial in TRIALS)))


def _from_end(position: Length, length: Length) -> Length:
    """A varying position as a fixed one, if it keeps its distance from the axis's end."""
    distance = _difference(length, position)
    if isinstance(position, int) or isinstance(distance, DynamicLength):
        return position
    return -distance if distance > 0 else _TO_THE_END


def _positions(d: DraftBuilder, start: Length, stop: Length, step: int, length: Length) -> Operand:
    """The positions from start to stop, where their number is fixed or a named axis's."""
    begins, ends = np.array(start).reshape(-1), np.array(stop).reshape(-1)
    if step != 1 or (begins < 0).any() or (ends < begins).any():
        raise UnsupportedError("its range depends on a varying length")
    count = _difference(length if ends.min() >= _TO_THE_END else stop, start)
    positions = d.add("Iota", shape=d.written([count]), dtype="int64")
    if start == 0:
        return positions
    return d.add(
        "Add", positions, StaticValue((np.array(begins[0]), np.array(begins[-1])), "start")
    )


@converts("Split")
def _split(d: DraftBuilder, o: Operation) -> list[Operand]:
    axis, count = o.get("axis", 0), len(o.node.output)
    o.unread.discard("num_outputs")
    sizes = o.integers(1, "split") or [-(-fixed(o[0].shape[axis]) // count)] * count
    stops = accumulate(sizes)
    return [d.cut(o[0], axis, stop - n, stop) for n, stop in zip(sizes, stops, strict=True)]


@converts("Expand")
def _expand(d: DraftBuilder, o: Operation) -> Operand:
    own, wanted = list(o[0].shape), o.lengths(1)
    rank = max(len(own), len(wanted))
    own, wanted = ([1] * (rank - len(shape)) + shape for shape in (own, wanted))
    keeps = (1, d.freed_batch)
    shape = [
        a if b == 1 or (isinstance(a, DynamicLength) and b in keeps) else b
        for a, b in zip(own, wanted, strict=True)
    ]
    return d.expand(o[0], shape)


@converts("Tile")
def _tile(d: DraftBuilder, o: Operation) -> Operand:
    x = o[0]
    for axis, repeats in enumerate(o.lengths(1)):
        if repeats != 1:
            head, length, tail = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            spread = d.reshape(x, (*head, 1, length, *tail))
            copies = d.expand(spread, (*head, repeats, length, *tail))
            x = d.reshape(copies, (*head, _product([repeats, length]), *tail))
    return x


@converts("ConstantOfShape")
def _constant_of_shape(d: DraftBuilder, o: Operation) -> Operand:
    value = o.get("value", np.zeros(1, np.float32))
    return d.expand(StaticValue.of(value.reshape(())), o.lengths(0))


@converts("Range")
def _range(d: DraftBuilder, o: Operation) -> Operand:
    start, step = o.array(0).item(), o.array(2).item()
    count = length_of(*(max(math.ceil((n.item() - start) / step), 0) for n in o.known(1).trials))
    x = d.add("Iota", shape=d.written([count]), dtype=o[0].dtype)
    x = x if step == 1 else d.add("Mul", x, step)
    return x if start == 0 else d.add("Add", x, start)


@converts("Trilu")
def _trilu(d: DraftBuilder, o: Operation) -> Operand:
    plane = d.written(o[0].shape[-2:])
    row, column = (d.add("Iota", shape=plane, axis=axis, dtype="int64") for axis in (0, 1))
    comparison = "GreaterEqual" if o.get("upper", 1) else "LessEqual"
    kept = d.add(comparison, d.add("Sub", column, row), o[1] if o.has(1) else 0)
    return d.add("Where", kept, o[0], 0)


@converts("Gather")
def _gather(d: DraftBuilder, o: Operation) -> Operand:
    """A Gather, even from a stored table, as Embedding takes no index that counts from the end."""
    return d.add("Gather", o[0], o[1], axis=o.get("axis", 0))


@converts("GatherND")
def _gather_nd(d: DraftBuilder, o: Operation) -> Operand:
    return d.add("GatherND", o[0], o[1], batch_axes=o.get("batch_dims", 0))


@converts("GatherElements")
def _gather_elements(d: DraftBuilder, o: Operation) -> Operand:
    """A Gather from the flattened tensor, with each index offset to its own row."""
    x, indices = o[0], o[1]
    axis = normalize_axis(o.get("axis", 0), len(x.shape))
    for other, (own, wanted) in enumerate(zip(x.shape, indices.shape, strict=True)):
        if other != axis and own != wanted:
            x = d.cut(x, other, 0, fixed(wanted))
            if x.shape[other] != wanted:
                raise UnsupportedError("its indices do not fit its data")
    order = [*(other for other in range(len(x.shape)) if other != axis), axis]
    x, indices = d.transpose(x, order), d.transpose(indices, order)
    *rows, length = x.shape
    # Looking an index up checks it against its own axis, and turns -1 into the last.
    offsets = d.add("Gather", d.add("Iota", shape=d.written([length]), dtype="int64"), indices)
    for place in range(len(rows)):
        row = d.add("Iota", shape=d.written([*rows, 1]), axis=place, dtype="int64")
        first, second = (np.array(in_trial([_product(x.shape[place + 1 :])], t)[0]) for t in TRIALS)
        offsets = d.add("Add", offsets, d.add("Mul", row, StaticValue((first, second), "stride")))
    picked = d.add("Gather", d.reshape(x, [_product(x.shape)]), offsets)
    return d.transpose(picked, [order.index(place) for place in range(len(order))])


@converts("DepthToSpace")
def _depth_to_space(d: DraftBuilder, o: Operation) -> Operand:
    (rows, channels, height, width), size = o[0].shape, o.get("blocksize")
    depth = fixed(channels) // size**2
    if o.get("mode", "DCR") == "DCR":
        blocks, order = (size, size, depth), [0, 3, 4, 1, 5, 2]
    else:
        blocks, order = (depth, size, size), [0, 1, 4, 2, 5, 3]
    spread = d.transpose(d.reshape(o[0], (rows, *blocks, height, width)), order)
    return d.reshape(spread, (rows, depth, _product([height, size]), _product([width, size])))


@converts("ScatterND")
def _scatter(d: DraftBuilder, o: Operation) -> Operand:
    *places, depth = o[1].shape
    if _product(places) != 1 or o.get("reduction", "none") != "none":
        raise UnsupportedError("Gradloom replaces one entry at a time")
    lengths = StaticValue.of(np.array([fixed(n) for n in o[0].shape[: fixed(depth)]], np.int64))
    index = d.reshape(o[1], [depth])
    index = d.add("Where", d.add("Less", index, 0), d.add("Add", index, lengths), index)
    return d.add("Set", o[0], d.reshape(o[2], o[2].shape[len(places) :]), index)


@converts("Pad")
def _pad(d: DraftBuilder, o: Operation) -> Operand:
    x, margins, rank = o[0], o.integers(1, "pads"), len(o[0].shape)
    axes = o.integers(3) or range(rank)
    pads = [(0, 0)] * rank
    for axis, before, after in zip(axes, margins[: len(axes)], margins[len(axes) :], strict=True):
        if min(before, after) < 0:
            whole = x.shape[axis]
            x = d.cut(x, axis, max(-before, 0), min(after, 0) or None)
            if x.shape[axis] == 0:  # the cut goes on into the other margin
                before, after = 0, fixed(whole) + before + after
        pads[axis] = max(before, 0), max(after, 0)
    value = o.array(2).item() if o.has(2) else o.get("value", 0)
    if float(value) != value and value == value:
        raise UnsupportedError("its filling is too large an integer")
    return d.add("Pad", x, pads=pads, mode=o.get("mode", "constant"), value=float(value))
