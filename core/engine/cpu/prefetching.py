"""Asks for memory ahead of its use, where a kernel's order would mislead the processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.intrinsics import Address, inline, intrinsic
from gradloom.core.engine.cpu.llvm import INDEX, Code, call_llvm

_LINE_BYTES = 64
_READ, _SECOND_LEVEL, _DATA = INDEX(0), INDEX(2), INDEX(1)


def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, _READ, _SECOND_LEVEL, _DATA)
        return context.get_dummy_value()

    return types.void(types.int64), generate


prefetch: Callable[[Address], None] = intrinsic(_prefetch)
"""Starts to bring an address's cache line near. Any address will do: it never faults."""


@inline
def prefetch_range(start: Address, nbytes: int) -> None:
    for offset in range(0, nbytes, _LINE_BYTES):
        prefetch(start + offset)
