"""Turns each planned instruction into a kernel and the fields of its row in the table."""

import math
from functools import singledispatch
from itertools import count

from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import (
    copies,
    elementwise,
    indexing,
    products,
    reductions,
    softmax,
    updates,
    windows,
)
from gradloom.core.engine.cpu.kernels.elementwise import ChainValue, Home
from gradloom.core.engine.cpu.rows import Encoder, Row
from gradloom.core.engine.cpu.target import VECTOR_BYTES
from gradloom.core.engine.cpu.tiles import MOST_VECTORS
from gradloom.core.engine.plan import instructions as planned
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import Window

# Rough nanoseconds, which only decide whether a row is worth sharing out.
_A_PASS, _A_COSTLY_PASS, _A_MULTIPLY_ADD = 0.15, 0.6, 0.02
_CHEAP = frozenset({"add", "subtract", "multiply", "negate", "relu", "relu_gradient", "select"})

_TILE_ROWS = 24
"""A chunk has a multiple of this, which is whole tiles of either height."""
_MOST_CHUNK_ROWS = 16 * _TILE_ROWS


@singledispatch
def encode(instruction: planned.Instruction, e: Encoder) -> Row:
    raise NotImplementedError(f"{type(instruction).__name__} has no CPU kernel.")


def _cost(formula: str) -> float:
    return _A_PASS if formula in _CHEAP else _A_COSTLY_PASS


@encode.register
def _(instruction: planned.Map, e: Encoder) -> Row:
    out, operands = instruction.out, instruction.operands
    if not all(operand.is_dense for operand in operands):
        return encode(planned.Chain.of(instruction), e)
    return Row(
        Kernel(elementwise.dense_map, (instruction.formula, *(v.dtype for v in (out, *operands)))),
        elementwise.DenseMap(*map(e.address, (out, *operands))),
        out.size,
        out.size * _cost(instruction.formula),
    )


@encode.register
def _(chain: planned.Chain, e: Encoder) -> Row:
    out, dtypes = chain.outs[0], chain.dtypes
    blocks = copies.Blocks.of(out.shape)
    first_link, stored = len(chain.operands), dict(zip(chain.stored, chain.outs, strict=True))
    last_use = {n: place for place, link in enumerate(chain.links) for n in link.operands}
    # A value that is not in memory takes a slot, which is free again after its last use.
    fresh, free = count(0, elementwise.SLOT_BYTES), list[int]()
    values = [
        _in_memory(e, view) if view.is_dense else _staged(e, view, out, blocks, next(fresh))
        for view in chain.operands
    ]
    links = []
    for place, link in enumerate(chain.links):
        if (view := stored.get(first_link + place)) is not None:
            values.append(_in_memory(e, view))
        else:
            values.append(ChainValue(Home.SLOT, free.pop() if free else next(fresh), 0))
        ended = [values[n] for n in set(link.operands) if last_use[n] == place]
        free += [value.place for value in ended if value.home in (Home.SLOT, Home.STAGED)]
        variant = link.formula, link.dtype, *(dtypes[n] for n in link.operands)
        kernel = e.entry(Kernel(elementwise.dense_map, variant))
        links.append(elementwise.ChainLink(kernel, first_link + place, *link.operands))
    return Row(
        Kernel(elementwise.chain),
        elementwise.ChainFields(
            e.aside(blocks), e.aside(*values), len(values), e.aside(*links), len(links)
        ),
        blocks.units,
        out.size * (_A_PASS + sum(_cost(link.formula) for link in chain.links)),
    )


def _in_memory(e: Encoder, view: View) -> ChainValue:
    return ChainValue(Home.MEMORY, e.address(view), view.buffer.itemsize)


def _staged(e: Encoder, view: View, out: View, blocks: copies.Blocks, slot: int) -> ChainValue:
    is_alike = not any(view.strides[:-1]) and blocks.blocks_a_line == 1
    is_alike |= not any(view.strides) and blocks.lines == 1
    itemsize = view.buffer.itemsize
    return ChainValue(
        Home.STAGED_ONCE if is_alike else Home.STAGED,
        slot,
        itemsize,
        e.entry(Kernel(copies.strided_copy, (itemsize,))),
        e.aside(_copy_fields(e, 0, out, view, blocks)),
    )


