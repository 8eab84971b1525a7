"""Blocked (flash) attention and its gradient, which hold only one block of scores at a time.

Queries lie across the lanes. A panel is a register tile's width of them, transposed so that it has
a line for each feature, and a block of scores has a line for each key. So the softmax needs no
horizontal step, a head of any size fills the vectors, and keys and values are read where they lie.

A group of panels is packed at a time, and all of them use a block of keys while it is in the cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.exponentials import exp_above
from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    Address,
    KernelBody,
    alloca,
    call,
    inline,
    pointer,
    read_record,
    record_bytes,
    write_record,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import (
    LANES,
    lane_numbers,
    load,
    load_all,
    multiply_add,
    reduce_sum,
    splat,
    store,
    store_all,
    where,
)
from gradloom.core.engine.cpu.kernels.common import fill_zeros
from gradloom.core.engine.cpu.tiles.attention import TILE_COLUMNS, Product
from gradloom.core.engine.cpu.tiles.packing import transpose_square

_single = np.float32

PANEL = TILE_COLUMNS
_LINE = 4 * PANEL
"""The pitch of a panel, and of a block of scores."""
_BLOCK_KEYS = 64
_BLOCK_BYTES = _BLOCK_KEYS * _LINE
GROUP_BYTES = 1 << 15
"""The room for a group's panels. One panel of the largest head fits."""
MAX_GROUP = 256
_GROUP_LINE = 4 * MAX_GROUP
_SQUARE_BYTES = LANES * VECTOR_BYTES
_PRODUCT_BYTES = record_bytes(Product)

_ZERO, _ONE, _INFINITY = map(_single, (0, 1, math.inf))
_LOWEST = np.finfo(np.float32).min
"""Where a running maximum starts. From -inf, a block of masked scores would give NaN."""
_NEGLIGIBLE = _single(-50)
"""A score so far below the largest gets no weight, which keeps slow denormals out of the sums."""


class Heads(NamedTuple):
    """Where a tensor of (batch, heads, time, head size) lies."""

    start: Address
    batch_pitch: int
    head_pitch: int
    row_pitch: int


class AttentionArgs(NamedTuple):
    multiply: Address
    heads: int
    query_count: int
    key_count: int
    size: int
    packed_pitch: int
    """The bytes of a head's features, in whole vectors."""
    causal: int
    group: int
    """The queries in a group: whole panels."""
    statistics: Address
    queries: Address
    """This and the other tensors are the addresses of Heads."""
    keys: Address
    values: Address
    result: Address
    parts: int = 1
    """The units in a head: its groups, or for the gradient the splits of its keys."""
    upstream: Address = NULL
    query_gradient: Address = NULL
    key_gradient: Address = NULL
    value_gradient: Address = NULL
    split_pitch: int = 0


