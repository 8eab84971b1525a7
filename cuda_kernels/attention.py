"""Blocked (flash) attention and its gradient, which hold only one tile of scores at a time.

A block owns a tile of one head's rows, and a slab of their features. It goes through the tiles of
the rows that those are scored against. Its threads form a square, and each keeps a few scores and
sums in registers. A tensor is (elements, and the strides of its batch, heads and time).
"""

import math
from functools import cache
from typing import Any

import numpy as np

from gradloom.cuda_kernels.runtime import (
    SIMULATED,
    THREADS,
    DeviceArray,
    Formula,
    Kernel,
    cuda,
    device_function,
    kernel,
)

SIDE = math.isqrt(THREADS)
_EACH = 2 if SIMULATED else 4
"""A thread has so many rows by so many columns of a tile, SIDE apart."""
TILE = SIDE * _EACH
GRADIENTS = 3
"""A block of the gradient works on the keys', the values', or a split of the queries'."""
_OF_KEYS, _OF_VALUES, _OF_QUERIES = range(GRADIENTS)

# The spare columns keep rows clear of bank conflicts.
_STRIP_SHAPE, _TILE_SHAPE, _OWN_SHAPE = (TILE, SIDE + 1), (TILE, TILE + 1), (_EACH, _EACH)
_TERMS_SHAPE = 3, TILE
_LARGEST, _SHARE, _DELTA = range(3)

_single = np.float32
_ZERO, _ONE, _HIDDEN = _single(0), _single(1), _single(-math.inf)
_LOWEST = np.finfo(np.float32).min
"""Where a running maximum starts. From -inf, a tile of masked scores would give NaN."""


def slab_columns(size: int) -> int:
    """How many of a row's features each thread sums: a power of two."""
    return min(1 << (math.ceil(size / SIDE) - 1).bit_length(), _EACH)


@device_function
def _rows(tensor: Any, heads: int, head: int, first: int, length: int) -> Any:
    """A head's rows from `first` on, as (elements, offset, stride, count)."""
    data, batch_stride, head_stride, stride = tensor
    offset = head // heads * batch_stride + head % heads * head_stride + first * stride
    return data, offset, stride, length - first


@device_function
def _stage(
    target: DeviceArray, column: int, rows: Any, feature: int, size: int, factor: Any
) -> None:
    """Copies SIDE features of a tile's rows to shared memory, with zeros past their ends."""
    data, offset, stride, count = rows
    y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
    for i in range(_EACH):
        row = y + i * SIDE
        is_inside = row < count and feature + x < size
        value = data[offset + row * stride + feature + x] * factor if is_inside else _ZERO
        target[row, column + x] = value


@device_function
def _dot_rows(
    dots: DeviceArray, strips: Any, own: Any, other: Any, size: int, factors: tuple[Any, Any]
) -> None:
    """The products of each of a tile's own rows with each of the other's."""
    left, right = strips
    y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
    for i in range(_EACH):
        for j in range(_EACH):
            dots[i, j] = _ZERO
    for feature in range(0, size, SIDE):
        _stage(left, 0, own, feature, size, factors[0])
        _stage(right, 0, other, feature, size, factors[1])
        cuda.syncthreads()
        for k in range(SIDE):
            for i in range(_EACH):
                for j in range(_EACH):
                    dots[i, j] = cuda.fma(left[y + i * SIDE, k], right[x + j * SIDE, k], dots[i, j])
        cuda.syncthreads()


@cache
def _mixer(columns: int) -> Formula:
    slab_shape = TILE, columns * SIDE

    def mix_rows(sums: DeviceArray, weights: DeviceArray, rows: Any, first: int, size: int) -> None:
        """sums += the tile of weights x the rows' features from `first` on."""
        tile = cuda.shared.array(_TILE_SHAPE, np.float32)
        slab = cuda.shared.array(slab_shape, np.float32)
        y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
        for i in range(_EACH):
            for j in range(_EACH):
                tile[y + i * SIDE, x + j * SIDE] = weights[i, j]
        for j in range(columns):
            _stage(slab, j * SIDE, rows, first + j * SIDE, size, _ONE)
        cuda.syncthreads()
        for k in range(TILE):
            for i in range(_EACH):
                for j in range(columns):
                    sums[i, j] = cuda.fma(tile[y + i * SIDE, k], slab[k, x + j * SIDE], sums[i, j])
        cuda.syncthreads()

    return device_function(mix_rows)


