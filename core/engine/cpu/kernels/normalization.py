"""BatchNorm in training, over float32 matrices of (rows, channels).

The four passes go over strips: a few rows of one vector of channels, for which the channels'
statistics and sums stay in registers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    Address,
    KernelBody,
    inline,
    pointer,
    prefetch,
    read_record,
)
from gradloom.core.engine.cpu.jit.vectors import (
    FLOAT_BYTES,
    LANES,
    load,
    multiply_add,
    splat,
    sqrt,
    store,
    where,
)
from gradloom.core.engine.cpu.tiles.epilogue import EpilogueArgs, apply_epilogue
from gradloom.core.engine.plan.instructions.normalization import PIVOT_ROWS

_ZERO = np.float32(0)
_MEAN, _SCALE, _SHIFT, _INVERSE_DEVIATION = range(4)


class PassArgs(NamedTuple):
    """A unit is one split. Each pass leaves the addresses that it does not need NULL."""

    out: Address
    x: Address
    upstream: Address
    statistics: Address
    sums: Address
    epilogue: Address
    """Going backward, the activation."""
    rows: int
    channels: int
    splits: int
    strip_rows: int
    ahead: int
    """How many bytes further on to prefetch. The processor does not foresee a strip's order."""


class StatisticsArgs(NamedTuple):
    statistics: Address
    updated: Address
    moments: Address
    weight: Address
    bias: Address
    running_mean: Address
    running_var: Address
    settings: Address
    rows: int
    channels: int
    splits: int


class _Strip(NamedTuple):
    split: int
    first_row: int
    end_row: int
    column: int
    """In bytes."""
    channels: int
    """Those that remain, of which a vector takes the first."""
    pitch: int


@inline
def _load(matrix: Address, row: int, s: _Strip) -> Any:
    return load(matrix + row * s.pitch + s.column, s.channels, splat(_ZERO))


@inline
def _store(matrix: Address, row: int, s: _Strip, vector: Any) -> None:
    store(matrix + row * s.pitch + s.column, s.channels, vector)


@inline
def _prefetch_ahead(args: PassArgs, matrix: Address, row: int, s: _Strip) -> None:
    prefetch(matrix + row * s.pitch + s.column + args.ahead)


@inline
def _first_row(args: Any, split: int) -> int:
    return int(split * args.rows // args.splits)


def _for_each_strip(visit: Callable[[PassArgs, EpilogueArgs, _Strip, bool], None]) -> KernelBody:
    """The loops that all passes share. `visit` is told whether a strip begins its split."""
    visit = inline(visit)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, PassArgs)
        epilogue, pitch = read_record(args.epilogue, EpilogueArgs), FLOAT_BYTES * args.channels
        for split in range(start, stop):
            row = first = _first_row(args, split)
            end = _first_row(args, split + 1)
            while row < end:
                end_row = min(row + args.strip_rows, end)
                for c in range(0, args.channels, LANES):
                    strip = _Strip(split, row, end_row, FLOAT_BYTES * c, args.channels - c, pitch)
                    visit(args, epilogue, strip, row == first)
                row = end_row

    return kernel


def moments() -> KernelBody:
    def add_up(args: PassArgs, _: EpilogueArgs, s: _Strip, is_first: bool) -> None:
        out, total = args.out + 3 * s.split * s.pitch, splat(_ZERO)
        if is_first:
            _store(out, 0, s, _pivot(args, s))
        pivot, squares = _load(out, 0, s), total
        for row in range(s.first_row, s.end_row):
            _prefetch_ahead(args, args.x, row, s)
            difference = _load(args.x, row, s) - pivot
            total += difference
            squares = multiply_add(difference, difference, squares)
        _store(out, 1, s, total if is_first else total + _load(out, 1, s))
        _store(out, 2, s, squares if is_first else squares + _load(out, 2, s))

    return _for_each_strip(add_up)


@inline
def _pivot(args: PassArgs, s: _Strip) -> Any:
    count = min(PIVOT_ROWS, _first_row(args, s.split + 1) - s.first_row)
    first, total = _load(args.x, s.first_row, s), splat(_ZERO)
    for row in range(s.first_row + 1, s.first_row + count):
        total += _load(args.x, row, s) - first
    return first + total / count


