"""Elementwise kernels. Each formula compiles only a dense loop.

One driver runs any chain of those over blocks that stay in the cache, so fusing compiles nothing.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.formulas import cpu_formula
from gradloom.core.engine.cpu.kernels.common import element
from gradloom.core.engine.cpu.kernels.copies import BLOCK, Blocks, StridedCopy, block_at
from gradloom.core.engine.cpu.pointers import (
    WORD_BYTES,
    call,
    copy_bytes,
    fields,
    pointer,
    put_fields,
    scratch,
    size_of,
)
from gradloom.core.engine.plan.instructions import MOST_CHAIN_VALUES

# A slot holds a block of the widest dtype. The extra bytes keep the same place in two slots from
# sharing a set of the cache.
SLOT_BYTES = 8 * BLOCK + 320
_ALL_SLOTS_BYTES = MOST_CHAIN_VALUES * SLOT_BYTES
_PLACES_BYTES = WORD_BYTES * MOST_CHAIN_VALUES


class DenseMap(NamedTuple):
    out: int
    first: int
    second: int = 0
    third: int = 0


def dense_map(name: str, out_dtype: str, *operand_dtypes: str) -> KernelBody:
    formula, arity = cpu_formula(name), len(operand_dtypes)
    out_type = element(out_dtype)
    # An operand that the formula lacks still needs some type.
    first_type, second_type, third_type, *_ = map(element, operand_dtypes * 3)

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, DenseMap)
        out, first = pointer(args.out, out_type), pointer(args.first, first_type)
        second, third = pointer(args.second, second_type), pointer(args.third, third_type)
        for i in range(start, stop):
            if arity == 1:
                out[i] = formula(first[i])
            elif arity == 2:
                out[i] = formula(first[i], second[i])
            else:
                out[i] = formula(first[i], second[i], third[i])

    return kernel


class Home(IntEnum):
    """Where a block of a chain's value is found."""

    MEMORY = 0
    SLOT = 1
    STAGED = 2
    """In a slot, to which an operand that is not dense is copied."""
    STAGED_ONCE = 3
    """The same, for one that is alike in every block."""


_MEMORY, _SLOT, _STAGED = int(Home.MEMORY), int(Home.SLOT), int(Home.STAGED)


class ChainValue(NamedTuple):
    home: int
    place: int
    """An address in memory, or an offset among the slots."""
    itemsize: int
    copier: int = 0
    """The kernel that stages it."""
    staging: int = 0
    """That kernel's StridedCopy, whose `out` is still to be set."""


class ChainLink(NamedTuple):
    kernel: int
    out: int
    """Like the rest, the number of a value."""
    first: int
    second: int = 0
    third: int = 0


class ChainFields(NamedTuple):
    blocks: int
    values: int
    value_count: int
    links: int
    link_count: int


_VALUE_BYTES, _LINK_BYTES = size_of(ChainValue), size_of(ChainLink)
_COPY_BYTES, _MAP_BYTES = size_of(StridedCopy), size_of(DenseMap)


def chain() -> KernelBody:
    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, ChainFields)
        blocks, slots = fields(args.blocks, Blocks), scratch(_ALL_SLOTS_BYTES)
        places = pointer(scratch(_PLACES_BYTES), np.int64)  # of each value's present block
        copy_row, map_row = scratch(_COPY_BYTES), scratch(_MAP_BYTES)
        for unit in range(start, stop):
            line, column, lines, count = block_at(blocks, unit)
            first = line * blocks.width + column
            for number in range(args.value_count):
                value = fields(args.values + number * _VALUE_BYTES, ChainValue)
                if value.home == _MEMORY:
                    places[number] = value.place + first * value.itemsize
                    continue
                places[number] = slots + value.place
                if value.home == _STAGED or (value.home != _SLOT and unit == start):
                    copy_bytes(copy_row, value.staging, _COPY_BYTES)
                    # Its `out` is set so that this block lands at the start of the slot.
                    pointer(copy_row, np.int64)[0] = places[number] - first * value.itemsize
                    call(value.copier, (copy_row, unit, unit + 1))
            for number in range(args.link_count):
                link = fields(args.links + number * _LINK_BYTES, ChainLink)
                step = DenseMap(
                    places[link.out], places[link.first], places[link.second], places[link.third]
                )
                put_fields(map_row, step)
                call(link.kernel, (map_row, 0, lines * count))

    return kernel