@device_function
def _is_seen(query: int, key: int, queries: int, keys: int, causal: int) -> bool:
    return query < queries and key < keys and (causal == 0 or key <= query)


@cache
def attention_kernel(columns: int) -> Kernel:
    """The softmax is online: sums are rescaled as the largest score grows."""
    mix_rows, sums_shape, slab = _mixer(columns), (_EACH, columns), columns * SIDE

    def attention(
        out: Any, statistics: DeviceArray, operands: Any, keys: int, size: int, causal: int
    ) -> None:
        left = cuda.shared.array(_STRIP_SHAPE, np.float32)
        right = cuda.shared.array(_STRIP_SHAPE, np.float32)
        scores = cuda.local.array(_OWN_SHAPE, np.float32)
        sums = cuda.local.array(sums_shape, np.float32)
        largest = cuda.local.array(_EACH, np.float32)
        totals = cuda.local.array(_EACH, np.float32)
        batch, heads, _, queries = statistics.shape
        tiles, slabs = (queries + TILE - 1) // TILE, (size + slab - 1) // slab
        y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
        scale = _ONE / math.sqrt(_single(size))
        for unit in range(cuda.blockIdx.x, batch * heads * tiles * slabs, cuda.gridDim.x):
            head, feature = unit // (tiles * slabs), unit % slabs * slab
            first = (tiles - 1 - unit // slabs % tiles) * TILE  # those with most keys start first
            asking = _rows(operands[0], heads, head, first, queries)
            for i in range(_EACH):
                largest[i], totals[i] = _LOWEST, _ZERO
                for j in range(columns):
                    sums[i, j] = _ZERO
            for key in range(0, min(keys, first + TILE) if causal else keys, TILE):
                asked = _rows(operands[1], heads, head, key, keys)
                _dot_rows(scores, (left, right), asking, asked, size, (scale, _ONE))
                for i in range(_EACH):
                    best = largest[i]
                    for j in range(_EACH):
                        query, other = first + y + i * SIDE, key + x + j * SIDE
                        if not _is_seen(query, other, queries, keys, causal):
                            scores[i, j] = _HIDDEN
                        best = scores[i, j] if scores[i, j] > best else best
                    left[y + i * SIDE, x] = best
                cuda.syncthreads()
                for i in range(_EACH):
                    best = largest[i]
                    for k in range(SIDE):
                        best = left[y + i * SIDE, k] if left[y + i * SIDE, k] > best else best
                    shrink, largest[i] = math.exp(largest[i] - best), best
                    totals[i] *= shrink
                    for j in range(columns):
                        sums[i, j] *= shrink
                    for j in range(_EACH):
                        scores[i, j] = math.exp(scores[i, j] - best)
                        totals[i] += scores[i, j]
                mix_rows(sums, scores, _rows(operands[2], heads, head, key, keys), feature, size)
            for i in range(_EACH):
                left[y + i * SIDE, x] = totals[i]
            cuda.syncthreads()
            data, offset, stride, count = _rows(out, heads, head, first, queries)
            for i in range(_EACH):
                row, total = y + i * SIDE, _ZERO
                for k in range(SIDE):
                    total += left[row, k]
                if row < count and x == 0 and feature == 0:
                    statistics[head // heads, head % heads, 0, first + row] = largest[i]
                    statistics[head // heads, head % heads, 1, first + row] = total
                for j in range(columns):
                    if row < count and feature + x + j * SIDE < size:
                        data[offset + row * stride + feature + x + j * SIDE] = sums[i, j] / total
            cuda.syncthreads()

    return kernel(attention, str(slab))


@device_function
def _stage_terms(
    terms: DeviceArray, strips: Any, saved: DeviceArray, upstream: Any, result: Any, size: int
) -> None:
    """For each query of a tile: its largest score, the reciprocal of its softmax's denominator, and
    its upstream gradient times its result, which is the term that a softmax's gradient takes away.
    """
    left, right = strips
    row, delta = cuda.threadIdx.x, _ZERO
    for feature in range(0, size, SIDE):
        _stage(left, 0, upstream, feature, size, _ONE)
        _stage(right, 0, result, feature, size, _ONE)
        cuda.syncthreads()
        if row < TILE:
            for k in range(SIDE):
                delta = cuda.fma(left[row, k], right[row, k], delta)
        cuda.syncthreads()
    if row < TILE and row < upstream[3]:
        query = saved.shape[1] - upstream[3] + row
        terms[_LARGEST, row], terms[_SHARE, row] = saved[0, query], _ONE / saved[1, query]
        terms[_DELTA, row] = delta


@cache
def attention_gradient_kernel(columns: int) -> Kernel:
    """Each gradient has blocks of its own, which work the scores out anew, so none shares a sum."""
    mix_rows, sums_shape, slab = _mixer(columns), (_EACH, columns), columns * SIDE

    def attention_gradient(
        outs: Any,
        statistics: DeviceArray,
        operands: Any,
        keys: int,
        size: int,
        causal: int,
        splits: int,
        split_stride: int,
    ) -> None:
        left = cuda.shared.array(_STRIP_SHAPE, np.float32)
        right = cuda.shared.array(_STRIP_SHAPE, np.float32)
        terms = cuda.shared.array(_TERMS_SHAPE, np.float32)
        weights = cuda.local.array(_OWN_SHAPE, np.float32)
        slopes = cuda.local.array(_OWN_SHAPE, np.float32)
        sums = cuda.local.array(sums_shape, np.float32)
        batch, heads, _, queries = statistics.shape
        tiles, slabs = (max(queries, keys) + TILE - 1) // TILE, (size + slab - 1) // slab
        roles, strips = _OF_QUERIES + splits, (left, right)
        y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
        scale = _ONE / math.sqrt(_single(size))
        for unit in range(cuda.blockIdx.x, batch * heads * roles * tiles * slabs, cuda.gridDim.x):
            feature, first = unit % slabs * slab, unit // slabs % tiles * TILE
            role, head = unit // (slabs * tiles) % roles, unit // (slabs * tiles * roles)
            owns_queries, split = role >= _OF_QUERIES, max(role - _OF_QUERIES, 0)
            length = queries if owns_queries else keys
            if owns_queries:
                start, end = split * TILE, min(keys, first + TILE) if causal else keys
            else:
                start, end = first if causal else 0, queries
            for i in range(_EACH):
                for j in range(columns):
                    sums[i, j] = _ZERO
            step = splits * TILE if owns_queries else TILE
            for other in range(start, end if first < length else 0, step):
                query, key = (first, other) if owns_queries else (other, first)
                asking = _rows(operands[0], heads, head, query, queries)
                asked = _rows(operands[1], heads, head, key, keys)
                values = _rows(operands[2], heads, head, key, keys)
                upstream = _rows(operands[3], heads, head, query, queries)
                if other == start or not owns_queries:
                    saved = statistics[head // heads, head % heads]
                    result = _rows(operands[4], heads, head, query, queries)
                    _stage_terms(terms, strips, saved, upstream, result, size)
                own, mixed = (asking, asked) if owns_queries else (asked, asking)
                factors = (scale, _ONE) if owns_queries else (_ONE, scale)
                _dot_rows(weights, strips, own, mixed, size, factors)
                pair = (upstream, values) if owns_queries else (values, upstream)
                depth = 0 if role == _OF_VALUES else size  # the values' needs no slopes
                _dot_rows(slopes, strips, pair[0], pair[1], depth, (_ONE, _ONE))
                for i in range(_EACH):
                    for j in range(_EACH):
                        row, column = y + i * SIDE, x + j * SIDE
                        q, k = (row, column) if owns_queries else (column, row)
                        weight = _ZERO
                        if _is_seen(query + q, key + k, queries, keys, causal):
                            weight = math.exp(weights[i, j] - terms[_LARGEST, q]) * terms[_SHARE, q]
                            if role != _OF_VALUES:
                                weight *= (slopes[i, j] - terms[_DELTA, q]) * scale
                        weights[i, j] = weight
                mix_rows(sums, weights, upstream if role == _OF_VALUES else mixed, feature, size)
            out = outs[0] if owns_queries else outs[1] if role == _OF_KEYS else outs[2]
            data, offset, stride, count = _rows(out, heads, head, first, length)
            for i in range(_EACH):
                for j in range(columns):
                    row, column = y + i * SIDE, feature + x + j * SIDE
                    if row < count and column < size:
                        data[split * split_stride + offset + row * stride + column] = sums[i, j]

    return kernel(attention_gradient, str(slab))