def attention() -> KernelBody:
    """A unit is a group of one head's queries."""

    def kernel(arguments: Address, start: int, stop: int) -> None:
        a = read_record(arguments, AttentionArgs)
        for unit in range(start, stop):
            # Later queries have more keys to see, and long units should not come last.
            _attend(a, unit // a.parts, (a.parts - 1 - unit % a.parts) * a.group)

    return kernel


def attention_gradient() -> KernelBody:
    """A unit is one split of one head's keys, whose blocks are dealt out to the splits in turn."""

    def kernel(arguments: Address, start: int, stop: int) -> None:
        a = read_record(arguments, AttentionArgs)
        for unit in range(start, stop):
            _differentiate(a, unit // a.parts, unit % a.parts)

    return kernel


@inline
def _attend(a: AttentionArgs, head: int, first: int) -> None:
    """The softmax is online: sums are rescaled as the largest score grows."""
    panels, gathered, scores = alloca(GROUP_BYTES), alloca(GROUP_BYTES), alloca(_BLOCK_BYTES)
    largest, totals = alloca(_GROUP_LINE), alloca(_GROUP_LINE)
    count = min(a.group, a.query_count - first)
    queries, query_pitch = _rows(a.queries, a.heads, head, first)
    _pack(panels, a.packed_pitch, queries, query_pitch, count, a.size)
    for n in range(0, count, LANES):
        _scale(_column(panels, a.packed_pitch, n), a.size, splat(_score_scale(a.size)))
        store_all(largest + 4 * n, splat(_LOWEST))
        store_all(totals + 4 * n, splat(_ZERO))
    for key in range(0, _keys_seen(a, first + count), _BLOCK_KEYS):
        keys, key_pitch = _rows(a.keys, a.heads, head, key)
        values, value_pitch = _rows(a.values, a.heads, head, key)
        for p in range(0, count, PANEL):
            width, offset = min(PANEL, count - p), p * a.packed_pitch
            seen = min(_keys_seen(a, first + p + width) - key, _BLOCK_KEYS)
            if seen <= 0:
                continue
            _dot_rows(a, scores, keys, key_pitch, seen, panels + offset, width)
            for n in range(0, width, LANES):
                column, at = scores + 4 * n, 4 * (p + n)
                _mask(a, column, seen, first + p + n - key, -_INFINITY)
                shrink = _exponentiate(column, seen, largest + at, totals + at)
                if key:
                    _scale(gathered + offset + 4 * n, a.size, shrink)
            _mix_rows(a, gathered + offset, values, value_pitch, seen, scores, width, key)
    statistics = a.statistics + 4 * (2 * head * a.query_count + first)
    out, out_pitch = _rows(a.result, a.heads, head, first)
    for n in range(0, count, LANES):
        total, column = load_all(totals + 4 * n, _single), _column(gathered, a.packed_pitch, n)
        store(statistics + 4 * n, count - n, load_all(largest + 4 * n, _single))
        store(statistics + 4 * (a.query_count + n), count - n, total)
        _scale(column, a.size, _ONE / total)
        _unpack(out + n * out_pitch, out_pitch, column, count - n, a.size)


class _Group(NamedTuple):
    """What the gradient packs for a group of queries.

    The upstream gradient is divided by the softmax's denominator, so that the weights need not be.
    """

    query_rows: Address
    upstream_rows: Address
    query_panels: Address
    upstream_panels: Address
    gradient_panels: Address
    deltas: Address
    """Each query's upstream gradient times its result: the term that a softmax's takes away."""


@inline
def _differentiate(a: AttentionArgs, head: int, split: int) -> None:
    g = _Group(
        alloca(GROUP_BYTES),
        alloca(GROUP_BYTES),
        alloca(GROUP_BYTES),
        alloca(GROUP_BYTES),
        alloca(GROUP_BYTES),
        alloca(_GROUP_LINE),
    )
    first_key, stride = split * _BLOCK_KEYS, a.parts * _BLOCK_KEYS
    for key in range(first_key, a.key_count, stride):
        for tensor in a.key_gradient, a.value_gradient:
            rows, pitch = _rows(tensor, a.heads, head, key)
            _clear(rows, pitch, min(_BLOCK_KEYS, a.key_count - key), a.size)
    for first in range(0, a.query_count, a.group):
        count = min(a.group, a.query_count - first)
        _pack_group(a, g, head, first, count)
        for key in range(first_key, _keys_seen(a, first + count), stride):
            _add_block(a, g, head, first, count, key)
        out, pitch = _rows(a.query_gradient, a.heads, head, first)
        for n in range(0, count, LANES):
            column = _column(g.gradient_panels, a.packed_pitch, n)
            _scale(column, a.size, splat(_score_scale(a.size)))
            _unpack(out + split * a.split_pitch + n * pitch, pitch, column, count - n, a.size)


@inline
def _pack_group(a: AttentionArgs, g: _Group, head: int, first: int, count: int) -> None:
    queries, query_pitch = _rows(a.queries, a.heads, head, first)
    upstream, upstream_pitch = _rows(a.upstream, a.heads, head, first)
    results, result_pitch = _rows(a.result, a.heads, head, first)
    totals = pointer(a.statistics + 4 * ((2 * head + 1) * a.query_count + first), _single)
    zeros, scale, pitch = splat(_ZERO), _score_scale(a.size), a.packed_pitch
    for n in range(count):
        delta, share = zeros, _ONE / totals[n]
        for i in range(0, a.size, LANES):
            query = load(queries + n * query_pitch + 4 * i, a.size - i, zeros) * scale
            gradient = load(upstream + n * upstream_pitch + 4 * i, a.size - i, zeros) * share
            result = load(results + n * result_pitch + 4 * i, a.size - i, zeros)
            store_all(g.query_rows + n * pitch + 4 * i, query)
            store_all(g.upstream_rows + n * pitch + 4 * i, gradient)
            delta = multiply_add(gradient, result, delta)
        pointer(g.deltas, _single)[n] = reduce_sum(delta)
    for panels, rows in (g.query_panels, g.query_rows), (g.upstream_panels, g.upstream_rows):
        _pack(panels, pitch, rows, pitch, count, a.size)
    _clear(g.gradient_panels, _LINE, (count + PANEL - 1) // PANEL * pitch // 4, PANEL)


@inline
def _add_block(a: AttentionArgs, g: _Group, head: int, first: int, count: int, key: int) -> None:
    """Adds to all three gradients what passes between a group of queries and a block of keys."""
    weights, slopes = alloca(_BLOCK_BYTES), alloca(_BLOCK_BYTES)
    keys, key_pitch = _rows(a.keys, a.heads, head, key)
    values, value_pitch = _rows(a.values, a.heads, head, key)
    of_keys, of_keys_pitch = _rows(a.key_gradient, a.heads, head, key)
    of_values, of_values_pitch = _rows(a.value_gradient, a.heads, head, key)
    maxima = a.statistics + 4 * (2 * head * a.query_count + first)
    for p in range(0, count, PANEL):
        width, offset = min(PANEL, count - p), p * a.packed_pitch
        seen = min(_keys_seen(a, first + p + width) - key, _BLOCK_KEYS)
        if seen <= 0:
            continue
        _dot_rows(a, weights, keys, key_pitch, seen, g.query_panels + offset, width)
        _dot_rows(a, slopes, values, value_pitch, seen, g.upstream_panels + offset, width)
        for n in range(0, width, LANES):
            largest = load(maxima + 4 * (p + n), width - n, splat(_INFINITY))
            delta = load(g.deltas + 4 * (p + n), width - n, splat(_ZERO))
            _mask(a, weights + 4 * n, seen, first + p + n - key, -_INFINITY)
            for at in range(4 * n, seen * _LINE, _LINE):
                weight = exp_above(load_all(weights + at, _single) - largest, _NEGLIGIBLE)
                store_all(weights + at, weight)
                store_all(slopes + at, weight * (load_all(slopes + at, _single) - delta))
            _mask(a, slopes + 4 * n, seen, first + p + n - key, _ZERO)  # 0 times NaN is not 0
        _spread_rows(a, of_values, of_values_pitch, seen, weights, g.upstream_rows + offset, width)
        _spread_rows(a, of_keys, of_keys_pitch, seen, slopes, g.query_rows + offset, width)
        _mix_rows(a, g.gradient_panels + offset, keys, key_pitch, seen, slopes, width, 1)


@inline
def _rows(tensor: Address, heads: int, head: int, row: int) -> tuple[Address, int]:
    """Where a row of a head begins, and the rows' pitch. `head` counts on through the batch."""
    t = read_record(tensor, Heads)
    start = t.start + head // heads * t.batch_pitch + head % heads * t.head_pitch
    return start + row * t.row_pitch, t.row_pitch


@inline
def _keys_seen(a: AttentionArgs, queries: int) -> int:
    """How many keys the first so many queries see."""
    return min(a.key_count, queries) if a.causal else a.key_count


@inline
def _score_scale(size: int) -> Any:
    return _single(1 / math.sqrt(size))


@inline
def _mask(a: AttentionArgs, column: Address, keys: int, query: int, fill: Any) -> None:
    """Fills in the places of keys that are hidden from a vector of queries.

    `query` is the first one's position, counted from the block's first key.
    """
    if a.causal:
        for key in range(max(query + 1, 0), keys):
            is_hidden = lane_numbers(np.int32) < key - query
            line = column + key * _LINE
            store_all(line, where(is_hidden, fill, load_all(line, _single)))


@inline
def _exponentiate(column: Address, keys: int, maxima: Address, totals: Address) -> Any:
    """Turns scores into weights, updating the running maxima and totals.

    Gives the factor by which the sums over earlier blocks shrink.
    """
    before, last = load_all(maxima, _single), column + (keys - 1) * _LINE
    even = odd = before  # two chains hide each other's latency
    for at in range(0, keys * _LINE, 2 * _LINE):
        first = load_all(column + at, _single)
        second = load_all(min(column + at + _LINE, last), _single)
        even, odd = where(first > even, first, even), where(second > odd, second, odd)
    largest = where(even > odd, even, odd)
    shrink = exp_above(before - largest, _NEGLIGIBLE)
    total = splat(_ZERO)
    for at in range(0, keys * _LINE, _LINE):
        weight = exp_above(load_all(column + at, _single) - largest, _NEGLIGIBLE)
        store_all(column + at, weight)
        total += weight
    store_all(maxima, largest)
    store_all(totals, multiply_add(load_all(totals, _single), shrink, total))
    return shrink


@inline
def _multiply(kernel: Address, product: Product) -> None:
    record = alloca(_PRODUCT_BYTES)
    write_record(record, product)
    call(kernel, (record, 0, 0))


@inline
def _dot_rows(
    a: AttentionArgs,
    block: Address,
    rows: Address,
    pitch: int,
    keys: int,
    panel: Address,
    width: int,
) -> None:
    """block (keys, queries) = rows (keys, features) x panel (features, queries)."""
    width = (width + LANES - 1) // LANES * LANES
    product = Product(keys, width, a.size, block, _LINE, rows, pitch, 4, panel, _LINE, 0)
    _multiply(a.multiply, product)


@inline
def _mix_rows(
    a: AttentionArgs,
    panel: Address,
    rows: Address,
    pitch: int,
    keys: int,
    block: Address,
    width: int,
    accumulates: int,
) -> None:
    """panel (features, queries) = rows (keys, features), transposed, x block (keys, queries)."""
    width = (width + LANES - 1) // LANES * LANES
    product = Product(a.size, width, keys, panel, _LINE, rows, 4, pitch, block, _LINE, accumulates)
    _multiply(a.multiply, product)


@inline
def _spread_rows(
    a: AttentionArgs, out: Address, pitch: int, keys: int, block: Address, rows: Address, width: int
) -> None:
    """out (keys, features) += block (keys, queries) x packed rows (queries, features)."""
    product = Product(keys, a.size, width, out, pitch, block, _LINE, 4, rows, a.packed_pitch, 1)
    _multiply(a.multiply, product)


@inline
def _column(panels: Address, packed_pitch: int, query: int) -> Address:
    """Where the vectors that begin with this query of a group lie among its panels."""
    return panels + query // PANEL * PANEL * packed_pitch + 4 * (query % PANEL)


@inline
def _pack(
    panels: Address, packed_pitch: int, rows: Address, pitch: int, count: int, size: int
) -> None:
    for n in range(0, count, LANES):
        column = _column(panels, packed_pitch, n)
        for i in range(0, size, LANES):
            source = rows + n * pitch + 4 * i
            transpose_square(column + i * _LINE, _LINE, source, pitch, count - n, size - i, _single)


@inline
def _unpack(rows: Address, pitch: int, column: Address, count: int, size: int) -> None:
    """Writes a panel's column of vectors out as rows, up to `count` of them."""
    square = alloca(_SQUARE_BYTES)
    for i in range(0, size, LANES):
        transpose_square(square, VECTOR_BYTES, column + i * _LINE, _LINE, size - i, LANES, _single)
        for n in range(min(count, LANES)):
            store(rows + n * pitch + 4 * i, size - i, load_all(square + n * VECTOR_BYTES, _single))


@inline
def _scale(column: Address, lines: int, factors: Any) -> None:
    for at in range(0, lines * _LINE, _LINE):
        store_all(column + at, load_all(column + at, _single) * factors)


@inline
def _clear(rows: Address, pitch: int, count: int, size: int) -> None:
    for n in range(count):
        fill_zeros(rows + n * pitch, size, _single)
