"""Works out, for each element of a value, the latest step of a sequence that it depends on.

It errs towards too early a step: what cannot be followed is taken to depend on none.
"""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.index import function_of
from gradloom.core.analysis.lengths import Lengths
from gradloom.core.analysis.samples import Samples
from gradloom.core.base.dtypes import Array
from gradloom.core.document.leaves import stored_value
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, SetRow
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.primitives.storage import Read
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, Window
from gradloom.core.ir.program import Op, Value

NO_STEP = -1
MASKING = -50.0
"""A score that is this far down gets no weight from a softmax."""

_MOST_ELEMENTS = 2**23
_MOST_OPS_IN_LOOPS = 3000


class Trace(NamedTuple):
    """What is known of each element. Each array has length 1 along axes where it does not vary."""

    latest: Array
    zero: Array
    masked: Array
    """Whether it is a score that a mask has pushed far down."""


class _UnknownError(Exception):
    """An operation cannot be followed."""


class StepFlow:
    """Follows the `seeds`, each element's step in some Inputs, through the `needed` values.

    It takes the first batch of the data, of one row unless the batch size is fixed.
    """

    def __init__(
        self, context: AnalysisContext, seeds: Mapping[Value, Array], needed: Collection[Value]
    ) -> None:
        self._context, self._seeds, self._needed = context, seeds, needed
        counts = {value.shape[0] for value in context.leaf_of if value.rank}
        self._lengths = Lengths(context.index, {n: 1 for n in counts if isinstance(n, str)})
        self._has_fixed_batch = any(isinstance(value.shape[0], int) for value in seeds)
        self._samples = Samples(context.index, self._stored)
        self._traces = {value: _blank(value)._replace(latest=s) for value, s in seeds.items()}
        self._ops_left = _MOST_OPS_IN_LOOPS
        self.advancing: dict[Op, None] = {}
        """In order, the operations after which no element is as early as some were before."""
        self._follow(context.lowered.builder.ops)

    def of(self, value: Value) -> Trace:
        return self._traces.get(value) or _blank(value)

    def with_masks(self, value: Value) -> Trace:
        """The trace of a value that may be a mask, worked out if constants or data make it."""
        trace = self.of(value)
        array = self._samples.of(value)
        if array is not None and array.ndim == value.rank:
            return Trace(trace.latest, _shrunk(array == 0), _shrunk(array <= MASKING))
        if value not in self._computed and value in self._context.index.producer:
            raise _UnknownError
        return trace

    @cached_property
    def _computed(self) -> set[Value]:
        """The values that are learned, random or come out of a layer, and so are hardly masks."""
        context = self._context
        layers = [
            op
            for op in context.index.ops
            if isinstance(op.primitive, MatMul | Convolution | Softmax | Loop)
        ]
        reads = [op.result for op in context.index.ops if isinstance(op.primitive, Read)]
        roles = {value: leaf.role for value, leaf in context.leaf_of.items()}
        starts = [value for value in reads if roles.get(value) != "input"]
        starts += [result for op in layers for result in op.results]
        loops = [op.primitive for op in layers if isinstance(op.primitive, Loop)]
        return context.index.downstream(
            starts + [v for loop in loops for v in loop.arguments.carried]
        )

    def _stored(self, value: Value) -> Array | None:
        leaf = self._context.leaf_of.get(value)
        if leaf is None or leaf.role != "input":
            return None if leaf is None else stored_value(self._context.document, leaf)
        sample, shape = self._context.sample_of(value), self._lengths.of(value)
        if shape is None or math.prod(shape) > _MOST_ELEMENTS:
            return None
        if sample is None:
            return np.ones(shape) if value in self._seeds else None
        return np.resize(sample[: shape[0]], shape)

    def _shape(self, value: Value) -> tuple[int, ...]:
        if (shape := self._lengths.of(value)) is None:
            raise _UnknownError
        return shape

    def _follow(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if not op.operands or not any(result in self._needed for result in op.results):
                continue
            is_traced = any(operand in self._traces for operand in op.operands)
            try:
                if isinstance(op.primitive, Loop):
                    found = self._loop(op, op.primitive) if is_traced else {}
                elif is_traced or self._may_join_a_mask(op):
                    found = {op.result: self._after(op)}
                else:
                    found = {}
            except (_UnknownError, ValueError, IndexError):  # or shapes or indices that do not fit
                found = {} if isinstance(op.primitive, Loop) else {op.result: _hidden(op.result)}
            for result in op.results:
                self._traces.pop(result, None)  # of a loop's last iteration
            start = max(_earliest(self.of(operand).latest) for operand in op.operands)
            for result, trace in found.items():
                self._traces[result] = trace
                if _earliest(trace.latest) > start:
                    self.advancing[op] = None

    def _may_join_a_mask(self, op: Op) -> bool:
        """Whether it may mask weights, as a triangle does that is multiplied into a matrix."""
        is_joining = function_of(op) in ("add", "subtract", "multiply", "select")
        return (
            is_joining
            and op.result in self._context.weighted
            and self._samples.of(op.result) is None
        )

    def _after(self, op: Op) -> Trace:
        source, blank = op.operands[0], _blank(op.result)
        x = self.of(source)
        match op.primitive:
            case Elementwise():
                return self._elementwise(op)
            case Cast() | Detach():
                return x
            case Broadcast():
                return _mapped(x, lambda a: _ranked(a, op.result.rank))
            case Transpose(axes):
                return _mapped(x, lambda a: a.transpose(axes))
            case Reshape():
                return _mapped(
                    x, lambda a: _reshaped(a, self._shape(source), self._shape(op.result))
                )
            case Slice(axis, start, int(length), step) if length:
                return _mapped(x, lambda a: _taken(a, start + step * np.arange(length), axis))
            case Gather(axis) if x.latest.max() > NO_STEP or op.operands[1] not in self._traces:
                return _mapped(x, lambda a: _taken(a, self._indices(op.operands[1]), axis))
            case Gather(axis):
                steps = self.of(op.operands[1]).latest
                return blank._replace(
                    latest=steps.reshape(
                        (1,) * axis + steps.shape + (1,) * (source.rank - axis - 1)
                    )
                )
            case Concat(axis):
                parts = [
                    (self.of(part), self._lengths.of(part))
                    for part in op.operands
                    if 0 not in part.shape
                ]
                lengths = [shape[axis] for _, shape in parts if shape]
                return Trace(
                    *(
                        _joined(arrays, lengths, axis)
                        for arrays in zip(*(t for t, _ in parts), strict=True)
                    )
                )
            case SetRow():
                places = np.arange(self._shape(source)[0]).reshape(-1, *[1] * (source.rank - 1))
                is_set = places == self._indices(op.operands[2])
                return blank._replace(
                    latest=np.where(is_set, self.of(op.operands[1]).latest, x.latest)
                )
            case Sum(axes) | Extreme(_, axes):
                if self._takes_in_rows(source, axes):
                    return blank
                return blank._replace(latest=x.latest.max(axes, keepdims=True))
            case ArgExtreme(_, axis):
                return blank._replace(latest=x.latest.max(axis, keepdims=True))
            case Softmax(log):
                latest = _unless(x.masked, x.latest)
                if not self._is_normalised_again(op):
                    latest = _unless(x.masked, latest.max(-1, keepdims=True))
                return (
                    Trace(latest, blank.zero, x.masked)
                    if log
                    else Trace(latest, x.masked, blank.masked)
                )
            case MatMul():
                return blank._replace(latest=_product(*map(self._factor, op.operands)))
            case Convolution(window, groups) if groups == 1 or x.latest.shape[1] == 1:
                unused = np.asarray(self._factor(op.operands[1]).zero.all(axis=(0, 1)))
                image = x.latest.max(1, keepdims=True)
                return blank._replace(latest=_slid(image, self._shape(source), window, unused))
            case MaxPool(window) | SumPool(window):
                return blank._replace(
                    latest=_slid(x.latest, self._shape(source), window, np.array(False))
                )
        raise _UnknownError

    def _indices(self, value: Value) -> Array:
        if (indices := self._samples.of(value)) is None:
            raise _UnknownError
        return indices

    def _factor(self, value: Value) -> Trace:
        leaf = self._context.leaf_behind(value)
        return self.of(value) if leaf and leaf.trainable else self.with_masks(value)

    def _takes_in_rows(self, value: Value, axes: Sequence[int]) -> bool:
        """Whether a reduction gives statistics of the batch, in which one step hardly counts."""
        return any(
            isinstance(value.shape[a], str) or (a == 0 and self._has_fixed_batch) for a in axes
        )

    def _is_normalised_again(self, softmax: Op) -> bool:
        """Whether its weights are masked and then divided by their sum, which cancels its own."""
        readers = self._context.index.readers
        later = [op for masking in readers(softmax.result) for op in readers(masking.result)]
        is_summed = any(isinstance(op.primitive, Sum) for op in later)
        return is_summed and any(function_of(op) == "divide" for op in later)

    def _elementwise(self, op: Op) -> Trace:
        function, blank = function_of(op), _blank(op.result)
        can_mask = function in ("add", "subtract", "multiply", "select", "minimum")
        traces = [self.with_masks(x) if can_mask else self.of(x) for x in op.operands]
        traces = [_mapped(trace, lambda a: _ranked(a, op.result.rank)) for trace in traces]
        _require_small(*(array for trace in traces for array in trace))
        p, q = traces[0], traces[-1]
        latest = reduce(np.maximum, (trace.latest for trace in traces))
        match function:
            case "select" if self._samples.of(op.operands[0]) is not None:
                chosen = Trace(*(np.where(p.zero, b, a) for a, b in zip(traces[1], q, strict=True)))
                own = np.where(chosen.zero | chosen.masked, NO_STEP, p.latest)
                return chosen._replace(latest=np.maximum(chosen.latest, own))
            case "select" | "maximum":  # a clip, or the like, is trusted to leave a mask alone
                kept = [t for t in traces[-2:] if t.latest.max() > NO_STEP] or [blank]
                return kept[0]._replace(latest=latest)
            case "power" | "sqrt" | "absolute" | "negate" | "tanh":
                return Trace(latest, p.zero, blank.masked)
            case "add" | "minimum":
                return Trace(latest, p.zero & q.zero, p.masked | q.masked)
            case "subtract":
                amount = self._samples.of(op.operands[1])
                masked = p.masked if amount is None else p.masked | _shrunk(amount >= -MASKING)
                return Trace(p.latest if self._is_peak(op) else latest, blank.zero, masked)
            case "multiply":
                latest = np.maximum(_unless(q.zero, p.latest), _unless(p.zero, q.latest))
                return Trace(latest, p.zero | q.zero, (p.masked & ~q.zero) | (q.masked & ~p.zero))
            case "divide":
                return Trace(latest, p.zero, p.masked)
            case "exp" | "sigmoid" | "relu" | "softplus" if op.result in self._computed:
                return Trace(
                    _unless(p.masked, latest),
                    p.masked | (p.zero & (function == "relu")),
                    blank.masked,
                )
        return blank._replace(latest=latest)

    def _is_peak(self, subtraction: Op) -> bool:
        """Whether it takes off the maximum before an Exp, which a softmax cancels."""
        index = self._context.index
        maker = index.maker(subtraction.operands[1])
        is_masked_or_raised = any(
            function_of(op) in ("exp", "select", "add") for op in index.readers(subtraction.result)
        )
        return maker is not None and isinstance(maker.primitive, Extreme) and is_masked_or_raised

    def _loop(self, op: Op, loop: Loop) -> dict[Value, Trace]:
        given, results = loop.inputs(op.operands), loop.results(op.results)
        if given.scanned:  # a recurrent layer, over (time, batch, features)
            steps = self.of(given.scanned[0]).latest.max(-1, keepdims=True)
            for start in filter(self._traces.__contains__, given.carried):
                steps = np.maximum(steps, self.of(start).latest.max(-1, keepdims=True))
            (stacked,), seen = results.stacked, np.maximum.accumulate(steps)
            lasts = {last: _blank(last)._replace(latest=seen[-1]) for last in results.carried}
            return lasts | {stacked: _blank(stacked)._replace(latest=seen)}
        outer, states = self._samples, loop.arguments.carried
        arrays = [outer.of(start) for start in given.carried]
        traces = [self._traces.get(start) for start in given.carried]
        try:
            while loop.condition is not None and self._ops_left > 0:
                self._ops_left -= len(loop.body.ops) + 1
                known = {value: outer.of(value) for value in given.captured}
                known |= zip(states, arrays, strict=True)
                self._samples = Samples(self._context.index, self._stored, known)
                if not self._indices(loop.condition.results[0]):
                    return {r: t for r, t in zip(results.carried, traces, strict=True) if t}
                for state, trace in zip(states, traces, strict=True):
                    self._traces.pop(state, None)
                    self._traces |= {state: trace} if trace else {}
                self._follow(loop.body.ops)
                traces = [self._traces.get(result) for result in loop.body.results]
                arrays = [self._samples.of(result) for result in loop.body.results]
        finally:
            self._samples = outer
        raise _UnknownError


def _blank(value: Value) -> Trace:
    shape = (1,) * value.rank
    never = np.zeros(shape, bool)
    return Trace(np.full(shape, NO_STEP, np.int32), never, never)


def _hidden(value: Value) -> Trace:
    """The trace of what cannot be followed, which for all that is known is masked throughout."""
    blank = _blank(value)
    return Trace(blank.latest, ~blank.zero, ~blank.masked)


def _mapped(trace: Trace, function: Callable[[Array], Array]) -> Trace:
    return Trace(*map(function, trace))


def _earliest(latest: Array) -> int:
    steps = latest[latest != NO_STEP]
    return int(steps.min()) if steps.size else NO_STEP


def _ranked(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def _unless(is_cut: Array, latest: Array) -> Array:
    return np.where(is_cut, NO_STEP, latest)


def _require_small(*arrays: Array) -> None:
    if math.prod(np.broadcast_shapes(*(array.shape for array in arrays))) > _MOST_ELEMENTS:
        raise _UnknownError


def _spread(array: Array, shape: Sequence[int]) -> Array:
    _require_small(spread := np.broadcast_to(array, shape))
    return spread


def _shrunk(array: Array) -> Array:
    """The array with length 1 along each axis where it does not vary."""
    array = np.asarray(array)
    for axis in range(array.ndim):
        if array.shape[axis] > 1 and (array == (first := array.take([0], axis))).all():
            array = first
    return array


def _reshaped(array: Array, before: Sequence[int], after: Sequence[int]) -> Array:
    kept = 0
    while kept < min(len(before), len(after)) and before[kept] == after[kept]:
        kept += 1
    head = array.shape[:kept]
    if array.size == math.prod(head):
        return array.reshape(head + (1,) * (len(after) - kept))
    return _shrunk(_spread(array, (*head, *before[kept:])).reshape(*head, *after[kept:]))


def _taken(array: Array, indices: Array, axis: int) -> Array:
    if array.shape[axis] == 1:
        indices = np.zeros((1,) * indices.ndim, int)
    if indices.size * array.size > _MOST_ELEMENTS * array.shape[axis]:
        raise _UnknownError
    return np.asarray(array.take(indices, axis))


def _joined(arrays: Sequence[Array], lengths: Sequence[int], axis: int) -> Array:
    shape = np.broadcast_shapes(*((*a.shape[:axis], 1, *a.shape[axis + 1 :]) for a in arrays))
    parts = [
        _spread(a, (*shape[:axis], n, *shape[axis + 1 :]))
        for a, n in zip(arrays, lengths, strict=True)
    ]
    return _shrunk(np.concatenate(parts, axis))


def _product(left: Trace, right: Trace) -> Array:
    """The latest step in each element of a matrix product, of whose terms some are surely 0."""
    terms = [
        (right.zero[..., None, :, :], left.latest[..., None]),
        (left.zero[..., None], right.latest[..., None, :, :]),
    ]
    for term in terms:
        _require_small(*term)
    return _shrunk(np.maximum(*(_unless(*term).max(-2) for term in terms)))


def _slid(latest: Array, image: Sequence[int], window: Window, unused: Array) -> Array:
    """The latest step under each position of a window, less its `unused` taps."""
    varies = [latest.shape[2 + axis] > 1 for axis in range(2)]
    margins = [(margin * along,) * 2 for margin, along in zip(window.padding, varies, strict=True)]
    padded = np.pad(latest, [(0, 0), (0, 0), *margins], constant_values=NO_STEP)
    counts = [int(count) for count in window.positions(tuple(image))]
    found, unused = np.full((1,) * 4, NO_STEP, np.int32), np.broadcast_to(unused, window.kernel)
    for tap in itertools.product(*map(range, window.kernel)):
        if not unused[tap]:
            part = padded
            for axis in range(2):
                places = tap[axis] * window.dilation[axis] + window.stride[axis] * np.arange(
                    counts[axis]
                )
                part = _taken(part, places, 2 + axis)
            found = np.maximum(found, part)
    return found
