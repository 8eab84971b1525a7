"""Turns planned instructions into kernel launches. This needs no GPU."""

import math
from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.cuda.arguments import (
    Addresses,
    Argument,
    FaultTable,
    Launch,
    scalar_type,
    span,
    word_for,
)
from gradloom.core.engine.cuda.compiler import chain_kernel
from gradloom.core.engine.formulas import FORMULAS
from gradloom.core.engine.plan import instructions as planned
from gradloom.core.engine.plan.views import Axes, View, merge_axes
from gradloom.core.engine.update_rules import UPDATE_RULES
from gradloom.cuda_kernels import (
    elementwise,
    gemm,
    indexing,
    optimizers,
    pooling,
    reductions,
    softmax,
)
from gradloom.cuda_kernels.block_reduce import LaneLayout, lane_layout
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, THREADS, Kernel, LaunchConfig, grid_for


def _checked(instruction: planned.Instruction, fault: int) -> tuple[Argument, ...]:
    """The arguments of a kernel that takes the instruction's views and may report a fault."""
    return (*instruction.views(), FaultTable(), fault)


def _layout(views: Sequence[View]) -> Array:
    """What a kernel needs to index views of one shape: the shape, then each one's strides."""
    return np.array([views[0].shape, *(view.strides for view in views)], np.int64)


@singledispatch
def launch_for(instruction: planned.Instruction) -> Launch:
    raise NotImplementedError(f"{type(instruction).__name__} has no CUDA kernel.")


@launch_for.register
def _(instruction: planned.Map) -> Launch:
    return launch_for(planned.Chain.of(instruction))


@launch_for.register
def _(instruction: planned.Chain) -> Launch:
    arrays = [span(view) for view in instruction.views()]
    word, count = word_for(arrays), instruction.outs[0].size
    links = tuple((FORMULAS[link.formula], link.operands, link.dtype) for link in instruction.links)
    return Launch(
        chain_kernel(len(instruction.operands), links, instruction.stored, word),
        LaunchConfig(math.ceil(count / THREADS), THREADS),
        (count, _layout(merge_axes(instruction.operands)).astype(word), *arrays),
    )


@launch_for.register
def _(instruction: planned.Copy) -> Launch:
    out, source = instruction.out, instruction.source
    out_span, source_span = span(out), span(source)
    placed = (
        out_span,
        out.offset - out_span.offset,
        source_span,
        source.offset - source_span.offset,
    )
    return Launch(
        elementwise.strided_copy, grid_for(out.size), (*placed, out.size, _layout([out, source]))
    )


@launch_for.register
def _(instruction: planned.Reduce) -> Launch:
    out, source = instruction.out, instruction.source
    finds_position = isinstance(instruction, planned.ArgReduce)
    factory = reductions.arg_reduce_kernel if finds_position else reductions.reduce_kernel
    config, lanes, spacing = lane_layout(out.size, source.shape[1], source.shape[2] == 1)
    kernel = factory(FORMULAS[instruction.formula], scalar_type(source))
    return Launch(kernel, config, (out, source, lanes, spacing))


@launch_for.register
def _(instruction: planned.Gemm) -> Launch:
    out, left, right, axes = instruction.out, instruction.left, instruction.right, instruction.axes
    word = word_for([span(out), span(left), span(right)])

    def table(some: Axes) -> Array:
        return some.offsets().astype(word)

    def operand(view: View, batch: Axes, lines: Axes, depth: Axes) -> Argument:
        runs_along_depth = int(_last_stride(depth) < _last_stride(lines))
        return span(view), table(batch), table(lines), table(depth), runs_along_depth

    matrices, columns = out.axes(0, 1 + instruction.batch_rank), right.axes(-1, None)
    stages = instruction.bias, instruction.addend, instruction.relu, instruction.gate
    extras = [  # `out` stands in for a stage that is absent, so that one kernel serves all
        span(view or out) for view in (instruction.bias, instruction.addend, instruction.gate)
    ]
    tile = gemm.tile_for(scalar_type(out), matrices.size, axes.out_rows.size, columns.size)
    blocks = matrices.size * tile.count_in(axes.out_rows.size, columns.size)
    return Launch(
        gemm.gemm_kernel(scalar_type(out), tile),
        LaunchConfig(min(blocks, MAX_BLOCKS), tile.threads_down * tile.threads_across),
        (
            (span(out), table(matrices), table(axes.out_rows)),
            operand(left, axes.left_batch, axes.left_rows, axes.left_depth),
            operand(right, axes.right_batch, columns, axes.right_depth),
            instruction.split_depth,
            (tuple(int(bool(stage)) for stage in stages), *extras),
        ),
    )