def _copy_fields(
    e: Encoder, address: int, out: View, source: View, blocks: copies.Blocks
) -> copies.StridedCopy:
    more = max(2 - out.rank, 0)  # axes of length 1, since the kernel needs two
    layout = e.aside(
        (1,) * more + out.shape, (0,) * more + out.strides, (0,) * more + source.strides
    )
    return copies.StridedCopy(address, e.address(source), e.aside(blocks), out.rank + more, layout)


@encode.register
def _(instruction: planned.Copy, e: Encoder) -> Row:
    out, source = instruction.out, instruction.source
    blocks = copies.Blocks.of(out.shape)
    return Row(
        Kernel(copies.strided_copy, (out.buffer.itemsize,)),
        _copy_fields(e, e.address(out), out, source, blocks),
        blocks.units,
        out.size * (_A_PASS if source.strides[-1] in (0, 1) else _A_COSTLY_PASS),
    )


@encode.register
def _(instruction: planned.Reduce, e: Encoder) -> Row:
    source, is_search = instruction.source, isinstance(instruction, planned.ArgReduce)
    outer, length, inner = source.shape
    builder = reductions.arg_fold if is_search else reductions.fold
    return Row(
        Kernel(builder, (instruction.formula, source.dtype), reassociates=True),
        reductions.Fold(e.address(instruction.out), e.address(source), length, inner),
        outer if is_search else outer * math.ceil(inner / reductions.COLUMNS),
        source.size * _cost(instruction.formula),
    )


@encode.register
def _(p: planned.MatrixProduct, e: Encoder) -> Row:
    out, axes, itemsize = p.out, p.axes, p.out.buffer.itemsize
    parts, columns = out.shape[0], out.shape[-1]
    batches, rows = axes.out_batch.size, axes.out_rows.size
    lanes = VECTOR_BYTES // itemsize
    vectors = math.ceil(columns / lanes)
    panels = math.ceil(vectors / MOST_VECTORS)
    panel_vectors = math.ceil(vectors / panels)
    panel_columns = panel_vectors * lanes
    # Starting and storing a tile cost about as much as 16 steps along the depth.
    cost = parts * batches * rows * vectors * lanes * (p.part_depth + 16) * _A_MULTIPLY_ADD
    others = parts * batches * panels
    chunk_rows = _chunk_rows(rows, others, e.threads_for(cost))
    chunks = math.ceil(rows / chunk_rows)
    widths = panel_vectors, vectors - (panels - 1) * panel_vectors
    # Every width of float32 is readied at once, so that resizing a layer never has to wait.
    ready = range(1, MOST_VECTORS + 1) if out.dtype == "float32" else widths
    strips = {n: e.entry(Kernel(products.strip_product, (out.dtype, n))) for n in ready}
    fields = products.Product(
        multiply=strips[widths[0]],
        multiply_last=strips[widths[1]],
        batches=batches,
        rows=rows,
        columns=columns,
        depth=axes.left_depth.size,
        part_depth=p.part_depth,
        part_pitch=out.strides[0] * itemsize,
        chunks=chunks,
        chunk_rows=chunk_rows,
        panels=panels,
        panel_columns=panel_columns,
        out=e.address(out),
        left=e.address(p.left),
        right=e.address(p.right),
        **{name: e.offsets(group, itemsize) for name, group in axes._asdict().items()},
        right_column_pitch=p.right.strides[-1] * itemsize,
        is_depth_adjacent=axes.right_depth.step == 1,
        is_packed=p.right.strides[-1] == 1 and axes.right_depth.step == columns == panel_columns,
        bias=e.address(p.bias),
        addend=e.address(p.addend),
        rectifies=p.rectifies,
        gate=e.address(p.gate),
    )
    return Row(Kernel(products.product, (out.dtype,)), fields, others * chunks, cost)


def _chunk_rows(rows: int, other_units: int, threads: int) -> int:
    """Each chunk packs the right operand anew, so there are only enough to share out evenly."""
    chunks = math.ceil(rows / _MOST_CHUNK_ROWS)
    while (units := chunks * other_units) % threads and units < 6 * threads:
        chunks += 1
    return math.ceil(rows / (chunks * _TILE_ROWS)) * _TILE_ROWS


