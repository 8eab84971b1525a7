"""Follows the batch's rows through a program, and finds the operations that run along them."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.index import function_of, is_view
from gradloom.core.analysis.lengths import PRIMES, Lengths
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, SetRow
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import UNKNOWN_LENGTH, BatchAxis, Dim

Kind = Literal["softmax", "recurrence", "attention", "layer", "reshape"]

_TIME = re.compile(r"time|seq|step|len|frame|^[tls]$", re.IGNORECASE)


class Rows(NamedTuple):
    """Where a value holds the rows: the element at flat place i is of row `i // stride % count`."""

    stride: int
    reshape: Op | None = None
    """The Reshape since which they have had no axis of their own."""


class Span(NamedTuple):
    """The axes over which the rows lie, and how many entries of the last one each row takes."""

    first: int
    last: int
    run: int


class Mixing(NamedTuple):
    """An operation that makes one row's result depend on other rows."""

    op: Op
    kind: Kind
    axis: int = 0
    """The axis that holds the rows, in its first operand that has any."""
    can_be_a_loss: bool = False
    """Whether losses that compare rows do the same on purpose."""


def row_axes(context: AnalysisContext) -> dict[Value, int]:
    """The Inputs that hold a batch, each with the axis that counts its rows."""
    found = {}
    for value, leaf in context.leaf_of.items():
        if leaf.role != "input" or not value.rank:
            continue
        first, known = value.shape[0], context.input_stats.get(value)
        if isinstance(first, BatchAxis) or (known and known.moments is not None):
            found[value] = 0
        elif "batch" in value.shape:
            found[value] = value.shape.index("batch")
        elif isinstance(first, str) and not _TIME.search(first):
            found[value] = 0
    return found


