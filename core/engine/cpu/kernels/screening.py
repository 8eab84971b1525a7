"""Screens a batch for rows unlike those of training, in one pass. It is one unit of work.

Each row's measures are its maximum, minimum, mean, the mean of its corners, and each column's mean.
"""

from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    WORD_BYTES,
    Address,
    KernelBody,
    inline,
    item_bytes,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.kernels.common import item_type

SUMMARIES = "maximum", "minimum", "mean", "corners"
_SUMMARY_COUNT = len(SUMMARIES)
# The rows of the table of limits, which are the fields of `data.ranges.Limits`.
_FAR_LOW, _FAR_HIGH, _TINY_SIZE, _TINY_SHARE = range(4)
_NEAR_LOW, _NEAR_HIGH, _NEAR_SIZE, _NEAR_ROWS, _NEAR_SHARE = range(4, 9)
_SMALL_SIZE, _SMALL_ROWS, _SMALL_SHARE = range(9, 12)
# The rows of the table of tallies.
TALLIES = 5
_FAR, _TINY, _NEAR, _SMALL, _NONZERO = range(TALLIES)


class ScreenArgs(NamedTuple):
    rows: Address
    """The numbers of the rows to look at."""
    row_count: int
    width: int
    lanes: int
    """A row is read in runs of this length, which are its columns if it has any."""
    measure_count: int
    corners: Address
    corner_count: int
    limits: Address
    """float64 with a column for each measure, as `tallies` is."""
    scratch: Address
    """A row's measures, which end in each lane's sum; then each lane's maximum and minimum."""
    tallies: Address


@inline
def _row_of(table: Address, row: int, args: ScreenArgs) -> Any:
    return pointer(table + WORD_BYTES * row * args.measure_count, np.float64)


@inline
def _tally(args: ScreenArgs) -> None:
    """Counts one row. A loop for each tally has few enough pointers to vectorise."""
    count, measures = args.measure_count, pointer(args.scratch, np.float64)
    for tally, limit in (_FAR, _FAR_LOW), (_NEAR, _NEAR_LOW):
        counts = _row_of(args.tallies, tally, args)
        lows, highs = _row_of(args.limits, limit, args), _row_of(args.limits, limit + 1, args)
        for m in range(count):  # NaN and infinity lie outside all limits
            counts[m] += not ((measures[m] > lows[m]) & (measures[m] < highs[m]))
    for tally, limit in (_TINY, _TINY_SIZE), (_NEAR, _NEAR_SIZE), (_SMALL, _SMALL_SIZE):
        counts, sizes = _row_of(args.tallies, tally, args), _row_of(args.limits, limit, args)
        for m in range(count):
            counts[m] += (measures[m] != 0) & (abs(measures[m]) < sizes[m])
    counts = _row_of(args.tallies, _NONZERO, args)
    for m in range(count):
        counts[m] += measures[m] != 0


@inline
def _is_quiet(args: ScreenArgs) -> bool:
    count, is_quiet = args.measure_count, True
    for m in range(count):
        limits = pointer(args.limits + WORD_BYTES * m, np.float64)
        tallies = pointer(args.tallies + WORD_BYTES * m, np.float64)
        rows, near = tallies[_NONZERO * count], tallies[_NEAR * count]
        is_quiet &= tallies[_FAR * count] == 0
        is_quiet &= tallies[_TINY * count] <= limits[_TINY_SHARE * count] * rows
        is_quiet &= near < max(limits[_NEAR_ROWS * count], limits[_NEAR_SHARE * count] * rows)
        is_few = rows < limits[_SMALL_ROWS * count]
        is_quiet &= is_few | (tallies[_SMALL * count] < limits[_SMALL_SHARE * count] * rows)
    return is_quiet


def screen(dtype: str) -> KernelBody:
    """The kernel takes the addresses of the batch and of its verdict in place of a range."""
    item = item_type(dtype)

    def kernel(arguments: Address, batch: int, verdict: int) -> None:
        args = read_record(arguments, ScreenArgs)
        lanes, measures = args.lanes, pointer(args.scratch, np.float64)
        sums = pointer(args.scratch + WORD_BYTES * _SUMMARY_COUNT, np.float64)
        highs = pointer(args.scratch + WORD_BYTES * (_SUMMARY_COUNT + lanes), item)
        lows = pointer(args.scratch + WORD_BYTES * (_SUMMARY_COUNT + 2 * lanes), item)
        rows, corners = pointer(args.rows, np.int64), pointer(args.corners, np.int64)
        for place in range(TALLIES * args.measure_count):
            pointer(args.tallies, np.float64)[place] = 0
        for number in range(args.row_count):
            row = pointer(Address(batch) + rows[number] * args.width * item_bytes(item), item)
            for lane in range(lanes):
                sums[lane] = highs[lane] = lows[lane] = row[lane]
            for start in range(lanes, args.width, lanes):
                for lane in range(min(lanes, args.width - start)):
                    value = row[start + lane]
                    sums[lane] += value
                    highs[lane], lows[lane] = max(highs[lane], value), min(lows[lane], value)
            high, low, total, cornered = highs[0], lows[0], 0.0, 0.0
            for lane in range(lanes):
                high, low, total = max(high, highs[lane]), min(low, lows[lane]), total + sums[lane]
            if args.width > lanes:
                for lane in range(lanes):
                    sums[lane] /= args.width // lanes
            for corner in range(args.corner_count):
                cornered += row[corners[corner]]
            measures[0], measures[1], measures[2] = high, low, total / args.width
            measures[3] = cornered / max(args.corner_count, 1)
            _tally(args)
        pointer(Address(verdict), np.int64)[0] = _is_quiet(args)

    return kernel
