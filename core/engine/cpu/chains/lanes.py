"""Writes arithmetic on vectors as the text of LLVM's IR, by NumPy's rules for dtypes.

Text is several times quicker to write than llvmlite's objects are.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

ELEMENTS = {
    "bool": "i1",
    "uint8": "i8",
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (32, 64)},
    "float32": "float",
    "float64": "double",
}
"""LLVM's name for each dtype."""

# Each operator's instruction for floats, for signed integers, and for unsigned ones and bools.
_INSTRUCTIONS = {
    "+": ("fadd", "add", "add"),
    "-": ("fsub", "sub", "sub"),
    "*": ("fmul", "mul", "mul"),
    "/": ("fdiv", "sdiv", "udiv"),
    "&": ("", "and", "and"),
    "|": ("", "or", "or"),
    "^": ("", "xor", "xor"),
    "<<": ("", "shl", "shl"),
    ">>": ("", "ashr", "lshr"),
    "==": ("fcmp oeq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne"),
    "<": ("fcmp olt", "icmp slt", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule"),
    ">": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    ">=": ("fcmp oge", "icmp sge", "icmp uge"),
}


class Lanes(NamedTuple):
    """A vector in the IR."""

    name: str
    dtype: str


Operand: TypeAlias = Any
"""Lanes, or a number for every lane. A plain Python number takes the other operands' dtype."""


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


def is_signed(dtype: str) -> bool:
    return dtype.startswith("int")


def _bits(dtype: str) -> int:
    return 1 if dtype == "bool" else 8 * np.dtype(dtype).itemsize


@cache
def _promoted(*dtypes: Any) -> str:
    return str(np.result_type(*dtypes).name)


class LaneWriter:
    """Collects a function's instructions. All of its vectors have `count` lanes."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._block = "entry"
        self._known: dict[str, Lanes] = {}

    def type(self, dtype: str) -> str:
        return f"<{self.count} x {ELEMENTS[dtype]}>"

    def typed(self, x: Lanes) -> str:
        return f"{self.type(x.dtype)} {x.name}"

    def write(self, instruction: str) -> str:
        """Adds an instruction that has a result, and gives the result's name."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, result: str, function: str, *arguments: tuple[str, str]) -> str:
        """The text of a call, whose function it declares. An argument is a type and a value."""
        self.declarations.add(f"declare {result} @{function}({', '.join(t for t, _ in arguments)})")
        return f"call {result} @{function}({', '.join(map(' '.join, arguments))})"

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._block = label

    def continue_in(self, label: str) -> None:
        self.lines.append(f"br label %{label}")
        self.start_block(label)

    def branch(
        self,
        condition: str,
        if_true: Callable[[], Sequence[Lanes]],
        if_false: Callable[[], Sequence[Lanes]],
    ) -> list[Lanes]:
        """Runs one of two pieces of code, for all lanes, and gives that one's results."""
        label, known, arms = f"branch{len(self.lines)}", self._known, []
        self.lines.append(f"br i1 {condition}, label %{label}.true, label %{label}.false")
        for side, write_arm in ("true", if_true), ("false", if_false):
            self.start_block(f"{label}.{side}")
            self._known = dict(known)
            arms.append((write_arm(), self._block))
            self.lines.append(f"br label %{label}.end")
        self.start_block(f"{label}.end")
        self._known = known
        (firsts, first_block), (seconds, second_block) = arms
        return [
            self.compute(
                f"phi {self.type(a.dtype)} [{a.name}, %{first_block}], [{b.name}, %{second_block}]",
                a.dtype,
            )
            for a, b in zip(firsts, seconds, strict=True)
        ]

    def compute(self, instruction: str, dtype: str) -> Lanes:
        """The result of an instruction without effects, which is written only once."""
        if instruction not in self._known:
            self._known[instruction] = Lanes(self.write(instruction), dtype)
        return self._known[instruction]

    def cast(self, x: Operand, dtype: str) -> Lanes:
        if not isinstance(x, Lanes):
            return self._constant(np.array(x).astype(dtype).item(), dtype)
        if ELEMENTS[x.dtype] == ELEMENTS[dtype]:
            return Lanes(x.name, dtype)
        if dtype == "bool":
            return self.binary("!=", x, 0)
        grows = _bits(dtype) > _bits(x.dtype)
        if is_float(x.dtype) and is_float(dtype):
            conversion = "fpext" if grows else "fptrunc"
        elif is_float(x.dtype):
            conversion = "fptosi" if is_signed(dtype) else "fptoui"
        elif is_float(dtype):
            conversion = "sitofp" if is_signed(x.dtype) else "uitofp"
        else:
            conversion = ("sext" if is_signed(x.dtype) else "zext") if grows else "trunc"
        return self.compute(f"{conversion} {self.typed(x)} to {self.type(dtype)}", dtype)

    def _constant(self, number: Any, dtype: str) -> Lanes:
        text = "0x" + struct.pack(">d", number).hex() if is_float(dtype) else str(number).lower()
        return Lanes(f"splat ({ELEMENTS[dtype]} {text})", dtype)

    def view(self, x: Lanes, dtype: str) -> Lanes:
        if x.dtype == dtype:
            return x
        return self.compute(f"bitcast {self.typed(x)} to {self.type(dtype)}", dtype)

    def _alike(self, *operands: Operand) -> list[Lanes]:
        dtype = _promoted(*(x.dtype for x in operands if isinstance(x, Lanes | np.generic)))
        return [self.cast(x, dtype) for x in operands]

    def binary(self, symbol: str, left: Operand, right: Operand) -> Lanes:
        """One of Python's operators. With integers, `/` rounds towards zero."""
        left, right = self._alike(left, right)
        dtype = left.dtype
        instruction = _INSTRUCTIONS[symbol][0 if is_float(dtype) else 1 if is_signed(dtype) else 2]
        result = "bool" if "cmp" in instruction else dtype
        return self.compute(f"{instruction} {self.typed(left)}, {right.name}", result)

    def floor_divide(self, left: Lanes, right: Lanes) -> Lanes:
        """Of integers. Lanes whose divisor could trap, which is 0 or -1, divide by 1 instead."""
        traps = self.binary("==", right, 0)
        if is_signed(right.dtype):
            traps = self.binary("|", traps, self.binary("==", right, -1))
        right = self.where(traps, 1, right)
        quotient = self.binary("/", left, right)
        is_inexact = self.binary("!=", self.binary("*", quotient, right), left)
        is_negative = self.binary("<", self.binary("^", left, right), 0)
        return self.binary("-", quotient, self.binary("&", is_inexact, is_negative))

    def negate(self, x: Lanes) -> Lanes:
        if is_float(x.dtype):
            return self.compute(f"fneg {self.typed(x)}", x.dtype)
        return self.binary("-", 0, x)

    def absolute(self, x: Lanes) -> Lanes:
        if is_float(x.dtype):
            return self.intrinsic("fabs", x)
        return self.where(self.binary("<", x, 0), self.negate(x), x)

    def where(self, condition: Lanes, if_true: Operand, if_false: Operand) -> Lanes:
        choices = self._alike(if_true, if_false)
        operands = ", ".join(map(self.typed, (self.cast(condition, "bool"), *choices)))
        return self.compute(f"select {operands}", choices[0].dtype)

    def intrinsic(self, name: str, *operands: Operand) -> Lanes:
        """One of LLVM's functions of floats."""
        alike = self._alike(*operands)
        dtype = alike[0].dtype
        kind, function = self.type(dtype), f"llvm.{name}.v{self.count}f{_bits(dtype)}"
        return self.compute(self.call(kind, function, *((kind, x.name) for x in alike)), dtype)

    def library_call(self, name: str, *operands: Operand) -> Lanes:
        """One of the C library's functions of doubles, called for each lane in turn."""
        alike = self._alike(*operands)
        wide, result = [self.cast(x, "float64") for x in alike], Lanes("poison", "float64")
        for lane in range(self.count):
            taken = [self.write(f"extractelement {self.typed(x)}, i32 {lane}") for x in wide]
            value = self.write(self.call("double", name, *(("double", x) for x in taken)))
            insertion = f"insertelement {self.typed(result)}, double {value}, i32 {lane}"
            result = self.compute(insertion, "float64")
        return self.cast(result, alike[0].dtype)

    def any(self, mask: Lanes) -> str:
        """Whether any lane is true, as a condition for `branch`."""
        bits = self.write(f"bitcast {self.typed(mask)} to i{self.count}")
        return self.write(f"icmp ne i{self.count} {bits}, 0")
