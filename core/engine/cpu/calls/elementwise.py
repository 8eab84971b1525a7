"""Calls of the kernels for formulas, sums and copies."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from gradloom.core.engine.cpu.calls.linker import (
    CHEAP_COST,
    HIGH_COST,
    KernelCall,
    Linker,
    call_for,
    formula_cost,
)
from gradloom.core.engine.cpu.calls.transposes import transposing_call
from gradloom.core.engine.cpu.chains.compiler import compiled_chain
from gradloom.core.engine.cpu.chains.loops import Signature
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.jit.vectors import LANES
from gradloom.core.engine.cpu.kernels import copies, elementwise
from gradloom.core.engine.cpu.kernels.elementwise import TILE, Access, TiledView
from gradloom.core.engine.plan.instructions.elementwise import Chain, Copy, Map
from gradloom.core.engine.plan.views import Buffer, View

# Narrower lines are put side by side, if there are enough of them to repay that.
_MIN_ROW_WIDTH, _MIN_LINES_SIDE_BY_SIDE = 64, 32
_GROUP_SIZE = 4 * TILE


class _Tiling(NamedTuple):
    """How a chain's elements are cut. The order of a sum follows from it."""

    lines: int
    width: int
    lines_per_row: int
    lines_per_group: int


class _Steps(NamedTuple):
    """A view's strides from line to line, and along a line, where it is 0 or 1."""

    line: int
    column: int


class _Walk(NamedTuple):
    """How a chain goes over its views, wherever they lie."""

    signature: Signature
    tiling: _Tiling
    steps: list[_Steps | None]
    """For each view; None if it has to be staged."""
    nanoseconds: float
    is_tiled: bool


@call_for.register
def _(step: Map, linker: Linker) -> KernelCall:
    layouts = tuple([(view.dtype, view.strides) for view in step.operands])
    walk = _map_walk(step.formula, step.out.dtype, step.out.shape, layouts)
    return _call(walk, (step.out, *step.operands), linker)


@lru_cache(4096)
def _map_walk(
    formula: str,
    dtype: str,
    shape: tuple[int, ...],
    layouts: tuple[tuple[str, tuple[int, ...]], ...],
) -> _Walk:
    """A plan can have thousands of small Maps, most of which are alike."""
    operands = tuple(View(Buffer(kind, 0), shape, strides) for kind, strides in layouts)
    return _walk(Chain.of(Map(formula, View.dense(Buffer(dtype, 0), shape), operands)))


@call_for.register
def _(chain: Chain, linker: Linker) -> KernelCall:
    return _call(_walk(chain), chain.outs + chain.operands, linker)


def _walk(chain: Chain) -> _Walk:
    size, tiling = chain.operands[0].size, _tiling(chain)
    sums_columns = chain.sum_shape is not None and chain.sum_shape.inner > 1
    steps = [_steps(view, size, tiling) for view in chain.operands]
    signature = Signature(
        dtypes=tuple(view.dtype for view in chain.operands),
        repeats=tuple(step is not None and step.column == 0 for step in steps),
        links=tuple((link.formula, link.operands, link.dtype) for link in chain.links),
        stored=chain.stored,
        summed=chain.summed,
        sums_columns=sums_columns,
    )
    dense = _Steps(tiling.width, 1)
    outs = [dense] * len(chain.stored) + [dense if sums_columns else _Steps(1, 0)] * len(
        chain.summed
    )
    work = CHEAP_COST * (1 + len(chain.summed)) + sum(formula_cost(n.formula) for n in chain.links)
    has_blocks = tiling.width > TILE and not chain.summed
    is_tiled = None in steps or sums_columns or tiling.lines_per_row > 1 or has_blocks
    return _Walk(signature, tiling, [*outs, *steps], size * work / 2, is_tiled)


def _call(walk: _Walk, views: Sequence[View], linker: Linker) -> KernelCall:
    if walk.is_tiled:
        return _tiled_call(walk, views, linker)
    arguments = [views[-1].size, walk.tiling.width]
    for view, steps in zip(views, walk.steps, strict=True):
        assert steps is not None
        arguments += linker.address(view), steps.line * view.buffer.itemsize
    code = compiled_chain(walk.signature)
    return KernelCall(code, tuple(arguments), walk.tiling.lines, walk.nanoseconds)


