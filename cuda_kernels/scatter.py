"""A lookup's gradient: a radix sort of the indices, and a sum over each run of equal ones.

That is linear in the indices, and needs no float atomics, which would not repeat. In each pass of
the sort a block has a stretch of the order, and each of its threads looks after one digit. A pass
is (the order so far, the indices, the table's length, how many bits are sorted).
"""

from typing import Any

import numpy as np

from gradloom.cuda_kernels.runtime import THREADS, DeviceArray, cuda, device_function, kernel

DIGIT_BITS = THREADS.bit_length() - 1
_NO_DIGIT = -1


@device_function
def _stretch(count: int) -> tuple[int, int]:
    """Where this block's places start and stop."""
    block, blocks = cuda.blockIdx.x, cuda.gridDim.x
    return block * count // blocks, (block + 1) * count // blocks


@device_function
def _entry(sort_pass: Any, place: int) -> tuple[int, int, int]:
    """The position, key and digit at a place. A bad index has the key `length`."""
    order, indices, length, shift = sort_pass
    position = order[place] if shift else place
    key = indices[position] if 0 <= indices[position] < length else length
    return position, key, key >> shift & THREADS - 1


@kernel
def count_digits(counts: DeviceArray, sort_pass: Any) -> None:
    digits = cuda.shared.array(THREADS, np.int32)
    (first, stop), thread, count = _stretch(sort_pass[1].size), cuda.threadIdx.x, 0
    while first < stop:
        digits[thread] = (
            _entry(sort_pass, first + thread)[2] if first + thread < stop else _NO_DIGIT
        )
        cuda.syncthreads()
        for other in range(THREADS):
            count += digits[other] == thread
        cuda.syncthreads()
        first += THREADS
    counts[cuda.blockIdx.x, thread] = count


@device_function
def _first_place(counts: DeviceArray, totals: DeviceArray) -> int:
    """Where this block's first entry with this thread's digit goes. All threads take part."""
    digit, place, total = cuda.threadIdx.x, 0, 0
    for block in range(cuda.gridDim.x):
        place += counts[block, digit] if block < cuda.blockIdx.x else 0
        total += counts[block, digit]
    totals[digit] = total
    cuda.syncthreads()
    for lower in range(THREADS):
        place += totals[lower] if lower < digit else 0
    cuda.syncthreads()
    return place


@kernel
def move_by_digit(
    order: DeviceArray, keys: DeviceArray, counts: DeviceArray, sort_pass: Any
) -> None:
    digits = cuda.shared.array(THREADS, np.int32)
    places = cuda.shared.array(THREADS, np.int64)
    (first, stop), thread = _stretch(order.size), cuda.threadIdx.x
    place = _first_place(counts, places)
    while first < stop:
        position, key, digit = _entry(sort_pass, min(first + thread, stop - 1))
        digits[thread], places[thread] = digit if first + thread < stop else _NO_DIGIT, place
        cuda.syncthreads()
        target = places[digit]
        for other in range(THREADS):
            target += digits[other] == digit and other < thread
            place += digits[other] == thread
        if first + thread < stop:
            order[target], keys[target] = position, key
        cuda.syncthreads()
        first += THREADS


@device_function
def _value(source: Any, order: DeviceArray, outer: int, place: int, inner: int) -> Any:
    """`source` is (elements, the outer stride, the offset of each index's slice)."""
    values, outer_stride, offsets = source
    return values[outer * outer_stride + offsets[order[place]] + inner]


@device_function
def _coordinates(element: int, middle: int, width: int) -> tuple[int, int, int]:
    line = element // width
    outer = line // middle
    return outer, line - outer * middle, element - line * width


@kernel
def sum_chunks(
    sums: DeviceArray, source: Any, order: DeviceArray, keys: DeviceArray, chunk: int
) -> None:
    """Sums each chunk of places that lies within one run, as a padding token's mostly do."""
    for element in range(cuda.grid(1), sums.size, cuda.gridsize(1)):
        outer, number, inner = _coordinates(element, sums.shape[1], sums.shape[2])
        first = number * chunk
        if keys[first] == keys[first + chunk - 1]:
            total = _value(source, order, outer, first, inner)
            for place in range(first + 1, first + chunk):
                total += _value(source, order, outer, place, inner)
            sums[outer, number, inner] = total


@kernel
def sum_runs(
    out: DeviceArray,
    chunk_sums: DeviceArray,
    source: Any,
    order: DeviceArray,
    keys: DeviceArray,
    chunk: int,
    length: int,
    compact: int,
) -> None:
    """The threads at a run's first place sum it, a whole chunk at a time where they can."""
    outers, _, width = out.shape
    for element in range(cuda.grid(1), outers * keys.size * width, cuda.gridsize(1)):
        outer, first, inner = _coordinates(element, keys.size, width)
        key = keys[first]
        if key < length and (first == 0 or keys[first - 1] != key):
            total, place = _value(source, order, outer, first, inner), first + 1
            number = first // chunk + 1
            while place < keys.size and keys[place] == key:
                starts_chunk = place == number * chunk and number < chunk_sums.shape[1]
                if starts_chunk and keys[place + chunk - 1] == key:
                    total += chunk_sums[outer, number, inner]
                    place, number = place + chunk, number + 1
                else:
                    total += _value(source, order, outer, place, inner)
                    place += 1
            out[outer, first if compact else key, inner] = total
        elif compact:
            out[outer, first, inner] = 0
