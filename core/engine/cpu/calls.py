"""Turns each planned instruction into a call of a CPU kernel, with its record of arguments."""

import math
from collections.abc import Sequence
from functools import singledispatch
from itertools import count
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.compiler import Kernel, KernelFactory, loaded_address
from gradloom.core.engine.cpu.intrinsics import NULL, WORD_BYTES, Address
from gradloom.core.engine.cpu.kernels import (
    copies,
    elementwise,
    gemm,
    indexing,
    optimizers,
    pooling,
    reductions,
    softmax,
)
from gradloom.core.engine.cpu.kernels.elementwise import ChainValue, Storage
from gradloom.core.engine.cpu.kernels.gemm_tiles import MAX_TILE_VECTORS
from gradloom.core.engine.cpu.target import VECTOR_BYTES
from gradloom.core.engine.plan import instructions as planned
from gradloom.core.engine.plan.views import Axes, View

# Rough nanoseconds an element, which only decide whether a call is worth several threads.
_CHEAP_COST, _HIGH_COST, _MULTIPLY_ADD_COST = 0.15, 0.6, 0.02
_CHEAP = frozenset({"add", "subtract", "multiply", "negate", "relu", "relu_gradient", "select"})
# Handing work to another core, and fetching its results, takes a microsecond or two.
_MIN_NANOSECONDS_PER_THREAD = 2000

_ROW_MULTIPLE = 24
"""A GEMM's block of rows has a multiple of this, which is whole tiles of either height."""
_MAX_BLOCK_ROWS = 16 * _ROW_MULTIPLE

_PAGE_WORDS = 2048


class HostMemory:
    """Bytes in this process, and their address."""

    __slots__ = ("__weakref__", "address", "data")

    def __init__(self, data: Array) -> None:
        self.data = data
        self.address = Address(data.ctypes.data)


class KernelCall(NamedTuple):
    kernel: Kernel
    arguments: tuple[int, ...]
    units: int = 1
    nanoseconds: float = 0
    """An estimate of the time that all of its units take."""


class Linker:
    """Resolves views, kernels and side tables to addresses.

    It owns the side tables that calls point into, so it must live as long as they do.
    """

    def __init__(self, placement: Placement[HostMemory], threads: int) -> None:
        self._placement, self._threads = placement, threads
        self.faults = placement.faults.address
        self.missing: dict[Kernel, None] = {}
        """Kernels that are not loaded yet. The calls are void until there are none."""
        self._offsets: dict[tuple[Axes, int], HostMemory] = {}
        self._pages = [HostMemory(np.empty(_PAGE_WORDS, np.int64))]
        self._used = 0

    def threads_for(self, nanoseconds: float) -> int:
        return max(min(self._threads, int(nanoseconds / _MIN_NANOSECONDS_PER_THREAD)), 1)

    def address(self, view: View | None) -> Address:
        if view is None:
            return NULL
        return self._placement.memory_of(view.buffer).address + view.byte_offset

    def kernel(self, kernel: Kernel) -> Address:
        """Its entry point; or NULL, and it is noted as missing."""
        if not (address := loaded_address(kernel)):
            self.missing[kernel] = None
        return address

    def records(self, *records: Sequence[int]) -> Address:
        """Stores these few words one after another in a side table."""
        words = [word for record in records for word in record]
        if self._used + len(words) > _PAGE_WORDS:
            self._pages.append(HostMemory(np.empty(_PAGE_WORDS, np.int64)))
            self._used = 0
        page, start = self._pages[-1], self._used
        self._used += len(words)
        page.data[start : self._used] = words
        return page.address + WORD_BYTES * start

    def offsets(self, axes: Axes, itemsize: int) -> Address:
        """A table of the offset of each entry of these axes, in bytes."""
        if (axes, itemsize) not in self._offsets:
            self._offsets[axes, itemsize] = HostMemory(axes.offsets() * itemsize)
        return self._offsets[axes, itemsize].address


@singledispatch
def call_for(instruction: planned.Instruction, linker: Linker) -> KernelCall:
    raise NotImplementedError(f"{type(instruction).__name__} has no CPU kernel.")


