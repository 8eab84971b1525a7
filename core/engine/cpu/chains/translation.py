"""Translates a formula's Python source into vector instructions.

Both sides of every condition are computed, and each lane takes its own. So a formula may hold only
assignments, conditional expressions, early returns, and loops over constants, which are unrolled.
"""

import ast
import inspect
import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from gradloom.core.engine.cpu.chains.approximations import APPROXIMATIONS
from gradloom.core.engine.cpu.chains.lanes import Lanes, LaneWriter, Operand
from gradloom.core.engine.cpu.jit.vectors import absolute, copysign, multiply_add, where

_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitXor: ("^", operator.xor),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.And: ("&", operator.and_),
    ast.Or: ("|", operator.or_),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}
_INTRINSICS: dict[Any, str] = {
    math.sqrt: "sqrt",
    math.copysign: "copysign",
    copysign: "copysign",
    multiply_add: "fmuladd",
}

_Names = dict[str, Any]


@cache
def _definitions(module: str) -> dict[int, ast.FunctionDef]:
    """A module's functions, by their first line."""
    tree = ast.parse(Path(str(sys.modules[module].__file__)).read_text("utf-8"))
    outer = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    inner = [node for each in outer for node in each.body if isinstance(node, ast.FunctionDef)]
    return {min([n.lineno, *(d.lineno for d in n.decorator_list)]): n for n in outer + inner}


@cache
def _parsed(function: FunctionType) -> tuple[ast.FunctionDef, _Names]:
    """A function's source, and the names from outside that it can use."""
    definition = _definitions(function.__module__)[function.__code__.co_firstlineno]
    found = inspect.getclosurevars(function)
    return definition, {**found.builtins, **found.globals, **found.nonlocals}


class Translator:
    """Runs Python functions on Lanes. What depends on no lane is worked out at once."""

    def __init__(self, writer: LaneWriter) -> None:
        self._writer = writer
        self._guard: Lanes | None = None
        """The lanes that take the early return which is being translated."""

    def call(self, function: Any, *arguments: Any) -> Any:
        w = self._writer
        if not any(isinstance(argument, Lanes) for argument in arguments):
            with np.errstate(over="ignore"):
                return function(*arguments)
        first = arguments[0]
        if function is type:
            return np.dtype(first.dtype).type
        if isinstance(function, type):
            return w.cast(first, np.dtype(function).name)
        if function in (abs, absolute):
            return w.absolute(first)
        if function is where:
            return w.where(*arguments)
        if function in _INTRINSICS:
            return w.intrinsic(_INTRINSICS[function], *arguments)
        if not isinstance(function, FunctionType):
            if first.dtype == "float32" and function in APPROXIMATIONS:
                return self.call(APPROXIMATIONS[function], *arguments)
            return self._library_call(function.__name__, *arguments)
        definition, outer = _parsed(function)
        own = zip((parameter.arg for parameter in definition.args.args), arguments, strict=True)
        return self._run(definition.body, outer | dict(own))

    def _library_call(self, name: str, *arguments: Lanes) -> Lanes:
        """These are slow, so an early return makes none unless some lane takes it."""
        w = self._writer
        call = partial(w.library_call, name, *arguments)
        if self._guard is None:
            return call()
        return w.branch(w.any(self._guard), lambda: [call()], lambda: arguments[:1])[0]

    def _run(self, statements: Sequence[ast.stmt], names: _Names) -> Any:
        """What the statements return, if anything."""
        for index, statement in enumerate(statements):
            match statement:
                case ast.Return(ast.expr() as value):
                    return self._evaluate(value, names)
                case ast.Assign([target], value):
                    _bind(target, self._evaluate(value, names), names)
                case ast.If(test, [*_, ast.Return()] as body, []):
                    condition = self._evaluate(test, names)
                    outer, self._guard = self._guard, condition
                    early = self._run(body, dict(names))
                    self._guard = outer
                    rest = self._run(statements[index + 1 :], names)
                    return self._writer.where(condition, early, rest)
                case ast.For(target, items, body):
                    for item in self._evaluate(items, names):
                        _bind(target, item, names)
                        self._run(body, names)
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise NotImplementedError(f"A formula cannot hold `{ast.unparse(statement)}`.")
        return None

    def _evaluate(self, expression: ast.expr, names: _Names) -> Any:
        evaluate = partial(self._evaluate, names=names)
        match expression:
            case ast.Name(name):
                return names[name]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._binary(op, evaluate(left), evaluate(right))
            case ast.Call(ast.Attribute(value, "view"), [item]):
                return self._writer.view(evaluate(value), np.dtype(evaluate(item)).name)
            case ast.Call(function, arguments, []):
                return self.call(evaluate(function), *map(evaluate, arguments))
            case ast.Constant(number):
                return number
            case ast.Attribute(module, name):
                return getattr(evaluate(module), name)
            case ast.IfExp(test, body, orelse):
                return self._writer.where(evaluate(test), evaluate(body), evaluate(orelse))
            case ast.BoolOp(op, values):
                return reduce(partial(self._binary, op), map(evaluate, values))
            case ast.UnaryOp(ast.USub(), value):
                x = evaluate(value)
                return self._writer.negate(x) if isinstance(x, Lanes) else -x
            case ast.UnaryOp(ast.Not() | ast.Invert(), value):
                return self._writer.binary("^", evaluate(value), -1)
            case ast.Tuple(members):
                return tuple(map(evaluate, members))
        raise NotImplementedError(f"A formula cannot hold `{ast.unparse(expression)}`.")

    def _binary(self, op: ast.AST, left: Operand, right: Operand) -> Operand:
        w, (symbol, function) = self._writer, _OPERATORS[type(op)]
        if not isinstance(left, Lanes) and not isinstance(right, Lanes):
            return self.call(function, left, right)
        if symbol == "//":
            return w.floor_divide(left, right)
        if symbol == "%":
            return w.binary("-", left, w.binary("*", w.floor_divide(left, right), right))
        return w.binary(symbol, left, right)


def _bind(target: ast.expr, value: Any, names: _Names) -> None:
    if isinstance(target, ast.Tuple):
        for member, part in zip(target.elts, value, strict=True):
            _bind(member, part, names)
    else:
        assert isinstance(target, ast.Name)
        names[target.id] = value
