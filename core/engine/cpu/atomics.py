"""Words that threads share. These are numba intrinsics, callable only from kernels."""

from typing import Any

from llvmlite import ir
from numba import types

from gradloom.core.engine.cpu.lanes import WORD, Code, call_llvm
from gradloom.core.engine.cpu.pointers import intrinsic
from gradloom.core.engine.cpu.target import IS_X86


def _word(builder: Any, address: Code) -> Code:
    return builder.inttoptr(address, WORD.as_pointer())


@intrinsic
def acquire(typing: Any, address: Any) -> Any:
    """The word, and with it all that its writer wrote before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return builder.load_atomic(_word(builder, args[0]), "acquire", 8)

    return types.int64(types.int64), generate


@intrinsic
def release(typing: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        builder.store_atomic(args[1], _word(builder, args[0]), "release", 8)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@intrinsic
def exchange(typing: Any, address: Any, expected: Any, value: Any) -> Any:
    """Writes the value if the word is as expected, and says whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        outcome = builder.cmpxchg(_word(builder, args[0]), *args[1:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(*[types.int64] * 3), generate


def _combining(operation: str) -> Any:
    def combine(typing: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            return builder.atomic_rmw(operation, _word(builder, args[0]), args[1], "acq_rel")

        return types.int64(types.int64, types.int64), generate

    return intrinsic(combine)


increase, raise_to = _combining("add"), _combining("max")


@intrinsic
def pause(typing: Any) -> Any:
    """Tells the processor that this thread is only waiting."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        if IS_X86:
            call_llvm(builder, "x86.sse2.pause", ir.VoidType())
        return context.get_dummy_value()

    return types.void(), generate
