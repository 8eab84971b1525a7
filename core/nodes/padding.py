"""Follows which steps of a tensor are padding, from the Input that names its padding id.

The nodes that mix steps ask for the mask, and so a row's answer does not depend on its padding.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.activations import Activation
from gradloom.core.ir.primitives.batch_norm import BatchNorm
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.primitives.layer_norm import LayerNorm
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import Dim, Shape, require_dtype

HIDDEN_SCORE = -1e30
"""What a softmax gets for padding. Finite, since its gradient multiplies it by 0."""


@dataclass(frozen=True)
class Join:
    """Steps that were put around a sequence: other padded ones, or so many without padding."""

    before: tuple["Padding | Dim", ...]
    after: tuple["Padding | Dim", ...] = ()


@dataclass(frozen=True)
class Padding:
    """The padding along one axis of a tensor."""

    tokens: Value
    """What the Input gives: (batch, steps)."""
    token: int
    batch_axis: int = 0
    axis: int = 1
    edits: tuple[Slice | Join, ...] = ()
    """What has been done to the steps since, in order."""

    def kept(self, b: Builder) -> Value:
        """(batch, steps): True at the steps that are not padding."""
        is_kept = b.apply("bitwise_xor", b.apply("equal", self.tokens, self.token), True)
        rows = is_kept.shape[0]

        def mask(part: Padding | Dim) -> Value:
            return part.kept(b) if isinstance(part, Padding) else b.full((rows, part), True, "bool")

        for edit in self.edits:
            if isinstance(edit, Join):
                is_kept = b.concat([*map(mask, edit.before), is_kept, *map(mask, edit.after)], 1)
            else:
                is_kept = b.emit(edit, is_kept)
        if (paddings := getattr(b, "paddings", None)) is not None:  # as a node's builder has
            paddings.masks[is_kept] = self
        return is_kept

    def kept_in(self, b: Builder, rank: int) -> Value:
        """The same, with axes of length 1 so that it broadcasts to the tensor."""
        is_kept = self.kept(b)
        shape: list[Dim] = [1] * rank
        shape[self.batch_axis], shape[self.axis] = is_kept.shape
        return b.reshape(b.transpose(is_kept, (1, 0) if self.is_time_major else (0, 1)), shape)

    @property
    def is_time_major(self) -> bool:
        return self.axis < self.batch_axis

    def cut(self, start: int, length: Dim, step: int = 1) -> "Padding":
        return self.edited(Slice(1, start, length, step))

    def edited(self, edit: Slice | Join) -> "Padding":
        return replace(self, edits=(*self.edits, edit))

    def moved(self, places: Sequence[int | None]) -> Iterator["Padding"]:
        """Itself in a result that has each axis at these places, unless one of its own is gone."""
        batch_axis, axis = places[self.batch_axis], places[self.axis]
        if batch_axis is not None and axis is not None:
            yield replace(self, batch_axis=batch_axis, axis=axis)


class Paddings:
    """The paddings of a program's values. Attention's scores have one for each of two axes."""

    def __init__(self) -> None:
        self._known: dict[Value, tuple[Padding, ...]] = {}
        self.masks: dict[Value, Padding] = {}
        """The padding that each mask was made for, so that an export can make its own."""

    def of(self, value: Value) -> tuple[Padding, ...]:
        return self._known.get(value, ())

    def along(self, value: Value, axes: Iterable[int]) -> list[Padding]:
        """Those that a reduction over these axes would count."""
        reduced = {axis % value.rank for axis in axes} if value.rank else set()
        return [padding for padding in self.of(value) if padding.axis in reduced]

    def of_sequence(self, value: Value, axis: int = 1) -> Padding | None:
        return sequence_padding(self.of(value), axis)

    def mark(self, value: Value, *paddings: Padding | None) -> Value:
        """State a value's paddings, where its operation does not imply them."""
        if known := tuple(filter(None, paddings)):
            self._known[value] = known
        return value

    def follow(self, ops: Sequence[Op]) -> None:
        """Work out the paddings of these operations' results."""
        for op in ops if self._known else ():
            if op.results and op.result not in self._known:
                by_axis: dict[int, Padding] = {}
                for padding in self._reaching(op):
                    by_axis.setdefault(padding.axis, padding)
                self.mark(op.result, *by_axis.values())

    def _reaching(self, op: Op) -> Iterator[Padding]:
        joined = op.primitive.axis if isinstance(op.primitive, Concat) else None
        for place, operand in enumerate(op.operands):
            for padding in self.of(operand):
                rule = self._joined if padding.axis == joined else _passed_on
                yield from rule(op, place, padding)

    def _joined(self, op: Op, place: int, padding: Padding) -> Iterator[Padding]:
        """What one operand's padding becomes in a Concat along the steps."""
        axis = padding.axis
        parts = tuple(next(iter(self.along(x, [axis])), x.shape[axis]) for x in op.operands)
        # Joins within joins could double the record with every node.
        others = (p for n, p in enumerate(parts) if n != place and isinstance(p, Padding))
        if not any(isinstance(edit, Join) for other in others for edit in other.edits):
            yield padding.edited(Join(parts[:place], parts[place + 1 :]))


