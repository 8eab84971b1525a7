"""Gathers, scatters and assertions. An index that is out of range is reported, not followed."""

from gradloom.cuda_kernels.runtime import DeviceArray, cuda, kernel, report_fault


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