def _cost(formula: str) -> float:
    return _CHEAP_COST if formula in _CHEAP else _HIGH_COST


@call_for.register
def _(instruction: planned.Map, linker: Linker) -> KernelCall:
    out, operands = instruction.out, instruction.operands
    if not all(operand.is_dense for operand in operands):
        return call_for(planned.Chain.of(instruction), linker)
    return KernelCall(
        Kernel(elementwise.dense_map, (instruction.formula, *(v.dtype for v in (out, *operands)))),
        elementwise.MapArgs(*map(linker.address, (out, *operands))),
        out.size,
        out.size * _cost(instruction.formula),
    )


@call_for.register
def _(chain: planned.Chain, linker: Linker) -> KernelCall:
    out, dtypes = chain.outs[0], chain.dtypes
    blocking = copies.Blocking.of(out.shape)
    first_link, stored = len(chain.operands), dict(zip(chain.stored, chain.outs, strict=True))
    last_use = {n: index for index, link in enumerate(chain.links) for n in link.operands}
    # A value that is not in memory takes a slot, which is free again after its last use.
    fresh, free = count(0, elementwise.SLOT_BYTES), list[int]()
    values = [
        _in_memory(linker, v) if v.is_dense else _staged(linker, v, out, blocking, next(fresh))
        for v in chain.operands
    ]
    links = []
    for index, link in enumerate(chain.links):
        if (view := stored.get(first_link + index)) is not None:
            values.append(_in_memory(linker, view))
        else:
            values.append(ChainValue(Storage.SLOT, free.pop() if free else next(fresh), 0))
        ended = [values[n] for n in set(link.operands) if last_use[n] == index]
        free += [v.location for v in ended if v.storage in (Storage.SLOT, Storage.STAGED)]
        variant = link.formula, link.dtype, *(dtypes[n] for n in link.operands)
        kernel = linker.kernel(Kernel(elementwise.dense_map, variant))
        links.append(elementwise.ChainLink(kernel, first_link + index, *link.operands))
    arguments = elementwise.ChainArgs(
        blocking=linker.records(blocking),
        values=linker.records(*values),
        value_count=len(values),
        links=linker.records(*links),
        link_count=len(links),
    )
    cost = out.size * (_CHEAP_COST + sum(_cost(link.formula) for link in chain.links))
    return KernelCall(Kernel(elementwise.chain), arguments, blocking.units, cost)


def _in_memory(linker: Linker, view: View) -> ChainValue:
    return ChainValue(Storage.MEMORY, linker.address(view), view.buffer.itemsize)


def _staged(
    linker: Linker, view: View, out: View, blocking: copies.Blocking, slot: int
) -> ChainValue:
    is_invariant = not any(view.strides[:-1]) and blocking.blocks_per_line == 1
    is_invariant |= not any(view.strides) and blocking.lines == 1
    itemsize = view.buffer.itemsize
    return ChainValue(
        Storage.STAGED_ONCE if is_invariant else Storage.STAGED,
        slot,
        itemsize,
        linker.kernel(Kernel(copies.strided_copy, (itemsize,))),
        linker.records(_copy_args(linker, NULL, out, view, blocking)),
    )


def _copy_args(
    linker: Linker, target: Address, out: View, source: View, blocking: copies.Blocking
) -> copies.CopyArgs:
    more = max(2 - out.rank, 0)  # axes of length 1, since the kernel needs two
    layout = linker.records(
        (1,) * more + out.shape, (0,) * more + out.strides, (0,) * more + source.strides
    )
    return copies.CopyArgs(
        target, linker.address(source), linker.records(blocking), out.rank + more, layout
    )


@call_for.register
def _(instruction: planned.Copy, linker: Linker) -> KernelCall:
    out, source = instruction.out, instruction.source
    blocking = copies.Blocking.of(out.shape)
    return KernelCall(
        Kernel(copies.strided_copy, (out.buffer.itemsize,)),
        _copy_args(linker, linker.address(out), out, source, blocking),
        blocking.units,
        out.size * (_CHEAP_COST if source.strides[-1] in (0, 1) else _HIGH_COST),
    )