def batch_statistics() -> KernelBody:
    """One unit. Means are kept as distances from the first pivot, which keeps all their bits."""

    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        args = read_record(arguments, StatisticsArgs)
        settings = pointer(args.settings, np.float32)
        momentum, eps = settings[0], settings[1]
        for c in range(0, args.channels, LANES):
            s = _Strip(0, 0, 0, FLOAT_BYTES * c, args.channels - c, FLOAT_BYTES * args.channels)
            mean, squares = _merged_moments(args, s)
            deviation = sqrt(squares / args.rows + eps)
            _store(args.statistics, _MEAN, s, mean)
            _store(args.statistics, _SCALE, s, _load(args.weight, 0, s) / deviation)
            _store(args.statistics, _SHIFT, s, _load(args.bias, 0, s))
            _store(args.statistics, _INVERSE_DEVIATION, s, 1 / deviation)
            old_mean, old_var = _load(args.running_mean, 0, s), _load(args.running_var, 0, s)
            _store(args.updated, 0, s, old_mean + momentum * (mean - old_mean))
            _store(args.updated, 1, s, old_var + momentum * (squares / (args.rows - 1) - old_var))

    return kernel


@inline
def _merged_moments(args: StatisticsArgs, s: _Strip) -> tuple[Any, Any]:
    """The mean, and the sum of the squared distances from it, by Chan's pairwise update."""
    origin, offset, squares = _load(args.moments, 0, s), splat(_ZERO), splat(_ZERO)
    for split in range(args.splits):
        before, after = _first_row(args, split), _first_row(args, split + 1)
        total, count = _load(args.moments, 3 * split + 1, s), after - before
        own_offset = total * (1 / count)
        own_squares = _load(args.moments, 3 * split + 2, s) - total * own_offset
        gap = _load(args.moments, 3 * split, s) - origin + own_offset - offset
        offset += gap * (count / after)
        squares += where(own_squares < 0, 0, own_squares) + gap * gap * (before * count / after)
    return origin + offset, squares


def normalize() -> KernelBody:
    def apply(args: PassArgs, epilogue: EpilogueArgs, s: _Strip, _: bool) -> None:
        mean, scale, shift = _statistics(args, s)
        for row in range(s.first_row, s.end_row):
            _prefetch_ahead(args, args.x, row, s)
            _prefetch_ahead(args, args.out, row, s)
            y = multiply_add(_load(args.x, row, s) - mean, scale, shift)
            y = apply_epilogue(epilogue, y, row * s.pitch + s.column, s.column, s.channels)
            _store(args.out, row, s, y)

    return _for_each_strip(apply)


def normalize_sums() -> KernelBody:
    def add_up(args: PassArgs, activation: EpilogueArgs, s: _Strip, is_first: bool) -> None:
        statistics, total, products = _statistics(args, s), splat(_ZERO), splat(_ZERO)
        for row in range(s.first_row, s.end_row):
            centred, upstream = _centred_and_upstream(args, activation, statistics, row, s)
            total += upstream
            products = multiply_add(upstream, centred, products)
        products *= _load(args.statistics, _INVERSE_DEVIATION, s)
        out = args.out + 2 * s.split * s.pitch
        _store(out, 0, s, products if is_first else products + _load(out, 0, s))
        _store(out, 1, s, total if is_first else total + _load(out, 1, s))

    return _for_each_strip(add_up)


def normalize_gradient() -> KernelBody:
    """Takes from the upstream gradient its mean, and its projection on the standardised x."""

    def project(args: PassArgs, activation: EpilogueArgs, s: _Strip, _: bool) -> None:
        statistics, share = _statistics(args, s), -1 / args.rows
        slope = _load(args.sums, 0, s) * share * _load(args.statistics, _INVERSE_DEVIATION, s)
        intercept = _load(args.sums, 1, s) * share
        for row in range(s.first_row, s.end_row):
            _prefetch_ahead(args, args.out, row, s)
            centred, upstream = _centred_and_upstream(args, activation, statistics, row, s)
            gradient = upstream + multiply_add(centred, slope, intercept)
            _store(args.out, row, s, gradient * statistics[_SCALE])

    return _for_each_strip(project)


@inline
def _statistics(args: PassArgs, s: _Strip) -> tuple[Any, Any, Any]:
    table = args.statistics
    return _load(table, _MEAN, s), _load(table, _SCALE, s), _load(table, _SHIFT, s)


@inline
def _centred_and_upstream(
    args: PassArgs, activation: EpilogueArgs, statistics: tuple[Any, Any, Any], row: int, s: _Strip
) -> tuple[Any, Any]:
    """x less its mean, and the upstream gradient once it has passed the activation."""
    _prefetch_ahead(args, args.x, row, s)
    _prefetch_ahead(args, args.upstream, row, s)
    mean, scale, shift = statistics
    centred, upstream = _load(args.x, row, s) - mean, _load(args.upstream, row, s)
    y = multiply_add(centred, scale, shift)
    if activation.relu:
        upstream = where(y <= 0, 0, upstream)
    elif activation.low:
        low, high = pointer(activation.low, np.float32)[0], pointer(activation.high, np.float32)[0]
        upstream = where((y < low) | (y > high), 0, upstream)
    return centred, upstream