def _tiling(chain: Chain) -> _Tiling:
    shape, sums = chain.operands[0].shape, chain.sum_shape
    size = math.prod(shape)
    if sums is not None and sums.inner > 1:
        return _Tiling(size // sums.inner, sums.inner, _lines_per_row(*sums), sums.length)
    if sums is not None or len(shape) == 1:
        width = min(size, TILE) if sums is None else sums.length
        lines, per_row = -(-size // width), 1
    else:
        lines, width = size // shape[-1], shape[-1]
        per_row = _lines_per_row(lines, width)
    return _Tiling(lines, width, per_row, per_row * max(_GROUP_SIZE // (per_row * width), 1))


def _lines_per_row(lines: int, width: int) -> int:
    """So many narrow lines, side by side, fill whole vectors."""
    if width >= _MIN_ROW_WIDTH or lines < _MIN_LINES_SIDE_BY_SIDE:
        return 1
    fewest = LANES // math.gcd(width, LANES)
    return fewest * math.ceil(_MIN_ROW_WIDTH / (fewest * width))


def _steps(view: View, size: int, tiling: _Tiling) -> _Steps | None:
    """None if the view has to be staged."""
    if view.is_dense:
        return _Steps(tiling.width, 1)
    if not any(view.strides):
        return _Steps(0, 0)
    shape = tiling.lines, tiling.width
    lines = view.reshaped(shape) if math.prod(shape) == size else None
    if lines is None or lines.strides[1] not in (0, 1):
        return None
    return _Steps(*lines.strides) if tiling.lines_per_row == 1 or lines.strides == (0, 1) else None


def _tiled_call(walk: _Walk, views: Sequence[View], linker: Linker) -> KernelCall:
    (lines, width, per_row, per_group), signature = walk.tiling, walk.signature
    first_sum = len(signature.stored)
    column_sums = range(first_sum, first_sum + len(signature.summed) * signature.sums_columns)
    slots, records, per_tile = count(0, elementwise.SLOT_BYTES), [], per_group
    for number, (view, steps) in enumerate(zip(views, walk.steps, strict=True)):
        address, itemsize = linker.address(view), view.buffer.itemsize
        if number in column_sums:
            record = TiledView(Access.COLUMN_SUMS, address, width * itemsize, itemsize, next(slots))
        elif steps is None:
            kernel = linker.kernel(Kernel(elementwise.stage, (itemsize,)))
            layout = linker.records((view.rank + 1, 1), view.shape, (0,), view.strides)
            record = TiledView(Access.STAGED, address, 0, itemsize, next(slots), kernel, layout)
            per_tile = per_row * max(TILE // (per_row * width), 1)
        elif steps == (0, 1) and per_row > 1:
            record = TiledView(Access.REPEATED_LINE, address, 0, itemsize, next(slots))
        else:
            pitch, column_pitch = steps.line * itemsize, steps.column * itemsize
            record = TiledView(Access.IN_PLACE, address, pitch, column_pitch)
        records.append(record)
    arguments = elementwise.TiledArgs(
        chain=linker.kernel(compiled_chain(signature)),
        views=linker.records(*records),
        view_count=len(records),
        size=views[-1].size,
        lines=lines,
        width=width,
        blocks=math.ceil(width / TILE),
        lines_per_row=per_row,
        lines_per_tile=per_tile,
        lines_per_group=per_group,
    )
    units = arguments.blocks * math.ceil(lines / per_group)
    return KernelCall(Kernel(elementwise.tiled_chain), arguments, units, walk.nanoseconds)


@call_for.register
def _(instruction: Copy, linker: Linker) -> KernelCall:
    if call := transposing_call(instruction, linker):
        return call
    out, source = instruction.out, instruction.source
    blocking = copies.Blocking.of(out.shape)
    more = max(2 - out.rank, 0)  # axes of length 1, since the kernel needs two
    layout = linker.records(
        (1,) * more + out.shape, (0,) * more + out.strides, (0,) * more + source.strides
    )
    addresses = linker.address(out), linker.address(source), linker.records(blocking)
    return KernelCall(
        Kernel(copies.strided_copy, (out.buffer.itemsize,)),
        copies.CopyArgs(*addresses, out.rank + more, layout),
        blocking.units,
        out.size * (CHEAP_COST if source.strides[-1] in (0, 1) else HIGH_COST),
    )