class RowFlow:
    """Where each value holds the rows, and the `mixings` on the way to a prediction.

    A value that compares each row with each other one holds them twice.
    """

    def __init__(self, context: AnalysisContext) -> None:
        self._context, self._index = context, context.index
        axes = row_axes(context)
        counts: set[Dim] = {value.shape[axis] for value, axis in axes.items()}
        fixed = {count for count in counts if isinstance(count, int)}
        self.count = min(fixed, default=PRIMES[0])
        self.lengths = Lengths(self._index, {n: self.count for n in counts if isinstance(n, str)})
        self.rows: dict[Value, tuple[Rows, ...]] = {}
        self._lost: set[Value] = set()
        """Values that come from rows in a way that is not followed, such as a shuffle."""
        self._found: dict[Op, Mixing] = {}
        self._row_readers: set[Op] = set()
        if self.count > 1 and len(fixed) <= 1:
            for value, axis in axes.items():
                if shape := self.lengths.of(value):
                    self.rows[value] = (Rows(math.prod(shape[axis + 1 :])),)
        if self.rows:
            self._follow(context.lowered.builder.ops)
        self.mixings = self._harmful()

    def span(self, value: Value, rows: Rows) -> Span:
        shape = self.lengths.of(value) or (1,)
        last, trailing = len(shape) - 1, 1
        while last and rows.stride % (trailing * shape[last]) == 0:
            last, trailing = last - 1, trailing * shape[last]
        first, extent = last, trailing * shape[last]
        while first and extent % (rows.stride * self.count):
            first, extent = first - 1, extent * shape[first - 1]
        return Span(first, last, rows.stride // trailing)

    def _harmful(self) -> list[Mixing]:
        context, graph = self._context, self._context.graph
        outputs = context.values_of([node.id for node in graph.of_type("Output")])
        for value in outputs:
            for rows in self.rows.get(value, ()):
                if (span := self.span(value, rows)).first != span.last:
                    self._blame(rows)
        if not self._found:
            return []
        judged = [p for n in graph.losses() if n.type != "Loss" for p in graph.parents(n.id)[:1]]
        layers = [op.result for op in self._index.ops if self._is_dense(op)]
        predicting = self._index.upstream(
            [
                *outputs,
                *context.values_of(judged),
                *context.flow.reached.intersection(layers),
            ]
        )
        return [
            mixing
            for op, mixing in self._found.items()
            if not predicting.isdisjoint(op.results)
            or not (mixing.can_be_a_loss or context.flow.reached.isdisjoint(op.results))
        ]

    def _is_dense(self, op: Op) -> bool:
        leaves = map(self._context.leaf_behind, op.operands)
        return isinstance(op.primitive, MatMul) and any(leaf and leaf.trainable for leaf in leaves)

    def _report(self, op: Op, kind: Kind, axis: int = 0, can_be_a_loss: bool = False) -> None:
        self._found.setdefault(op, Mixing(op, kind, axis, can_be_a_loss))

    def _blame(self, rows: Rows, can_be_a_loss: bool = False) -> None:
        if rows.reshape is not None:
            self._report(rows.reshape, "reshape", can_be_a_loss=can_be_a_loss)

    def _follow(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if isinstance(op.primitive, Loop) and not op.primitive.arguments.scanned:
                self._while(op, op.primitive)
            elif not self._lost.isdisjoint(op.operands):
                self._lost.update(op.results)
            elif held := [x for x in op.operands if x in self.rows]:
                found = self._after(op, held)
                if found is None:
                    self._lost.update(op.results)
                elif found:
                    self.rows[_main_result(op)] = found

    def _after(self, op: Op, held: list[Value]) -> tuple[Rows, ...] | None:
        """Where an operation's result holds the rows; None if that cannot be told."""
        first, result = self.rows[held[0]], _main_result(op)
        if isinstance(op.primitive, Elementwise | CrossEntropy) and self._are_misaligned(op, held):
            return None
        if (shape := self.lengths.of(result)) is None:
            return None
        if isinstance(op.primitive, Reshape):
            return self._reshaped(op, first, shape)
        is_plain = isinstance(op.primitive, Elementwise | Cast | Detach)
        if is_plain and all(self.lengths.of(x) == shape and self.rows[x] == first for x in held):
            return first
        found: dict[int, Rows] = {}
        for place, operand in enumerate(op.operands):
            for rows in self.rows.get(operand, ()):
                span, moved = self.span(operand, rows), _axes_in_result(op, place)
                targets = moved[span.first : span.last + 1]
                if span.first == span.last:
                    self._judge(op, place, rows, span.last)
                if (last := targets[-1]) is not None and targets == list(
                    range(last + 1 - len(targets), last + 1)
                ):
                    stride = span.run * math.prod(shape[last + 1 :])
                    found.setdefault(stride, rows._replace(stride=stride))
                elif not isinstance(op.primitive, Sum | Extreme | MatMul) or set(targets) != {None}:
                    if span.first != span.last:
                        self._blame(rows, isinstance(op.primitive, Sum | Extreme))
                    return None
        return tuple(found.values())

    def _reshaped(
        self, op: Op, held: Sequence[Rows], shape: Sequence[int]
    ) -> tuple[Rows, ...] | None:
        found = []
        for rows in held:
            span = self.span(op.result, rows)
            is_exact = span.run == 1 and math.prod(shape[span.first : span.last + 1]) == self.count
            if is_exact and span.first != span.last:
                return None  # the rows are put in groups, as for losses on pairs
            before = self.span(op.operands[0], rows)
            is_new = rows.reshape is None or (
                before.first == before.last and span.first != span.last
            )
            found.append(Rows(rows.stride, None if is_exact else op if is_new else rows.reshape))
        return tuple(found)

    def _are_misaligned(self, op: Op, held: list[Value]) -> bool:
        """Whether it pairs up elements of different rows, after a Reshape that is then blamed."""
        single = [(x, self.rows[x][0]) for x in held if len(self.rows[x]) == 1]
        folded = [(x, rows) for x, rows in single if rows.reshape]
        if len(single) < 2 or not folded:
            return False
        spans = set()
        for x, rows in single:
            offset = op.result.rank - x.rank if isinstance(op.primitive, Elementwise) else 0
            span = self.span(x, rows)
            if (self.lengths.of(x) or ())[span.last] == self.count**2:
                return False  # each row with each other one, laid out flat
            spans.add(Span(span.first + offset, span.last + offset, span.run))
        if len(spans) == 1 or max(s.first for s in spans) > min(s.last for s in spans):
            return False
        self._blame(min(folded, key=lambda pair: self._is_in_order(*pair))[1])
        return True

    def _is_in_order(self, value: Value, rows: Rows) -> bool:
        """Whether the first axis holds all of one row, then all of the next, and so on."""
        is_outermost = rows.stride * self.count == math.prod(self.lengths.of(value) or ())
        return is_outermost and self.span(value, rows).last == 0

    def _judge(self, op: Op, place: int, rows: Rows, axis: int) -> None:
        """Reports an operation if it runs along the axis on which an operand holds the rows."""
        operand = op.operands[place]
        is_single = len(self.rows[operand]) == 1
        is_lone_number = math.prod(self.lengths.of(operand) or ()) == self.count
        match op.primitive:
            case Softmax() if axis == operand.rank - 1 and is_single:
                self._report(op, "softmax", axis, is_lone_number)
            case Sum(axes) if axis in axes and is_single:
                if self._context.site(op).node.type == "LayerNorm":
                    self._report(op, "layer", axis)
                elif self._normalises_exponentials(op):
                    self._report(op, "softmax", axis, is_lone_number)
            case MatMul() if axis == operand.rank - 1 - place:
                other = op.operands[1 - place]
                if not is_single and other in self.rows:
                    self._report(op, "attention", axis, can_be_a_loss=True)
                elif is_single and self._is_dense(op):
                    self._blame(rows) if rows.reshape else self._report(op, "layer", axis)
            case Loop() if axis == 0 and not _is_start_state(op, place):
                self._report(op, "recurrence", axis)
            case Convolution() | TransposedConvolution() | MaxPool() | SumPool():
                if is_single and place == 0 and _axes_in_result(op, 0)[axis] is None:
                    self._report(op, "layer", axis)
            case Slice(along, _, 1) if along == axis and not isinstance(operand.shape[axis], str):
                self._blame(rows)  # with a fixed batch size, a step can be just a part of one row
            case Gather(along) if along == axis and place == 0 and not op.operands[1].rank:
                self._row_readers.add(op)

    def _normalises_exponentials(self, total: Op) -> bool:
        """Whether a sum is that of a hand-built softmax, or of its logarithm."""
        index = self._index
        exp = index.maker(total.operands[0])
        if exp is None or function_of(exp) != "exp":
            return False
        shift = index.maker(exp.operands[0])
        scores = [exp.operands[0], *(shift.operands[:1] if shift else ())]
        normalised = {"divide": [exp.result], "multiply": [exp.result], "subtract": scores}
        for op in self._users_of_total(total.result):
            makers = map(index.maker, normalised.get(str(function_of(op)), ()))
            if not set(makers).isdisjoint(map(index.maker, op.operands)):
                return True
        return False

    def _users_of_total(self, total: Value) -> Iterator[Op]:
        """The operations by which a sum over the rows, or a function of it, rejoins rows."""
        pending, seen = [total], {total}
        while pending:
            for op in self._index.readers(pending.pop()):
                if any(operand in self.rows for operand in op.operands):
                    yield op
                elif (is_view(op) or function_of(op)) and op.result not in seen:
                    pending.append(op.result)
                    seen.add(op.result)

    def _while(self, op: Op, loop: Loop) -> None:
        states = loop.arguments.carried
        self._carry(loop.inputs(op.operands).carried, states)
        self._follow(loop.body.ops)
        if self._carry(loop.body.results, states):  # such as a state that starts from zeros
            self._follow(loop.body.ops)
        self._carry(states, op.results)
        if readers := self._row_readers.intersection(loop.body.ops):
            read = self._index.downstream(reader.result for reader in readers)
            ends = zip(states, loop.body.results, strict=True)
            remembered = self._index.downstream(state for state, new in ends if new in read)
            if any(
                m.result in remembered and isinstance(m.primitive, MatMul) for m in loop.body.ops
            ):
                self._report(op, "recurrence")

    def _carry(self, sources: Sequence[Value], targets: Sequence[Value]) -> bool:
        """Passes on what is known of a loop's states, and says whether any has newly got rows."""
        is_new = False
        for source, target in zip(sources, targets, strict=False):
            if source in self._lost:
                self._lost.add(target)
            elif source in self.rows and target not in self.rows and self.lengths.of(target):
                self.rows[target], is_new = self.rows[source], True
        return is_new


def _main_result(op: Op) -> Value:
    """Its one result, or the states that a recurrent layer stacks."""
    if isinstance(op.primitive, Loop):
        return op.primitive.results(op.results).stacked[0]
    return op.result


def _is_start_state(op: Op, place: int) -> bool:
    loop = op.primitive
    return isinstance(loop, Loop) and place in loop.inputs(range(len(op.operands))).carried


def _axes_in_result(op: Op, place: int) -> list[int | None]:
    """For each axis of an operand, the result's axis that keeps its entries apart."""
    rank, result = op.operands[place].rank, _main_result(op)
    added, used = result.rank - rank, list[int]()
    moved = list(range(rank))
    match op.primitive:
        case Elementwise() | Broadcast():
            moved = [axis + added for axis in moved]
        case Transpose(axes):
            moved = [axes.index(axis) for axis in moved]
        case Slice(axis, _, length) if length == op.operands[0].shape[axis] != UNKNOWN_LENGTH:
            pass  # at most a reversal, as in a bidirectional layer
        case Slice(axis) | Concat(axis) | ArgExtreme(_, axis):
            used = [axis]
        case Sum(axes) | Extreme(_, axes):
            used = list(axes)
        case Gather(axis) if place == 0:
            moved, used = [a + added * (a > axis) for a in moved], [axis]
        case Gather(axis):
            moved = [a + axis for a in moved]
        case SetRow():
            moved, used = [axis + added for axis in moved], [0] * (place == 0)
        case MatMul():
            moved, used = [axis + added for axis in moved], [rank - 1 - place]
        case Loop() if _is_start_state(op, place):
            moved = [axis + added for axis in moved]
        case CrossEntropy() | Loop() if rank > op.result.rank:
            used = [rank - 1]
        case (
            Convolution(window) | TransposedConvolution(window) | MaxPool(window) | SumPool(window)
        ):
            sizes = zip(window.kernel, window.stride, window.padding, strict=True)
            used = [axis for axis, size in enumerate(sizes, 2) if size != (1, 1, 0)]
            used += [1] * (len(op.operands) > 1) + [0, 2, 3] * place
    return [None if axis in used else target for axis, target in enumerate(moved)]
