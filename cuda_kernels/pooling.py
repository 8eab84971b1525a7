"""Pooling over channels-last images, and its gradients, with a thread for each element written.

A window is (kernel, stride, padding, dilation) for the rows, and then the same for the columns.
"""

from functools import cache
from typing import Any, TypeAlias

from gradloom.cuda_kernels.runtime import DeviceArray, Kernel, cuda, device_function, kernel

Axis: TypeAlias = tuple[int, int, int, int]


@device_function
def _coordinates(index: int, height: int, width: int, depth: int) -> tuple[int, int, int, int]:
    pixel = index // depth
    line = pixel // width
    sample = line // height
    return sample, line - sample * height, pixel - line * width, index - pixel * depth


@device_function
def _pixel_under(position: int, tap: int, axis: Axis, length: int) -> int:
    """The pixel under a tap of the window at a position; -1 in the padding."""
    _, stride, padding, dilation = axis
    pixel = position * stride - padding + tap * dilation
    return pixel if 0 <= pixel < length else -1


@device_function
def _position_over(pixel: int, tap: int, axis: Axis, positions: int) -> int:
    """The position at which a tap lies over a pixel; -1 if there is none."""
    _, stride, padding, dilation = axis
    reach = pixel + padding - tap * dilation
    position = reach // stride
    return position if reach == position * stride and 0 <= position < positions else -1


@cache
def sum_pool_kernel(item: Any) -> Kernel:
    def sum_pool(out: DeviceArray, image: DeviceArray, rows: Axis, columns: Axis) -> None:
        for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
            n, y, x, c = _coordinates(index, out.shape[1], out.shape[2], out.shape[3])
            total = item(0)
            for i in range(rows[0]):
                row = _pixel_under(y, i, rows, image.shape[1])
                for j in range(columns[0]):
                    column = _pixel_under(x, j, columns, image.shape[2])
                    if row >= 0 and column >= 0:
                        total += image[n, row, column, c]
            out[n, y, x, c] = total

    return kernel(sum_pool)


@kernel
def max_pool(
    out: DeviceArray, argmax: DeviceArray, image: DeviceArray, rows: Axis, columns: Axis
) -> None:
    for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        n, y, x, c = _coordinates(index, out.shape[1], out.shape[2], out.shape[3])
        best_tap, best = -1, image[n, 0, 0, c]
        for i in range(rows[0]):
            row = _pixel_under(y, i, rows, image.shape[1])
            for j in range(columns[0]):
                column = _pixel_under(x, j, columns, image.shape[2])
                if row >= 0 and column >= 0:
                    value = image[n, row, column, c]
                    if best_tap < 0 or value > best or value != value:
                        best_tap, best = i * columns[0] + j, value
        out[n, y, x, c], argmax[n, y, x, c] = best, best_tap


@cache
def sum_pool_backward_kernel(item: Any) -> Kernel:
    """Each pixel gathers the gradients of all its windows."""

    def sum_pool_backward(
        image: DeviceArray, pooled: DeviceArray, rows: Axis, columns: Axis
    ) -> None:
        for index in range(cuda.grid(1), image.size, cuda.gridsize(1)):
            n, row, column, c = _coordinates(index, image.shape[1], image.shape[2], image.shape[3])
            total = item(0)
            for i in range(rows[0]):
                y = _position_over(row, i, rows, pooled.shape[1])
                for j in range(columns[0]):
                    x = _position_over(column, j, columns, pooled.shape[2])
                    if y >= 0 and x >= 0:
                        total += pooled[n, y, x, c]
            image[n, row, column, c] = total

    return kernel(sum_pool_backward)


@cache
def max_pool_backward_kernel(item: Any) -> Kernel:
    """Each pixel gathers the gradients of the windows whose maximum it held."""

    def max_pool_backward(
        image: DeviceArray, pooled: DeviceArray, argmax: DeviceArray, rows: Axis, columns: Axis
    ) -> None:
        for index in range(cuda.grid(1), image.size, cuda.gridsize(1)):
            n, row, column, c = _coordinates(index, image.shape[1], image.shape[2], image.shape[3])
            total = item(0)
            for i in range(rows[0]):
                y = _position_over(row, i, rows, pooled.shape[1])
                for j in range(columns[0]):
                    x = _position_over(column, j, columns, pooled.shape[2])
                    if y >= 0 and x >= 0 and argmax[n, y, x, c] == i * columns[0] + j:
                        total += pooled[n, y, x, c]
            image[n, row, column, c] = total

    return kernel(max_pool_backward)
