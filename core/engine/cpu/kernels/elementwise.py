"""Elementwise kernels. Each formula compiles only a dense loop.

One driver runs any chain of those over blocks that stay in the cache, so fusing compiles nothing.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.formulas import cpu_formula
from gradloom.core.engine.cpu.kernels.common import element
from gradloom.core.engine.cpu.kernels.copies import BLOCK, Blocks, block_at
from gradloom.core.engine.cpu.pointers import call, copy_bytes, fields, pointer, scratch
from gradloom.core.engine.plan.instructions import MOST_CHAIN_VALUES

MAX_OPERANDS = 3
# The extra bytes keep the same place in two slots from sharing a set of the cache.
SLOT_BYTES = 8 * BLOCK + 320
_ALL_SLOTS_BYTES = MOST_CHAIN_VALUES * SLOT_BYTES
_PLACES_BYTES = 8 * MOST_CHAIN_VALUES


class DenseMap(NamedTuple):
    out: int
    first: int
    second: int = 0
    third: int = 0


def dense_map(name: str, out_dtype: str, *operand_dtypes: str) -> KernelBody:
    formula, arity = cpu_formula(name), len(operand_dtypes)
    out_type = element(out_dtype)
    first_type, second_type, third_type = map(element, (operand_dtypes * 3)[:MAX_OPERANDS])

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
    staging: int = 0
    """The fields of that StridedCopy, whose `out` is still to be set."""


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


_VALUE_BYTES, _LINK_BYTES = 8 * len(ChainValue._fields), 8 * len(ChainLink._fields)


def chain() -> KernelBody:
    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, ChainFields)
        blocks, slots = fields(args.blocks, Blocks), scratch(_ALL_SLOTS_BYTES)
        places, inner_row = pointer(scratch(_PLACES_BYTES), np.int64), scratch(64)
        inner = pointer(inner_row, np.int64)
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
                    copy_bytes(inner_row, value.staging, 40)
                    inner[0] = places[number] - first * value.itemsize
                    call(value.copier, (inner_row, unit, unit + 1))
            for number in range(args.link_count):
                link = fields(args.links + number * _LINK_BYTES, ChainLink)
                inner[0], inner[1] = places[link.out], places[link.first]
                inner[2], inner[3] = places[link.second], places[link.third]
                call(link.kernel, (inner_row, 0, lines * count))

    return kernel
