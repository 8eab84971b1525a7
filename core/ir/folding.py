"""Folds a frozen scale and shift of each channel into the weights of the product before it.

That is what remains of BatchNorm in inference. Only a bias is then left, which an epilogue adds.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.elementwise import Elementwise
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.primitives.storage import Read
from gradloom.core.ir.primitives.views import Reshape, Transpose
from gradloom.core.ir.primitives.windows import Convolution, TransposedConvolution
from gradloom.core.ir.program import Op, Program, Value

_SCALINGS, _SHIFTS = ("multiply", "divide"), ("add", "subtract")
_COMMUTATIVE = "multiply", "add"
# Beyond this factor or its inverse, a scaled weight might overflow or lose its digits.
_MAX_FACTOR = 2.0**50


class Folded(NamedTuple):
    program: Program
    scales: list[Value]
    shifts: list[Value]
    """With the scales, these are further outputs, each under itself as the key."""

    def is_sound(self, outputs: Mapping[Value, Array]) -> bool:
        """Whether these scales and shifts give the answers of the original program."""
        sizes = np.abs(np.concatenate([outputs[scale].ravel() for scale in self.scales]))
        is_moderate = (sizes <= _MAX_FACTOR) & ((sizes >= 1 / _MAX_FACTOR) | (sizes == 0))
        return bool(is_moderate.all()) and all(np.isfinite(outputs[s]).all() for s in self.shifts)


class _Step(NamedTuple):
    op: Op
    function: str = ""
    amount: Value | None = None
    """What it scales or shifts by. A view has none."""


def fold_scales(program: Program) -> Folded | None:
    """The folded form of a program without effects, if there is anything to fold."""
    frozen: set[Value] = set()
    readers: dict[Value, list[Op | None]] = defaultdict(list)
    for value in program.outputs.values():
        readers[value].append(None)
    for op in program.ops:
        varies = isinstance(op.primitive, Read) and op.primitive.variable not in program.frozen
        if not varies and frozen.issuperset(op.operands):
            frozen.update(op.results)
        for operand in op.operands:
            readers[operand].append(op)
    runs: dict[Op, tuple[Op, list[_Step]]] = {}
    for op in program.ops:
        if _is_weighted(op, frozen) and (steps := _steps_after(op, readers, frozen)):
            runs[steps[-1].op] = op, steps
    if not runs:
        return None
    replaced = {op for product, steps in runs.values() for op in (product, *(s.op for s in steps))}
    b, scales, shifts = Builder(), [], []
    for op in program.ops:
        if op in runs:  # by now, all the amounts have been computed
            scale, shift = _emit_folded(b, *runs[op])
            scales.append(scale)
            shifts += [] if shift is None else [shift]
        elif op not in replaced:
            b.ops.append(op)
    outputs = dict(program.outputs)
    outputs.update((value, value) for value in (*scales, *shifts))
    return Folded(replace(program, ops=b.ops, outputs=outputs), scales, shifts)


def _is_weighted(op: Op, frozen: set[Value]) -> bool:
    """Whether it is a product of data with frozen weights."""
    return (
        type(op.primitive) in (MatMul, Convolution, TransposedConvolution)
        and [operand in frozen for operand in op.operands] == [False, True]
        and op.result.dtype in ("float32", "float64")
        and op.result.type.size > 0
    )


def _channel_axis(product: Op) -> int:
    return product.result.rank - 1 if isinstance(product.primitive, MatMul) else 1


def _steps_after(
    product: Op, readers: Mapping[Value, Sequence[Op | None]], frozen: set[Value]
) -> list[_Step]:
    """The views, scalings and shifts that alone read a product; none unless one is a scaling."""
    steps: list[_Step] = []
    value = product.result
    axis: int | None = _channel_axis(product)
    while axis is not None and len(readers[value]) == 1 and (op := readers[value][0]) is not None:
        if isinstance(op.primitive, Reshape | Transpose):
            axis = _moved_axis(op, axis)
            steps.append(_Step(op))
        elif (step := _arithmetic(op, value, axis, frozen)) is not None:
            steps.append(step)
        else:
            break
        value = op.result
    while steps and steps[-1].amount is None:
        steps.pop()
    return steps if any(step.function in _SCALINGS for step in steps) else []


def _moved_axis(view: Op, axis: int) -> int | None:
    """Where a Reshape or Transpose puts an axis, if it stays whole."""
    if isinstance(view.primitive, Transpose):
        return view.primitive.axes.index(axis)
    before, after = view.operands[0].type.lengths, view.result.type.lengths
    place = before[axis], math.prod(before[:axis])
    return next((a for a, n in enumerate(after) if (n, math.prod(after[:a])) == place), None)


def _arithmetic(op: Op, value: Value, axis: int, frozen: set[Value]) -> _Step | None:
    function = op.primitive.function.name if isinstance(op.primitive, Elementwise) else ""
    if function not in _SCALINGS + _SHIFTS or op.result.shape != value.shape:
        return None
    first, amount = op.operands
    if first is not value and function in _COMMUTATIVE:
        amount = first
    lengths = enumerate(amount.shape, value.rank - amount.rank)
    is_per_channel = all(length == 1 or place == axis for place, length in lengths)
    return _Step(op, function, amount) if amount in frozen and is_per_channel else None


def _emit_folded(b: Builder, product: Op, steps: Sequence[_Step]) -> tuple[Value, Value | None]:
    """Emits what the steps computed, and gives the scale and the shift that they come to."""
    b.origin = product.origin
    axis, rank = _channel_axis(product), product.result.rank
    channels = product.result.type.lengths[axis]
    scale, shift = b.constant(1, product.result.dtype), None
    for _, function, amount in steps:
        if amount is None:
            continue
        amount = b.reshape(amount, [amount.type.size])
        if function in _SCALINGS:
            scale = b.apply(function, scale, amount)
        if function in _SHIFTS or shift is not None:
            shift = b.apply(function, 0 if shift is None else shift, amount)
    weight = _scaled(b, product, b.broadcast(scale, (channels,)))
    result = b.emit(product.primitive, product.operands[0], weight)
    if shift is not None:
        column = channels, *[1] * (rank - axis - 1)
        result = b.apply("add", result, b.reshape(b.broadcast(shift, (channels,)), column))
    for step in steps:
        if step.amount is None:
            result = b.emit(step.op.primitive, result)
    b.ops[-1].results = steps[-1].op.results
    return scale, shift


def _scaled(b: Builder, product: Op, scale: Value) -> Value:
    """The product's weight, with the part that makes each channel scaled."""
    primitive, weight = product.primitive, product.operands[1]
    if isinstance(primitive, MatMul):
        return b.apply("multiply", weight, scale)
    if not isinstance(primitive, TransposedConvolution):
        return b.apply("multiply", weight, b.reshape(scale, (*scale.shape, 1, 1, 1)))
    features, filters, *kernel = weight.type.lengths
    groups = primitive.groups
    grouped = b.reshape(weight, (groups, features // groups, filters, *kernel))
    scaled = b.apply("multiply", grouped, b.reshape(scale, (groups, 1, filters, 1, 1)))
    return b.reshape(scaled, weight.shape)
