"""Elementwise kernels over strided operands."""

from collections.abc import Sequence
from functools import cache
from textwrap import indent
from typing import Any

from gradloom.cuda_kernels.runtime import DeviceArray, Kernel, cuda, kernel

_ELEMENT = """\
rest, axis = word(index), layout.shape[1] - 1
{places} = word(0)
while axis > 0:
    outer = word(rest // layout[0, axis])
    position = word(rest - outer * layout[0, axis])
{advances}
    rest, axis = outer, axis - 1
{statements}"""

_CHAIN = """\
def chain(count, layout, {arrays}):
    index = cuda.grid(1)
    if index < count:
{element}
"""

_SUMMING_CHAIN = """\
def chain(count, layout, sums, length, inner, lanes, spacing, {arrays}):
    lane, line, lines = lane_position(lanes, spacing)
{allocations}
    for first in range(cuda.blockIdx.x * lines, sums, cuda.gridDim.x * lines):
        group, column = divmod(first + line, inner)
        start, stop = group * length * inner + column, min((group + 1) * length * inner, count)
{starts}
        for index in range(start + lane * inner, stop, lanes * inner):
{element}
{reductions}
        if lane == 0 and first + line < sums:
{stores}
"""


def chain_source(
    operand_count: int, links: Sequence[Sequence[int]], stored: Sequence[int], summed: Sequence[int]
) -> str:
    """A kernel in which link n makes a value from earlier ones, as `type_n(formula_n(...))`.

    It takes a count, a layout (the shape, then each operand's strides), the outs and the operands.
    `word` is the layout's unsigned type. Without sums it needs a thread for each element. With them
    it also takes their number, their shape and a lane layout, and sum n has the type `item_n`.
    Only numbers go into the text.
    """
    operands, outs, sums = range(operand_count), range(len(stored)), range(len(summed))
    statements = [
        f"value_{n} = operand_{n}[word(at_{n} + rest * layout[{n + 1}, 0])]" for n in operands
    ]
    for n, taken in enumerate(links):
        values = ", ".join(f"value_{number:d}" for number in taken)
        statements.append(f"value_{operand_count + n} = type_{n}(formula_{n}({values}))")
    statements += [f"out_{n}[index] = value_{stored[n]:d}" for n in outs]
    statements += [f"total_{n} += value_{summed[n]:d}" for n in sums]
    element = _ELEMENT.format(
        places=" = ".join(f"at_{n}" for n in operands),
        advances=_each(operands, 1, "at_{n} = word(at_{n} + position * layout[{next}, axis])"),
        statements="\n".join(statements),
    )
    names = ("out", outs), ("sum", sums), ("operand", operands)
    arrays = ", ".join(f"{name}_{n}" for name, numbers in names for n in numbers)
    if not summed:
        return _CHAIN.format(arrays=arrays, element=indent(element, " " * 8))
    return _SUMMING_CHAIN.format(
        arrays=arrays,
        allocations=_each(sums, 1, "shared_{n} = cuda.shared.array(THREADS, item_{n})"),
        starts=_each(sums, 2, "total_{n} = item_{n}(0)"),
        element=indent(element, " " * 12),
        reductions=_each(
            sums, 2, "all_{n} = add_lanes(shared_{n}, total_{n}, lane, lanes, spacing)"
        ),
        stores=_each(sums, 3, "sum_{n}[first + line] = all_{n}"),
    )


def _each(numbers: range, depth: int, statement: str) -> str:
    return "\n".join("    " * depth + statement.format(n=n, next=n + 1) for n in numbers)


@cache
def copy_kernel(word: Any) -> Kernel:
    """Copies between views. A negative stride works by wrapping round in the unsigned `word`."""

    def strided_copy(
        out: DeviceArray, source: DeviceArray, starts: Any, count: int, layout: DeviceArray
    ) -> None:
        """A start is the offset of a view's first element."""
        index = cuda.grid(1)
        while index < count:
            rest, i, j, axis = word(index), word(starts[0]), word(starts[1]), layout.shape[1] - 1
            while axis > 0:
                outer = word(rest // layout[0, axis])
                position = word(rest - outer * layout[0, axis])
                i, j = word(i + position * layout[1, axis]), word(j + position * layout[2, axis])
                rest, axis = outer, axis - 1
            out[word(i + rest * layout[1, 0])] = source[word(j + rest * layout[2, 0])]
            index += cuda.gridsize(1)

    return kernel(strided_copy)
