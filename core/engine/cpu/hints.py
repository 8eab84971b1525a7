"""Requests to the processor that are only about speed: prefetches, and doing without denormals."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.intrinsics import Address, intrinsic
from gradloom.core.engine.cpu.llvm import INDEX, Code, call_llvm
from gradloom.core.engine.cpu.target import IS_X86

FLUSH_DENORMALS = 0x8040
"""x86's flush-to-zero and denormals-are-zero bits. Arm has no slow denormals."""


def emit_prefetch(builder: ir.IRBuilder, pointer: Code) -> None:
    for_reading, into_every_cache, of_data = INDEX(0), INDEX(3), INDEX(1)
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    call_llvm(
        builder, "prefetch.p0", ir.VoidType(), pointer, for_reading, into_every_cache, of_data
    )


def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))
        return context.get_dummy_value()

    return types.void(types.int64), generate


prefetch: Callable[[Address], None] = intrinsic(_prefetch)
"""Starts to load a cache line. Any address is safe."""


def _access_float_mode(builder: ir.IRBuilder, instruction: str, mode: Code) -> Code:
    word = cgutils.alloca_once_value(builder, mode)
    if IS_X86:
        pointer = builder.bitcast(word, cgutils.voidptr_t)
        call_llvm(builder, f"x86.sse.{instruction}", ir.VoidType(), pointer)
    return builder.load(word)


def _float_mode(typing: Any) -> Any:
    return types.int32(), lambda _, builder, *__: _access_float_mode(builder, "stmxcsr", INDEX(0))


def _set_float_mode(typing: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        _access_float_mode(builder, "ldmxcsr", args[0])
        return context.get_dummy_value()

    return types.void(types.int32), generate


float_mode: Callable[[], int] = intrinsic(_float_mode)
set_float_mode: Callable[[int], None] = intrinsic(_set_float_mode)
"""Sets this thread's mode. A kernel must put the old one back."""
