"""Writes LLVM's vector instructions, which numba does not expose."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gradloom.core.engine.cpu.target import HAS_MASKS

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

    def splat(self, scalar: Code) -> Code:
        first = self.builder.insert_element(self.zeros, scalar, INDEX(0))
        return self.shuffle(first, first, [0] * self.lanes)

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
        limit = b.select(b.icmp_signed("<", count, WORD(self.lanes)), count, WORD(self.lanes))
        indices = ir.Constant(numbers.type, list(range(self.lanes)))
        return b.icmp_signed("<", indices, numbers.splat(b.trunc(limit, INDEX)))


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Code) -> Code:
    prototype = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}"), operands
    )
