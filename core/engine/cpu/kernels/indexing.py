"""Gathers, scatters and assertions. An index that is out of range is reported, not followed."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    WORD_BYTES,
    Address,
    Item,
    KernelBody,
    alloca,
    inline,
    item_bytes,
    memcpy,
    pointer,
    prefetch,
    read_record,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import LANES, load, splat, store
from gradloom.core.engine.cpu.kernels.common import fill_zeros, item_type, report_fault

DIGIT_BITS = 8
_DIGITS = 1 << DIGIT_BITS
_PLACES_BYTES = WORD_BYTES * _DIGITS
_PREFETCH_BYTES = 2048


class IndexingArgs(NamedTuple):
    out: Address
    source: Address
    indices: Address
    outer: int
    index_count: int
    length: int
    """Of the axis that the indices point into."""
    slice_bytes: int
    faults: Address
    fault: int


def take() -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, IndexingArgs)
        indices, nbytes = pointer(args.indices, np.int64), args.slice_bytes
        lead = 1 + _PREFETCH_BYTES // nbytes
        outer, pick = start // args.index_count, start % args.index_count
        for unit in range(start, stop):  # a slice of the result
            table, index = args.source + outer * args.length * nbytes, indices[pick]
            out, source = args.out + unit * nbytes, table + index * nbytes
            if not 0 <= index < args.length:
                report_fault(args.faults, args.fault, index)
                for i in range(nbytes):
                    pointer(out, np.uint8)[i] = 0
            elif nbytes == 4:
                memcpy(out, source, 4)  # a known size takes no call
            elif nbytes == 8:
                memcpy(out, source, 8)
            elif nbytes % 4:
                memcpy(out, source, nbytes)
            else:
                later = table + indices[min(pick + lead, args.index_count - 1)] * nbytes
                for i in range(0, nbytes, VECTOR_BYTES):
                    prefetch(later + i)  # which the processor cannot foresee
                    words = (nbytes - i) // 4
                    store(out + i, words, load(source + i, words, splat(np.uint32(0))))
            pick += 1
            if pick == args.index_count:
                outer, pick = outer + 1, 0

    return kernel


@inline
def _add_slice(out: Address, source: Address, width: int, later: Address, item: Item) -> None:
    """Adds a slice to `out`, and meanwhile fetches a later one."""
    zeros = splat(item(0))
    for i in range(0, width, LANES):
        at, count = i * item_bytes(item), width - i
        prefetch(later + at)
        store(out + at, count, load(out + at, count, zeros) + load(source + at, count, zeros))


def take_sum(dtype: str) -> KernelBody:
    """A unit is one of `outer` sums, each of `index_count` slices."""
    item = item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, IndexingArgs)
        indices, nbytes = pointer(args.indices, np.int64), args.slice_bytes
        width, lead = nbytes // item_bytes(item), 1 + _PREFETCH_BYTES // nbytes
        for bag in range(start, stop):
            out = args.out + bag * nbytes
            fill_zeros(out, width, item)
            for pick in range(bag * args.index_count, (bag + 1) * args.index_count):
                index, later = indices[pick], indices[min(pick + lead, stop * args.index_count - 1)]
                if 0 <= index < args.length:
                    source = args.source + index * nbytes
                    _add_slice(out, source, width, args.source + later * nbytes, item)
                else:
                    report_fault(args.faults, args.fault, index)

    return kernel


def put_row() -> KernelBody:
    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        args = read_record(arguments, IndexingArgs)
        index = pointer(args.indices, np.int64)[0]
        if 0 <= index < args.length:
            memcpy(args.out + index * args.slice_bytes, args.source, args.slice_bytes)
        else:
            report_fault(args.faults, args.fault, index)

    return kernel


class SortArgs(NamedTuple):
    order: Address
    keys: Address
    indices: Address
    index_count: int
    length: int
    passes: int


@inline
def _key(args: SortArgs, position: int) -> int:
    index: int = pointer(args.indices, np.int64)[position]
    return index if 0 <= index < args.length else args.length


def sort_indices() -> KernelBody:
    """A radix sort, from the lowest digit up. The keys' memory serves as its second buffer."""

    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        args = read_record(arguments, SortArgs)
        order, keys = pointer(args.order, np.int64), pointer(args.keys, np.int64)
        places = pointer(alloca(_PLACES_BYTES), np.int64)
        source, target = (keys, order) if args.passes % 2 else (order, keys)
        for n in range(args.index_count):
            source[n] = n
        for shift in range(0, args.passes * DIGIT_BITS, DIGIT_BITS):
            for digit in range(_DIGITS):
                places[digit] = 0
            for n in range(args.index_count):
                places[_key(args, n) >> shift & _DIGITS - 1] += 1
            place = 0
            for digit in range(_DIGITS):
                places[digit], place = place, place + places[digit]
            for n in range(args.index_count):
                digit = _key(args, source[n]) >> shift & _DIGITS - 1
                target[places[digit]] = source[n]
                places[digit] += 1
            source, target = target, source
        for n in range(args.index_count):
            keys[n] = _key(args, order[n])

    return kernel


class SumRunsArgs(NamedTuple):
    out: Address
    out_pitch: int
    """Along the outer axis, as is the source's."""
    source: Address
    source_pitch: int
    source_offsets: Address
    order: Address
    keys: Address
    index_count: int
    length: int
    width: int
    is_compact: int


def sum_runs(dtype: str) -> KernelBody:
    """A unit is a place in the sorted order, and sums the run that starts there, if one does."""
    item = item_type(dtype)
    size = np.dtype(item).itemsize

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, SumRunsArgs)
        order, keys = pointer(args.order, np.int64), pointer(args.keys, np.int64)
        offsets = pointer(args.source_offsets, np.int64)
        lead = 1 + _PREFETCH_BYTES // (args.width * size)
        for unit in range(start, stop):
            outer, first = divmod(unit, args.index_count)
            key, source = keys[first], args.source + outer * args.source_pitch
            row = first if args.is_compact else key
            out = args.out + outer * args.out_pitch + row * args.width * size
            if args.is_compact:
                fill_zeros(out, args.width, item)
            if key == args.length or (first and keys[first - 1] == key):
                continue
            for place in range(first, args.index_count):
                if keys[place] != key:
                    break
                later = source + offsets[order[min(place + lead, args.index_count - 1)]]
                _add_slice(out, source + offsets[order[place]], args.width, later, item)

    return kernel


class AssertArgs(NamedTuple):
    violations: Address
    faults: Address
    fault: int


def assert_none() -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, AssertArgs)
        violations = pointer(args.violations, np.uint8)
        for i in range(start, stop):
            if violations[i]:
                report_fault(args.faults, args.fault, 1)

    return kernel
