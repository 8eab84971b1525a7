"""Writes LLVM's vector instructions, which numba does not expose."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gradloom.core.engine.cpu.jit.target import HAS_MASKS, VECTOR_BYTES

Code = Any
"""A value in LLVM's IR."""

INDEX, WORD = ir.IntType(32), ir.IntType(64)


class VectorBuilder:
    """Writes instructions on vectors of one type through `builder`. Addresses are int64."""

    def __init__(self, builder: ir.IRBuilder, element: ir.Type, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.type = ir.VectorType(element, lanes)
        self.zeros = ir.Constant(self.type, None)
        self._is_integer = isinstance(element, ir.IntType)
        self._name = f"v{lanes}{element.intrinsic_name}"

    @classmethod
    def filling_register(cls, context: Any, builder: ir.IRBuilder, item: Any) -> "VectorBuilder":
        """For as many of one of numba's numbers as a register holds."""
        return cls(builder, context.get_value_type(item), 8 * VECTOR_BYTES // item.bitwidth)

    def splat(self, scalar: Code) -> Code:
        first = self.builder.insert_element(self.zeros, scalar, INDEX(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def broadcast(self, pointer: Code) -> Code:
        """The element at a pointer, in every lane."""
        b = self.builder
        return self.splat(b.load(b.bitcast(pointer, self.type.element.as_pointer())))

    def shuffle(self, first: Code, second: Code, indices: list[int]) -> Code:
        mask = ir.Constant(ir.VectorType(INDEX, len(indices)), indices)
        return self.builder.shuffle_vector(first, second, mask)

    def add(self, first: Code, second: Code) -> Code:
        return (self.builder.add if self._is_integer else self.builder.fadd)(first, second)

    def multiply_add(self, first: Code, second: Code, total: Code) -> Code:
        if self._is_integer:
            return self.builder.add(self.builder.mul(first, second), total)
        return call_llvm(self.builder, f"fmuladd.{self._name}", self.type, first, second, total)

    def load(self, address: Code, count: Code | None = None, rest: Code | None = None) -> Code:
        """The first `count` lanes, or all. The others are those of `rest`, or 0."""
        b, pointer = self.builder, self._pointer(address)
        if count is None:
            return b.load(pointer, align=1)

        def masked() -> Code:
            operands = pointer, INDEX(1), self._mask(count), self.zeros if rest is None else rest
            return call_llvm(b, f"masked.load.{self._name}.p0", self.type, *operands)

        if HAS_MASKS:
            return masked()
        loaded = cgutils.alloca_once(b, self.type)
        self._branch(
            count, lambda: b.store(self.load(address), loaded), lambda: b.store(masked(), loaded)
        )
        return b.load(loaded)

    def store(self, address: Code, vector: Code, count: Code | None = None) -> None:
        b, pointer = self.builder, self._pointer(address)
        if count is None:
            b.store(vector, pointer, align=1)
            return

        def masked() -> None:
            operands = vector, pointer, INDEX(1), self._mask(count)
            call_llvm(b, f"masked.store.{self._name}.p0", ir.VoidType(), *operands)

        if HAS_MASKS:
            masked()
        else:
            self._branch(count, lambda: self.store(address, vector), masked)

    def _branch(self, count: Code, if_all: Callable[[], None], if_some: Callable[[], None]) -> None:
        """Where masks are slow, a count that covers every lane does without one."""
        covers_all = self.builder.icmp_signed(">=", count, WORD(self.lanes))
        with self.builder.if_else(covers_all) as (then, otherwise):
            with then:
                if_all()
            with otherwise:
                if_some()

    def _pointer(self, address: Code) -> Code:
        return self.builder.inttoptr(address, self.type.as_pointer())

    def _mask(self, count: Code) -> Code:
        b, numbers = self.builder, VectorBuilder(self.builder, INDEX, self.lanes)
        limit = minimum(b, count, WORD(self.lanes))
        indices = ir.Constant(numbers.type, list(range(self.lanes)))
        return b.icmp_signed("<", indices, numbers.splat(b.trunc(limit, INDEX)))


class Accumulators:
    """The sums of a register tile of a matrix product, by row and vector. They begin as 0."""

    def __init__(self, simd: VectorBuilder, rows: int, vectors: int) -> None:
        self._simd, self._b = simd, simd.builder
        self.places = list(product(range(rows), range(vectors)))
        self._sums = {at: cgutils.alloca_once_value(self._b, simd.zeros) for at in self.places}

    def __getitem__(self, place: tuple[int, int]) -> Code:
        return self._b.load(self._sums[place])

    def __setitem__(self, place: tuple[int, int], vector: Code) -> None:
        self._b.store(vector, self._sums[place])

    def add_product(self, place: tuple[int, int], left: Code, right: Code) -> None:
        self[place] = self._simd.multiply_add(left, right, self[place])

    def rank_one_update(self, left: Iterable[Code], right: list[Code]) -> None:
        """`left` points to an element for each row, and `right` is a line of vectors."""
        for row, pointer in enumerate(left):
            element = self._simd.broadcast(pointer)
            for n, vector in enumerate(right):
                self.add_product((row, n), element, vector)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Code) -> Code:
    prototype = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}"), operands
    )


def emit_prefetch(b: ir.IRBuilder, address: Code, level: int = 1, to_write: bool = False) -> None:
    """Starts to load a line into the cache of this level. Any address is safe."""
    locality, is_data = INDEX(4 - level), INDEX(1)
    pointer = b.inttoptr(address, cgutils.voidptr_t)
    call_llvm(b, "prefetch.p0", ir.VoidType(), pointer, INDEX(int(to_write)), locality, is_data)


def minimum(b: ir.IRBuilder, first: Code, second: Code) -> Code:
    return b.select(b.icmp_signed("<", first, second), first, second)


def clamp_below(b: ir.IRBuilder, number: Code, limit: Code) -> Code:
    return minimum(b, number, b.sub(limit, WORD(1)))


def is_set(b: ir.IRBuilder, word: Code) -> Code:
    return b.icmp_signed("!=", word, WORD(0))
