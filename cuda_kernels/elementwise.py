"""Elementwise kernels over strided operands."""

from collections.abc import Sequence

from gradloom.cuda_kernels.runtime import DeviceArray, cuda, kernel

_CHAIN = """\
def chain(count, layout, {arrays}):
    index = cuda.grid(1)
    if index < count:
        rest, axis = word(index), layout.shape[1] - 1
        {places} = word(0)
        while axis > 0:
            outer = word(rest // layout[0, axis])
            position = word(rest - outer * layout[0, axis])
            {advances}
            rest, axis = outer, axis - 1
        {statements}
"""


def chain_source(operand_count: int, links: Sequence[Sequence[int]], stored: Sequence[int]) -> str:
    """A kernel in which link n makes a value from earlier ones, as `type_n(formula_n(...))`.

    It takes a count, a layout (the shape, then each operand's strides), the outs and the operands.
    It needs a thread for each element, and `word` is the layout's unsigned type.
    Only numbers go into the text.
    """
    operands, outs = range(operand_count), range(len(stored))
    statements = [
        f"value_{n} = operand_{n}[word(at_{n} + rest * layout[{n + 1}, 0])]" for n in operands
    ]
    for n, taken in enumerate(links):
        values = ", ".join(f"value_{number:d}" for number in taken)
        statements.append(f"value_{operand_count + n} = type_{n}(formula_{n}({values}))")
    statements += [f"out_{n}[index] = value_{stored[n]:d}" for n in outs]
    advances = [f"at_{n} = word(at_{n} + position * layout[{n + 1}, axis])" for n in operands]
    return _CHAIN.format(
        arrays=", ".join([*(f"out_{n}" for n in outs), *(f"operand_{n}" for n in operands)]),
        places=" = ".join(f"at_{n}" for n in operands),
        advances=("\n" + " " * 12).join(advances),
        statements=("\n" + " " * 8).join(statements),
    )


@kernel
def strided_copy(
    out: DeviceArray,
    out_start: int,
    source: DeviceArray,
    source_start: int,
    count: int,
    layout: DeviceArray,
) -> None:
    """Copies between views. A start is a view's first element, as strides may be negative."""
    for index in range(cuda.grid(1), count, cuda.gridsize(1)):
        rest, i, j = index, out_start, source_start
        for axis in range(layout.shape[1] - 1, 0, -1):
            outer = rest // layout[0, axis]
            position = rest - outer * layout[0, axis]
            rest, i, j = outer, i + position * layout[1, axis], j + position * layout[2, axis]
        out[i + rest * layout[1, 0]] = source[j + rest * layout[2, 0]]
