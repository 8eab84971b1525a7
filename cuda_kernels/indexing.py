"""Gathers, scatters and assertions. An index that is out of range is reported, not followed."""

from typing import Any

import numpy as np

from gradloom.cuda_kernels.runtime import (
    THREADS,
    DeviceArray,
    cuda,
    device_function,
    kernel,
    report_fault,
)

DIGIT_BITS = 4
_DIGITS = 1 << DIGIT_BITS
_PLACES = _DIGITS * THREADS


@kernel
def take(
    out: DeviceArray, source: DeviceArray, indices: DeviceArray, faults: DeviceArray, fault: int
) -> None:
    _, picks, width = out.shape
    for element in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        line = element // width
        outer, inner = line // picks, element - line * width
        pick = line - outer * picks
        if 0 <= indices[pick] < source.shape[1]:
            out[outer, pick, inner] = source[outer, indices[pick], inner]
        else:
            out[outer, pick, inner] = 0
            report_fault(faults, fault, indices[pick])


@kernel
def take_sum(
    out: DeviceArray, source: DeviceArray, indices: DeviceArray, faults: DeviceArray, fault: int
) -> None:
    for element in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        bag = element // out.shape[1]
        inner = element - bag * out.shape[1]
        out[bag, inner] = 0
        total = out[bag, inner]
        for pick in range(indices.shape[1]):
            if 0 <= indices[bag, pick] < source.shape[0]:
                total += source[indices[bag, pick], inner]
            else:
                report_fault(faults, fault, indices[bag, pick])
        out[bag, inner] = total


@device_function
def _key(indices: DeviceArray, position: int, length: int) -> Any:
    index = indices[position]
    return index if 0 <= index < length else length


@device_function
def _sum_before(places: DeviceArray, totals: DeviceArray) -> None:
    """Turns counts into the sum of all before each. Every thread of the block takes part."""
    thread, total = cuda.threadIdx.x, 0
    own = range(thread * _DIGITS, (thread + 1) * _DIGITS)
    for slot in own:
        total += places[slot]
    running, distance = total, 1
    while distance < THREADS:
        totals[thread] = running
        cuda.syncthreads()
        running += totals[thread - distance] if thread >= distance else 0
        cuda.syncthreads()
        distance *= 2
    place = running - total
    for slot in own:
        places[slot], place = place, place + places[slot]


@kernel
def sort_indices(
    order: DeviceArray, keys: DeviceArray, indices: DeviceArray, length: int, passes: int
) -> None:
    """A radix sort in one block. Each thread counts and then moves a stretch of its own.

    The keys' memory serves as its second buffer.
    """
    places = cuda.shared.array(_PLACES, np.int64)
    totals = cuda.shared.array(THREADS, np.int64)
    thread, each = cuda.threadIdx.x, (indices.size + THREADS - 1) // THREADS
    own = range(thread * each, min((thread + 1) * each, indices.size))
    source, target = (keys, order) if passes % 2 else (order, keys)
    for n in own:
        source[n] = n
    for shift in range(0, passes * DIGIT_BITS, DIGIT_BITS):
        for digit in range(_DIGITS):
            places[digit * THREADS + thread] = 0
        for n in own:
            places[
                (_key(indices, source[n], length) >> shift & _DIGITS - 1) * THREADS + thread
            ] += 1
        cuda.syncthreads()
        _sum_before(places, totals)
        cuda.syncthreads()
        for n in own:
            slot = (_key(indices, source[n], length) >> shift & _DIGITS - 1) * THREADS + thread
            target[places[slot]] = source[n]
            places[slot] += 1
        cuda.syncthreads()
        source, target = target, source
    for n in range(thread, indices.size, THREADS):
        keys[n] = _key(indices, order[n], length)


@kernel
def sum_runs(
    out: DeviceArray, source: Any, order: DeviceArray, keys: DeviceArray, length: int, compact: int
) -> None:
    """The threads at a run's first place sum it, since float atomics would not repeat.

    `source` is (elements, the outer stride, the offset of each index's slice).
    """
    (values, outer_stride, offsets), (outers, _, width) = source, out.shape
    for element in range(cuda.grid(1), outers * keys.size * width, cuda.gridsize(1)):
        line = element // width
        outer, inner = line // keys.size, element - line * width
        first = line - outer * keys.size
        key, start = keys[first], outer * outer_stride + inner
        if key < length and (first == 0 or keys[first - 1] != key):
            total, place = values[start + offsets[order[first]]], first + 1
            while place < keys.size and keys[place] == key:
                total += values[start + offsets[order[place]]]
                place += 1
            out[outer, first if compact else key, inner] = total
        elif compact:
            out[outer, first, inner] = 0


@kernel
def put_row(
    out: DeviceArray, source: DeviceArray, index: DeviceArray, faults: DeviceArray, fault: int
) -> None:
    for inner in range(cuda.grid(1), source.size, cuda.gridsize(1)):
        if 0 <= index[0] < out.shape[0]:
            out[index[0], inner] = source[inner]
        else:
            report_fault(faults, fault, index[0])


@kernel
def assert_none(violations: DeviceArray, faults: DeviceArray, fault: int) -> None:
    for i in range(cuda.grid(1), violations.size, cuda.gridsize(1)):
        if violations[i]:
            report_fault(faults, fault, 1)