@call_for.register
def _(instruction: planned.Reduce, linker: Linker) -> KernelCall:
    out, source = instruction.out, instruction.source
    outer, length, inner = source.shape
    finds_position = isinstance(instruction, planned.ArgReduce)
    factory = reductions.arg_reduce if finds_position else reductions.reduce
    return KernelCall(
        Kernel(factory, (instruction.formula, source.dtype), reassociates=True),
        reductions.ReduceArgs(linker.address(out), linker.address(source), length, inner),
        outer if finds_position else outer * math.ceil(inner / reductions.COLUMNS),
        source.size * _cost(instruction.formula),
    )


@call_for.register
def _(g: planned.Gemm, linker: Linker) -> KernelCall:
    out, axes, itemsize = g.out, g.axes, g.out.buffer.itemsize
    splits, columns = out.shape[0], out.shape[-1]
    batches, rows = axes.out_batch.size, axes.out_rows.size
    lanes = VECTOR_BYTES // itemsize
    vectors = math.ceil(columns / lanes)
    panels = math.ceil(vectors / MAX_TILE_VECTORS)
    panel_vectors = math.ceil(vectors / panels)
    panel_columns = panel_vectors * lanes
    # Starting and storing a tile cost about as much as 16 steps along the depth.
    cost = splits * batches * rows * vectors * lanes * (g.split_depth + 16) * _MULTIPLY_ADD_COST
    other_units = splits * batches * panels
    block_rows = _block_rows(rows, other_units, linker.threads_for(cost))
    row_blocks = math.ceil(rows / block_rows)
    widths = panel_vectors, vectors - (panels - 1) * panel_vectors
    # Every width of float32 is compiled at once, so that resizing a layer never has to wait.
    wanted = range(1, MAX_TILE_VECTORS + 1) if out.dtype == "float32" else widths
    macro_kernels = {n: linker.kernel(Kernel(gemm.macro_kernel, (out.dtype, n))) for n in wanted}
    column_stride, depth_stride = g.right.strides[-1], axes.right_depth.step
    arguments = gemm.GemmArgs(
        macro_kernel=macro_kernels[widths[0]],
        last_macro_kernel=macro_kernels[widths[1]],
        batches=batches,
        rows=rows,
        columns=columns,
        depth=axes.left_depth.size,
        split_depth=g.split_depth,
        split_pitch=out.strides[0] * itemsize,
        row_blocks=row_blocks,
        block_rows=block_rows,
        panels=panels,
        panel_columns=panel_columns,
        out=linker.address(out),
        left=linker.address(g.left),
        right=linker.address(g.right),
        **{name: linker.offsets(group, itemsize) for name, group in axes._asdict().items()},
        right_column_pitch=column_stride * itemsize,
        right_is_column_major=depth_stride == 1,
        right_is_packed=column_stride == 1 and depth_stride == columns == panel_columns,
        bias=linker.address(g.bias),
        addend=linker.address(g.addend),
        relu=g.relu,
        gate=linker.address(g.gate),
    )
    return KernelCall(Kernel(gemm.gemm, (out.dtype,)), arguments, other_units * row_blocks, cost)


def _block_rows(rows: int, other_units: int, threads: int) -> int:
    """MC. Each block packs the right operand anew, so there are only enough to share out evenly."""
    blocks = math.ceil(rows / _MAX_BLOCK_ROWS)
    while (units := blocks * other_units) % threads and units < 6 * threads:
        blocks += 1
    return math.ceil(rows / (blocks * _ROW_MULTIPLE)) * _ROW_MULTIPLE


def _softmax_call(
    linker: Linker,
    factory: KernelFactory,
    out: View,
    logits: View,
    labels: View | None = None,
    upstream: View | None = None,
    fault: int = 0,
) -> KernelCall:
    (rows, width), address = logits.shape, linker.address
    arguments = softmax.SoftmaxArgs(
        address(out),
        address(logits),
        width,
        address(labels),
        address(upstream),
        linker.faults,
        fault,
    )
    cost = logits.size * _HIGH_COST + 30 * rows
    return KernelCall(Kernel(factory, (out.dtype,)), arguments, rows, cost)


