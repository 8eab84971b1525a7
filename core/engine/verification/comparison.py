"""Builds a case's program, runs it on two engines, and compares all that it computed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import INTEGERS, Array, numpy_dtype
from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.base import Engine
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.differentiate import backpropagate
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Program, Value
from gradloom.core.ir.types import TensorType

# 16-bit floats run on the float32 kernels, and are checked through their casts.
FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, *INTEGERS)
STORED = (*NUMBERS, "bool")

_TOLERANCES = {"float32": 2e-5, "float64": 1e-12}


class CaseBuilder(Builder):
    """A builder with random operands. `large` cases span many blocks, as races need."""

    def __init__(self, large: bool) -> None:
        super().__init__(fuses=True)
        self.large = large
        self.arrays: dict[Variable, Array] = {}
        self._generator = np.random.default_rng(0)
        self._operands: list[Value] = []

    def sized(self, small: int, large: int) -> int:
        return large if self.large else small

    def holding(self, array: Array) -> Variable:
        variable = Variable(len(self.arrays), TensorType(array.shape, array.dtype.name))
        self.arrays[variable] = array
        return variable

    def draw(self, shape: Sequence[int], dtype: str, low: float = -2, high: float = 2) -> Array:
        drawn = self._generator.uniform(low, high, shape)
        if dtype == "bool":
            return np.asarray(drawn > (low + high) / 2)
        drawn = np.abs(drawn) if dtype.startswith("u") else drawn
        return np.asarray(drawn).astype(numpy_dtype(dtype))

    def random(self, shape: Sequence[int], dtype: str, low: float = -2, high: float = 2) -> Value:
        self._operands.append(self.read(self.holding(self.draw(shape, dtype, low, high))))
        return self._operands[-1]

    def with_gradients(self, *results: Value) -> list[Value]:
        """The results, and the operands' gradients for random upstream ones."""
        ops, operands = list(self.ops), [v for v in self._operands if v.type.may_be_float]
        floats = [result for result in results if result.type.may_be_float]
        seeds = [(v, self.random(v.type.lengths, str(v.dtype))) for v in floats]
        gradients = backpropagate(self, ops, seeds, operands)
        return [*results, *(gradients[v] for v in operands if v in gradients)]


@dataclass(frozen=True)
class VerificationCase:
    name: str
    build: Callable[[CaseBuilder], Sequence[Value]]
    repeats: int = 1

    def program(self, large: bool) -> tuple[Program, dict[Variable, Array]]:
        b = CaseBuilder(large)
        return b.finish(dict(enumerate(self.build(b)))), b.arrays


def for_dtypes(
    name: str, build: Callable[[str, CaseBuilder], Sequence[Value]], dtypes: Sequence[str]
) -> Iterator[VerificationCase]:
    for dtype in dtypes:
        yield VerificationCase(f"{name} {dtype}", partial(build, dtype))


@dataclass(frozen=True)
class Comparison:
    name: str
    passed: bool
    detail: str


def compare(
    case: VerificationCase,
    reference: Callable[[], Engine[Any]],
    candidate: Callable[[], Engine[Any]],
    large: bool,
) -> Comparison:
    program, arrays = case.program(large)
    expected = _run(reference(), program, arrays, case.repeats)
    try:
        found = _run(candidate(), program, arrays, case.repeats)
    except DeviceError as error:
        return Comparison(case.name, False, str(error))
    if isinstance(expected, str) or isinstance(found, str):
        said = found if isinstance(found, str) else "It reported no error."
        return Comparison(case.name, isinstance(found, str) and found == expected, said)
    errors = [(_error(a, c), a.dtype.name) for a, c in zip(expected, found, strict=True)]
    passed = all(error <= _TOLERANCES.get(dtype, 0) for error, dtype in errors)
    return Comparison(case.name, passed, f"It differs from the reference by {max(errors)[0]:.1e}.")


def _run(
    engine: Engine[Any], program: Program, arrays: dict[Variable, Array], repeats: int
) -> list[Array] | str:
    """Every output and variable afterwards, or the message of the fault."""
    for variable, array in arrays.items():
        engine.write(variable, array)
    routine = engine.load(program)
    try:
        routine.run(repeats)
    except KernelFaultError as fault:
        return str(fault)
    return [*routine.outputs().values(), *map(engine.read, arrays)]


def _error(expected: Array, found: Array) -> float:
    """The largest difference, relative to the largest value. Non-finite values must be the same."""
    if expected.dtype.name not in _TOLERANCES:
        return 0.0 if np.array_equal(expected, found) else np.inf
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], found[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(expected[finite] - found[finite]).max(initial=0)
    scale = max(float(np.abs(expected[finite]).max(initial=0)), 1e-30)
    return float(difference) / scale if np.isfinite(difference) else np.inf