def sequence_padding(paddings: Iterable[Padding], axis: int) -> Padding | None:
    """The padding of a sequence, which has its rows first and its steps at this axis."""
    return next((p for p in paddings if (p.batch_axis, p.axis) == (0, axis)), None)


def kept_by_all(b: Builder, paddings: Sequence[Padding], rank: int) -> Value:
    first, *others = (padding.kept_in(b, rank) for padding in paddings)
    for other in others:
        first = b.apply("bitwise_and", first, other)
    return first


def masked_mean(
    b: Builder, x: Value, paddings: Sequence[Padding], axes: Sequence[int], keepdims: bool = False
) -> Value:
    """The mean of what is not padding. It is 0 where all is."""
    require_dtype(x.dtype, FLOATS)
    is_kept = kept_by_all(b, paddings, x.rank)
    reduced = [x.shape[axis] if axis in axes else n for axis, n in enumerate(is_kept.shape)]
    counted = b.broadcast(b.cast(is_kept, x.dtype), tuple(reduced))
    count = b.apply("maximum", b.sum(counted, axes, keepdims), 1)
    return b.sum(b.where(is_kept, x, 0), axes, keepdims) / count


def _passed_on(op: Op, place: int, padding: Padding) -> Iterator[Padding]:
    """What one operand's padding becomes in the result."""
    source, result = op.operands[place], op.result
    if result.dtype == "bool":  # a mask that is built by hand must see the padding
        return
    axes, added = range(source.rank), result.rank - source.rank
    places: Sequence[int | None]
    match op.primitive:
        case Elementwise() | Broadcast():
            places = [axis + added for axis in axes]
        case Cast() | Detach() | Activation() | LayerNorm() | BatchNorm() | Softmax():
            places = axes
        case Transpose(order):
            places = [order.index(axis) for axis in axes]
        case Reshape():
            places = _reshaped(source.shape, result.shape)
        case Gather(axis) if place == 1:
            places = [axis + own for own in axes]
        case Gather(axis):
            places = [None if own == axis else own + added * (own > axis) for own in axes]
        case Sum(gone) | Extreme(_, gone):
            places = [None if axis in gone else axis for axis in axes]
        case Slice(axis, start, length, step) if axis == padding.axis:
            if length != 1:  # one step that was picked is meant, be it padding or not
                yield padding.cut(start, length, step)
            return
        case Slice(axis) | Concat(axis) | ArgExtreme(_, axis):
            places = [None if own == axis else own for own in axes]
        case MatMul():
            summed = source.rank - 1 - place
            places = [None if axis == summed else axis + added for axis in axes]
        case _:
            return
    yield from padding.moved(places)


def _reshaped(old: Shape, new: Shape) -> list[int | None]:
    """Where each axis goes that a reshape leaves whole, at its start or at its end."""
    places: list[int | None] = [None] * len(old)
    for step in (-1, 1):
        targets = list(range(len(new))[::step])
        for axis in range(len(old))[::step]:
            while targets and new[targets[0]] == 1 != old[axis]:
                del targets[0]
            if targets and new[targets[0]] == old[axis]:
                places[axis] = targets.pop(0)
            elif old[axis] != 1:
                break
    return places