def _last_stride(axes: Axes) -> float:
    """How far apart most neighbours lie."""
    moving = [stride for n, stride in zip(axes.shape, axes.strides, strict=True) if n > 1]
    return moving[-1] if moving else np.inf


def _along_rows(logits: View) -> LaneLayout:
    return lane_layout(logits.shape[0], logits.shape[1], is_adjacent=True)


@launch_for.register
def _(instruction: planned.SoftmaxRows) -> Launch:
    config, lanes, _ = _along_rows(instruction.logits)
    kernel = softmax.log_softmax if instruction.log else softmax.softmax
    return Launch(kernel, config, (*instruction.views(), lanes))


@launch_for.register
def _(instruction: planned.CrossEntropyRows) -> Launch:
    config, lanes, _ = _along_rows(instruction.logits)
    arguments = _checked(instruction, instruction.fault)
    return Launch(softmax.cross_entropy, config, (*arguments, lanes))


@launch_for.register
def _(instruction: planned.CrossEntropyGradientRows) -> Launch:
    config, lanes, _ = _along_rows(instruction.logits)
    return Launch(softmax.cross_entropy_gradient, config, (*instruction.views(), lanes))


@launch_for.register
def _(instruction: planned.Take) -> Launch:
    arguments = _checked(instruction, instruction.fault)
    return Launch(indexing.take, grid_for(instruction.out.size), arguments)


@launch_for.register
def _(instruction: planned.PutRow) -> Launch:
    arguments = _checked(instruction, instruction.fault)
    return Launch(indexing.put_row, grid_for(instruction.source.size), arguments)


@launch_for.register
def _(instruction: planned.Update) -> Launch:
    return launch_for_updates([instruction])


def launch_for_updates(updates: Sequence[planned.Update]) -> Launch:
    """One launch for updates that share a rule and a dtype, where none reads another's writes."""
    rows, chunks = [], []
    for row, update in enumerate(updates):
        # The gradient stands in for a moment that the rule lacks, and is only read.
        moments = (*update.moments, update.gradient, update.gradient)[:2]
        rows.append((update.weight, update.gradient, *moments, update.coefficients))
        starts = np.arange(0, update.weight.size, optimizers.CHUNK, dtype=np.int64)
        ends = np.minimum(starts + optimizers.CHUNK, update.weight.size)
        chunks.append(np.stack(np.broadcast_arrays(row, starts, ends, update.fault), axis=1))
    table, first = np.concatenate(chunks), updates[0]
    rule, item = UPDATE_RULES[first.rule], scalar_type(first.weight)
    return Launch(
        optimizers.update_kernel(rule, len(first.moments), item),
        LaunchConfig(min(len(table), MAX_BLOCKS), THREADS),
        (Addresses(rows), table, FaultTable()),
    )


@launch_for.register
def _(instruction: planned.AddAt) -> Launch:
    outer, length, width = instruction.out.shape
    lanes = indexing.add_at_lanes(outer, length, width)
    return Launch(indexing.add_at, grid_for(outer * lanes * width), (*instruction.views(), lanes))


@launch_for.register
def _(instruction: planned.Assert) -> Launch:
    arguments = _checked(instruction, instruction.fault)
    return Launch(indexing.assert_none, grid_for(instruction.violations.size), arguments)


def _pool_launch(kernel: Kernel, i: planned.PoolForward | planned.PoolBackward) -> Launch:
    views, window = i.views(), i.window
    axes = zip(window.kernel, window.stride, window.padding, window.dilation, strict=True)
    return Launch(kernel, grid_for(views[0].size), (*views, *axes))


@launch_for.register
def _(i: planned.PoolForward) -> Launch:
    kernel = pooling.sum_pool_kernel(scalar_type(i.image)) if i.argmax is None else pooling.max_pool
    return _pool_launch(kernel, i)


@launch_for.register
def _(i: planned.PoolBackward) -> Launch:
    factory = (
        pooling.sum_pool_backward_kernel if i.argmax is None else pooling.max_pool_backward_kernel
    )
    return _pool_launch(factory(scalar_type(i.image)), i)
