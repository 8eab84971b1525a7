"""All handling of raw addresses. The intrinsics are callable only from kernels."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

from gradloom.core.engine.cpu.lanes import WORD

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

WORD_BYTES = 8
"""Every field, address and offset in a table is one int64."""


def size_of(layout: Any) -> int:
    """The bytes that a named tuple's fields take in a table."""
    return WORD_BYTES * len(layout._fields)


@intrinsic
def pointer(typing: Any, address: Any, element: Any) -> Any:
    """pointer(address, np.float32): an address as something to index."""
    result = types.CPointer(element.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, element), generate


@intrinsic
def fields(typing: Any, address: Any, layout: Any) -> Any:
    """fields(address, SomeNamedTuple): consecutive int64 words under that tuple's names."""
    named = layout.instance_class
    result = types.NamedUniTuple(types.int64, len(named._fields), named)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(result).as_pointer()))

    return result(types.int64, layout), generate


@intrinsic
def put_fields(typing: Any, address: Any, words: Any) -> Any:
    """The reverse of `fields`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.void(types.int64, words), generate


@intrinsic
def scratch(typing: Any, nbytes: Any) -> Any:
    """scratch(constant): the address of that many bytes on the calling kernel's stack."""
    if not isinstance(nbytes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.IntType(8), size=nbytes.literal_value)
        room.align = 64
        return builder.ptrtoint(room, WORD)

    return types.int64(nbytes), generate


@intrinsic
def call(typing: Any, function: Any, arguments: Any) -> Any:
    """call(address, (a, b, ...)): call a C function that takes addresses and returns nothing."""
    words = types.UniTuple(types.int64, len(arguments))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [WORD] * len(arguments))
        target = builder.inttoptr(args[0], prototype.as_pointer())
        builder.call(target, cgutils.unpack_tuple(builder, args[1]))
        return context.get_dummy_value()

    return types.void(types.int64, words), generate


@intrinsic
def copy_bytes(typing: Any, target: Any, source: Any, nbytes: Any) -> Any:
    """The two stretches must not overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, source = (builder.inttoptr(word, cgutils.voidptr_t) for word in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate
