"""Raw addresses, records, atomics and hints for kernels. Python cannot call the intrinsics."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import register_jitable

from gradloom.core.engine.cpu.jit.llvm import INDEX, WORD, Code, call_llvm, emit_prefetch
from gradloom.core.engine.cpu.jit.pipeline import JIT_OPTIONS
from gradloom.core.engine.cpu.jit.target import IS_X86

if TYPE_CHECKING:

    class Address(int):
        """A location in memory. Only mypy tells it from a count: numba sees an int64."""

        def __add__(self, nbytes: int) -> "Address": ...
        def __sub__(self, nbytes: int) -> "Address": ...

else:
    Address = int

NULL = Address(0)

WORD_BYTES = 8
"""A record is a named tuple whose fields lie in memory in order, each as one int64."""

Item: TypeAlias = Any
"""The NumPy scalar type of a tensor's elements, such as np.float32."""

KernelBody: TypeAlias = Callable[[Address, int, int], None]

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=tuple[int, ...])

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic


def inline(function: Function) -> Function:
    """Makes a plain function callable from kernels, into which it is inlined."""
    return cast("Function", register_jitable(**JIT_OPTIONS)(function))


def record_bytes(record: Any) -> int:
    return WORD_BYTES * len(record._fields)


def _item_bytes(typing: Any, item: Any) -> Any:
    return types.int64(item), lambda *_: WORD(item.instance_type.bitwidth // 8)


item_bytes: Callable[[Item], int] = intrinsic(_item_bytes)
"""The size of an element, as a constant."""


def _pointer(typing: Any, address: Any, item: Any) -> Any:
    result = types.CPointer(item.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, item), generate


pointer: Callable[[Address, Item], Any] = intrinsic(_pointer)
"""An address as a pointer to elements, which can be indexed."""


def _read_record(typing: Any, address: Any, record: Any) -> Any:
    named = record.instance_class
    result = types.NamedUniTuple(types.int64, len(named._fields), named)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(result).as_pointer()))

    return result(types.int64, record), generate


def _write_record(typing: Any, address: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.void(types.int64, record), generate


read_record: Callable[[Address, type[Record]], Record] = intrinsic(_read_record)
write_record: Callable[[Address, tuple[int, ...]], None] = intrinsic(_write_record)


def _alloca(typing: Any, nbytes: Any) -> Any:
    if not isinstance(nbytes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        memory = cgutils.alloca_once(builder, ir.IntType(8), size=nbytes.literal_value)
        memory.align = 64
        return builder.ptrtoint(memory, WORD)

    return types.int64(nbytes), generate


alloca: Callable[[int], Address] = intrinsic(_alloca)
"""A constant number of bytes on the calling function's stack."""


def _call(typing: Any, function: Any, arguments: Any) -> Any:
    words = types.UniTuple(types.int64, len(arguments))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        prototype = ir.FunctionType(ir.VoidType(), [WORD] * len(arguments))
        target = builder.inttoptr(args[0], prototype.as_pointer())
        builder.call(target, cgutils.unpack_tuple(builder, args[1]))
        return context.get_dummy_value()

    return types.void(types.int64, words), generate


call: Callable[[Address, tuple[int, ...]], None] = intrinsic(_call)
"""Calls a C function that takes int64 arguments and returns nothing."""


def _memcpy(typing: Any, target: Any, source: Any, nbytes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        target, source = (builder.inttoptr(word, cgutils.voidptr_t) for word in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


memcpy: Callable[[Address, Address, int], None] = intrinsic(_memcpy)


def _word(builder: Any, address: Code) -> Code:
    return builder.inttoptr(address, WORD.as_pointer())


def _load_acquire(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return builder.load_atomic(_word(builder, args[0]), "acquire", 8)

    return types.int64(types.int64), generate


def _store_release(typing: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        builder.store_atomic(args[1], _word(builder, args[0]), "release", 8)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


def _compare_exchange(typing: Any, address: Any, expected: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        outcome = builder.cmpxchg(_word(builder, args[0]), *args[1:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(*[types.int64] * 3), generate


def _read_modify_write(operation: str) -> Callable[[Address, int], int]:
    def modify(typing: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            return builder.atomic_rmw(operation, _word(builder, args[0]), args[1], "acq_rel")

        return types.int64(types.int64, types.int64), generate

    return intrinsic(modify)


load_acquire: Callable[[Address], int] = intrinsic(_load_acquire)
store_release: Callable[[Address, int], None] = intrinsic(_store_release)
compare_exchange: Callable[[Address, int, int], bool] = intrinsic(_compare_exchange)
"""(address, expected, value): writes the value if the word is as expected, and says if it was."""
fetch_add, fetch_max = _read_modify_write("add"), _read_modify_write("max")


@intrinsic
def pause(typing: Any) -> Any:
    """Tells the processor that this thread is in a spin loop."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        if IS_X86:
            call_llvm(builder, "x86.sse2.pause", ir.VoidType())
        return context.get_dummy_value()

    return types.void(), generate


def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        emit_prefetch(builder, args[0])
        return context.get_dummy_value()

    return types.void(types.int64), generate


prefetch: Callable[[Address], None] = intrinsic(_prefetch)
"""Starts to load a cache line. Any address is safe."""


FLUSH_DENORMALS = 0x8040
"""x86's flush-to-zero and denormals-are-zero bits. Arm has no slow denormals."""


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