@call_for.register
def _(i: planned.SoftmaxRows, linker: Linker) -> KernelCall:
    return _softmax_call(linker, softmax.log_softmax if i.log else softmax.softmax, i.out, i.logits)


@call_for.register
def _(i: planned.CrossEntropyRows, linker: Linker) -> KernelCall:
    return _softmax_call(linker, softmax.cross_entropy, i.out, i.logits, i.labels, fault=i.fault)


@call_for.register
def _(i: planned.CrossEntropyGradientRows, linker: Linker) -> KernelCall:
    factory = softmax.cross_entropy_gradient
    return _softmax_call(linker, factory, i.out, i.logits, i.labels, i.upstream)


def _indexing_args(
    linker: Linker, instruction: planned.Instruction, outer: int, length: int, fault: int = 0
) -> indexing.IndexingArgs:
    out, source, indices = instruction.views()
    return indexing.IndexingArgs(
        out=linker.address(out),
        source=linker.address(source),
        indices=linker.address(indices),
        outer=outer,
        index_count=indices.size,
        length=length,
        slice_bytes=out.shape[-1] * out.buffer.itemsize,
        faults=linker.faults,
        fault=fault,
    )


@call_for.register
def _(instruction: planned.Take, linker: Linker) -> KernelCall:
    outer, length, _ = instruction.source.shape
    arguments = _indexing_args(linker, instruction, outer, length, instruction.fault)
    cost = instruction.out.size * _HIGH_COST
    return KernelCall(Kernel(indexing.take), arguments, outer * arguments.index_count, cost)


@call_for.register
def _(instruction: planned.AddAt, linker: Linker) -> KernelCall:
    outer, length, _ = instruction.out.shape
    return KernelCall(
        Kernel(indexing.add_at, (instruction.out.dtype,)),
        _indexing_args(linker, instruction, outer, length),
        outer,
        instruction.source.size * _CHEAP_COST,
    )


@call_for.register
def _(instruction: planned.PutRow, linker: Linker) -> KernelCall:
    arguments = _indexing_args(linker, instruction, 1, instruction.out.shape[0], instruction.fault)
    return KernelCall(Kernel(indexing.put_row), arguments)


@call_for.register
def _(instruction: planned.Assert, linker: Linker) -> KernelCall:
    violations = instruction.violations
    arguments = indexing.AssertArgs(linker.address(violations), linker.faults, instruction.fault)
    return KernelCall(Kernel(indexing.assert_none), arguments, violations.size)


def _pool_call(
    linker: Linker, factory: KernelFactory, i: planned.PoolForward | planned.PoolBackward
) -> KernelCall:
    image, pooled, window = i.image, i.pooled, i.window
    addresses = map(linker.address, (image, pooled, i.argmax))
    settings = (*window.kernel, *window.stride, *window.padding, *window.dilation)
    return KernelCall(
        Kernel(factory, (image.dtype,)),
        pooling.PoolArgs._make((*addresses, *image.shape[1:], *pooled.shape[1:3], *settings)),
        image.shape[0],
        pooled.size * math.prod(window.kernel) * _CHEAP_COST,
    )


@call_for.register
def _(i: planned.PoolForward, linker: Linker) -> KernelCall:
    return _pool_call(linker, pooling.sum_pool if i.argmax is None else pooling.max_pool, i)


@call_for.register
def _(i: planned.PoolBackward, linker: Linker) -> KernelCall:
    factory = pooling.sum_pool_backward if i.argmax is None else pooling.max_pool_backward
    return _pool_call(linker, factory, i)


@call_for.register
def _(instruction: planned.Update, linker: Linker) -> KernelCall:
    weight, moments = instruction.weight, instruction.moments
    return KernelCall(
        Kernel(optimizers.update, (instruction.rule, len(moments), weight.dtype)),
        optimizers.UpdateArgs(
            linker.address(weight),
            linker.address(instruction.gradient),
            linker.address(instruction.coefficients),
            linker.faults,
            instruction.fault,
            *map(linker.address, moments),
        ),
        weight.size,
        weight.size * _HIGH_COST,
    )
