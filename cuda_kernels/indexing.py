"""Gathers, scatters and assertions. An index that is out of range is reported, not followed."""

from gradloom.cuda_kernels.runtime import ENOUGH_THREADS, DeviceArray, cuda, kernel, report_fault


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


def add_at_lanes(outer: int, length: int, width: int) -> int:
    """How many threads share each column's rows: a power of two, enough to keep a GPU busy."""
    lanes = 1
    while 2 * lanes <= length and outer * lanes * width < ENOUGH_THREADS:
        lanes *= 2
    return lanes


@kernel
def add_at(out: DeviceArray, source: DeviceArray, indices: DeviceArray, lanes: int) -> None:
    """A scatter-add in which one lane owns each row, since float atomics would not repeat."""
    outers, length, width = out.shape
    for worker in range(cuda.grid(1), outers * lanes * width, cuda.gridsize(1)):
        line = worker // width
        outer, inner = line // lanes, worker - line * width
        for pick in range(indices.size):
            index = indices[pick]
            if 0 <= index < length and index & (lanes - 1) == line - outer * lanes:
                out[outer, index, inner] += source[outer, pick, inner]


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