def _rows(e: Encoder, kernel: Kernel, out: View, logits: View, **more: int) -> Row:
    rows, width = logits.shape
    fields = softmax.Rows(e.address(out), e.address(logits), width, **more)
    return Row(kernel, fields, rows, logits.size * _A_COSTLY_PASS + 30 * rows)


@encode.register
def _(i: planned.SoftmaxRows, e: Encoder) -> Row:
    builder = softmax.log_softmax if i.log else softmax.softmax
    return _rows(e, Kernel(builder, (i.out.dtype, False)), i.out, i.logits)


@encode.register
def _(i: planned.CrossEntropyRows, e: Encoder) -> Row:
    kernel, labels = Kernel(softmax.log_softmax, (i.out.dtype, True)), e.address(i.labels)
    return _rows(e, kernel, i.out, i.logits, labels=labels, faults=e.faults, fault=i.fault)


@encode.register
def _(i: planned.CrossEntropyGradientRows, e: Encoder) -> Row:
    kernel, labels = Kernel(softmax.softmax, (i.out.dtype, True)), e.address(i.labels)
    return _rows(e, kernel, i.out, i.logits, labels=labels, upstream=e.address(i.upstream))


def _indexed(
    e: Encoder, instruction: planned.Instruction, outer: int, length: int, fault: int = 0
) -> indexing.Indexed:
    out, source, indices = instruction.views()
    return indexing.Indexed(
        out=e.address(out),
        source=e.address(source),
        indices=e.address(indices),
        outer=outer,
        picks=indices.size,
        length=length,
        slice_bytes=out.shape[-1] * out.buffer.itemsize,
        faults=e.faults,
        fault=fault,
    )


@encode.register
def _(instruction: planned.Take, e: Encoder) -> Row:
    outer, length, _ = instruction.source.shape
    fields = _indexed(e, instruction, outer, length, instruction.fault)
    cost = instruction.out.size * _A_COSTLY_PASS
    return Row(Kernel(indexing.take), fields, outer * fields.picks, cost)


@encode.register
def _(instruction: planned.AddAt, e: Encoder) -> Row:
    outer, length, _ = instruction.out.shape
    kernel = Kernel(indexing.add_at, (instruction.out.dtype,))
    return Row(
        kernel, _indexed(e, instruction, outer, length), outer, instruction.source.size * _A_PASS
    )


@encode.register
def _(instruction: planned.PutRow, e: Encoder) -> Row:
    length = instruction.out.shape[0]
    return Row(Kernel(indexing.put_row), _indexed(e, instruction, 1, length, instruction.fault))


@encode.register
def _(instruction: planned.Forbid, e: Encoder) -> Row:
    flags = instruction.flags
    fields = indexing.Flags(e.address(flags), e.faults, instruction.fault)
    return Row(Kernel(indexing.forbid), fields, flags.size)


def _sliding(
    e: Encoder, window: Window, image: View, pooled: View, winners: View | None, is_pooling: bool
) -> Row:
    kernel = Kernel(windows.sliding, (image.dtype, is_pooling, winners is not None))
    addresses = map(e.address, (image, pooled, winners))
    settings = (*window.kernel, *window.stride, *window.padding, *window.dilation)
    fields = windows.Sliding._make((*addresses, *image.shape[1:], *pooled.shape[1:3], *settings))
    return Row(kernel, fields, image.shape[0], pooled.size * math.prod(window.kernel) * _A_PASS)


@encode.register
def _(i: planned.Pool, e: Encoder) -> Row:
    return _sliding(e, i.window, i.image, i.out, i.winners, is_pooling=True)


@encode.register
def _(i: planned.Spread, e: Encoder) -> Row:
    return _sliding(e, i.window, i.image, i.pooled, i.winners, is_pooling=False)


@encode.register
def _(instruction: planned.Update, e: Encoder) -> Row:
    weight, moments = instruction.weight, instruction.moments
    return Row(
        Kernel(updates.update, (instruction.rule, len(moments), weight.dtype)),
        updates.Step(
            e.address(weight),
            e.address(instruction.gradient),
            e.address(instruction.coefficients),
            e.faults,
            instruction.fault,
            *map(e.address, moments),
        ),
        weight.size,
        weight.size * _A_COSTLY_PASS,
    )
