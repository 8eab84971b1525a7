"""Elementwise kernels. Each formula compiles only a dense loop.

One kernel runs any fused chain of those over cache-sized blocks, so fusing compiles nothing.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.formulas import cpu_formula
from gradloom.core.engine.cpu.intrinsics import (
    NULL,
    WORD_BYTES,
    Address,
    alloca,
    call,
    memcpy,
    pointer,
    read_record,
    record_bytes,
    write_record,
)
from gradloom.core.engine.cpu.kernels.common import item_type
from gradloom.core.engine.cpu.kernels.copies import BLOCK, Blocking, CopyArgs, block_at
from gradloom.core.engine.plan.instructions.elementwise import MAX_CHAIN_VALUES

# A slot holds a block of the widest dtype. The extra bytes keep the same offset in two slots from
# sharing a set of the cache.
SLOT_BYTES = 8 * BLOCK + 320
_ALL_SLOTS_BYTES = MAX_CHAIN_VALUES * SLOT_BYTES
_ADDRESSES_BYTES = WORD_BYTES * MAX_CHAIN_VALUES


class MapArgs(NamedTuple):
    out: Address
    first: Address
    second: Address = NULL
    third: Address = NULL


def dense_map(name: str, out_dtype: str, *operand_dtypes: str) -> KernelBody:
    formula, arity = cpu_formula(name), len(operand_dtypes)
    out_type = item_type(out_dtype)
    # An operand that the formula lacks still needs some type.
    first_type, second_type, third_type, *_ = map(item_type, operand_dtypes * 3)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, MapArgs)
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


class Storage(IntEnum):
    """Where a block of a chain's value is found."""

    MEMORY = 0
    SLOT = 1
    """Scratch memory on the stack."""
    STAGED = 2
    """In a slot, to which an operand that is not dense is copied."""
    STAGED_ONCE = 3
    """As STAGED, for an operand that is the same in every block."""


_MEMORY, _SLOT, _STAGED = int(Storage.MEMORY), int(Storage.SLOT), int(Storage.STAGED)


class ChainValue(NamedTuple):
    storage: int
    location: int
    """An address in memory, or an offset among the slots."""
    itemsize: int
    copy_kernel: Address = NULL
    """The kernel that stages it."""
    copy_args: Address = NULL
    """That kernel's CopyArgs, whose `out` is still to be set."""


class ChainLink(NamedTuple):
    kernel: Address
    out: int
    """Like the operands, the number of a value."""
    first: int
    second: int = 0
    third: int = 0


class ChainArgs(NamedTuple):
    blocking: Address
    values: Address
    value_count: int
    links: Address
    link_count: int


_VALUE_BYTES, _LINK_BYTES = record_bytes(ChainValue), record_bytes(ChainLink)
_COPY_BYTES, _MAP_BYTES = record_bytes(CopyArgs), record_bytes(MapArgs)


def chain() -> KernelBody:
    """Calls each link's `dense_map` on one block after another."""

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, ChainArgs)
        blocking, slots = read_record(args.blocking, Blocking), alloca(_ALL_SLOTS_BYTES)
        addresses = pointer(alloca(_ADDRESSES_BYTES), np.int64)  # of each value's present block
        copy_args, map_args = alloca(_COPY_BYTES), alloca(_MAP_BYTES)
        for unit in range(start, stop):
            line, column, lines, count = block_at(blocking, unit)
            first = line * blocking.width + column
            for number in range(args.value_count):
                value = read_record(args.values + number * _VALUE_BYTES, ChainValue)
                if value.storage == _MEMORY:
                    addresses[number] = value.location + first * value.itemsize
                    continue
                addresses[number] = slots + value.location
                if value.storage == _STAGED or (value.storage != _SLOT and unit == start):
                    memcpy(copy_args, value.copy_args, _COPY_BYTES)
                    # Its `out` is set so that this block lands at the start of the slot.
                    pointer(copy_args, np.int64)[0] = addresses[number] - first * value.itemsize
                    call(value.copy_kernel, (copy_args, unit, unit + 1))
            for number in range(args.link_count):
                link = read_record(args.links + number * _LINK_BYTES, ChainLink)
                step = MapArgs(
                    addresses[link.out],
                    addresses[link.first],
                    addresses[link.second],
                    addresses[link.third],
                )
                write_record(map_args, step)
                call(link.kernel, (map_args, 0, lines * count))

    return kernel
