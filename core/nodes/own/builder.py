"""What a user's function works with: its tensors, and the builder `b`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.base.errors import suggestion
from gradloom.core.ir.primitives.elementwise import FUNCTIONS
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import map_tree
from gradloom.core.ir.types import Dim, Shape, ShapeError, TensorType
from gradloom.core.nodes.declaration import NODE_TYPES, Family, NodeBuilder
from gradloom.core.nodes.initializers import SCHEMES, Initializer
from gradloom.core.nodes.own.inner import expand_inner
from gradloom.core.nodes.products import matmul
from gradloom.core.nodes.weights import TRAINABLE, fixed_length

Operand: TypeAlias = "Tensor | float | Array"
Axes: TypeAlias = int | Sequence[int] | None

_NO_NUMBERS = "a tensor holds no numbers while the node is built"


def _operator(name: str, is_mirrored: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def operator(x: Tensor, other: Operand) -> Tensor:
        return x._b.apply(name, *((other, x) if is_mirrored else (x, other)))

    return operator


class Tensor:
    """Stands for a tensor that will be computed. It has a shape and a dtype, but no numbers."""

    __array_priority__ = 100  # so that NumPy's operators leave it to ours

    def __init__(self, b: OwnBuilder, value: Value) -> None:
        self._b, self._value = b, value

    @property
    def shape(self) -> Shape:
        """An axis whose length is not fixed, such as the batch, may be a name."""
        return self._value.shape

    @property
    def dtype(self) -> str | None:
        return self._value.dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __rpow__ = _operator("power", True)

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None else self._b.apply("equal", self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None else ~(self == other)

    __hash__ = object.__hash__

    def __pow__(self, exponent: Operand) -> Tensor:
        is_square = isinstance(exponent, Real) and exponent == 2
        return self * self if is_square else self._b.apply("power", self, exponent)

    def __matmul__(self, other: Operand) -> Tensor:
        return self._b.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return self._b.matmul(other, self)

    def __neg__(self) -> Tensor:
        return self._b.apply("negate", self)

    def __abs__(self) -> Tensor:
        return self._b.abs(self)

    def __invert__(self) -> Tensor:
        return self._b._tensor("Not", self)

    def __getitem__(self, index: object) -> Tensor:
        parts: list[Any] = list(index) if isinstance(index, tuple) else [index]
        if not all(p is None or p is ... or isinstance(p, Integral | slice) for p in parts):
            raise TypeError("an index is made of whole numbers, ranges, None and ...")
        spare = len(self.shape) - sum(p is not None and p is not ... for p in parts)
        if spare < 0 or parts.count(...) > 1:
            raise ShapeError("its index names more axes than there are")
        x, axis = self, 0
        for part in parts:
            if part is ...:
                axis += spare
            elif part is None:
                x, axis = x._with_shape((*x.shape[:axis], 1, *x.shape[axis:])), axis + 1
            elif isinstance(part, slice):
                x, axis = x._range(axis, part), axis + 1
            else:
                x = x._entry(axis, int(part))
        return x

    def _range(self, axis: int, part: slice) -> Tensor:
        if part == slice(None):
            return self
        step = 1 if part.step is None else part.step
        ends = {"start": part.start, "stop": part.stop, "step": step}
        return self._b._tensor("SliceRange", self, axis=axis, **ends)

    def _entry(self, axis: int, index: int) -> Tensor:
        if isinstance(length := self.shape[axis], int) and not -length <= index < length:
            raise ShapeError(f"axis {axis} has no entry {index}")
        b, start = self._b._inner, index % length if isinstance(length, int) else index
        return Tensor(self._b, b.drop_axes(b.narrow(self._value, axis, start, 1), [axis]))

    def _with_shape(self, shape: Shape) -> Tensor:
        return Tensor(self._b, self._b._inner.reshape(self._value, shape))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{_NO_NUMBERS}, so `if`, `max` and `min` cannot test it. Use b.where")

    def __float__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{_NO_NUMBERS}, so math and NumPy cannot read it. Use b.exp and the like")

    __array__ = __iter__ = __float__

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"


def _function(name: str) -> Callable[..., Tensor]:
    return lambda b, *operands: b.apply(name, *operands)


def _reduction(type_name: str) -> Callable[..., Tensor]:
    def reduce(b: OwnBuilder, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        return b._tensor(type_name, x, axes=axes, keepdims=keepdims)

    return reduce


class OwnBuilder:
    """The `b` of a user's function: functions, weights and built-in nodes."""

    def __init__(self, inner: NodeBuilder, inputs: Sequence[Value], trainable: bool) -> None:
        self._inner, self._trainable = inner, trainable
        self._float = next((x.dtype for x in inputs if x.dtype in (*FLOATS, None)), "float32")
        self._weights: set[str] = set()
        self._nodes: Counter[str] = Counter()
        self._followed = len(inner.ops)

    abs, sqrt, exp, log = map(_function, ("absolute", "sqrt", "exp", "log"))
    sin, cos, erf, sign = map(_function, ("sin", "cos", "erf", "sign"))
    tanh, sigmoid, softplus, relu = map(_function, ("tanh", "sigmoid", "softplus", "relu"))
    maximum, minimum, where = map(_function, ("maximum", "minimum", "select"))
    sum, mean, max, min = map(_reduction, ("Sum", "Mean", "Max", "Min"))

    def apply(self, name: str, *operands: Operand) -> Tensor:
        """One of the engine's elementwise functions."""
        if name not in FUNCTIONS:
            raise ValueError(f"there is no function '{name}'.{suggestion(name, FUNCTIONS)}")
        function = FUNCTIONS[name]
        if len(operands) != len(function.partials):
            raise TypeError(f"{name} takes {len(function.partials)} values, not {len(operands)}")
        condition = self._values(operands[:1]) if function.takes_condition else []
        values = self._values(operands[len(condition) :], "bool" not in function.dtypes)
        return Tensor(self, self._inner.apply(name, *condition, *values))

    def matmul(self, left: Operand, right: Operand) -> Tensor:
        return Tensor(self, matmul(self._inner, *self._values([left, right], True)))

    def reshape(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self._tensor("Reshape", x, shape=shape)

    def concat(self, parts: Sequence[Tensor], axis: int = -1) -> Tensor:
        return self._tensor("Concat", *parts, axis=axis)

    def weight(
        self, name: str, shape: Dim | Sequence[Dim] = (), start: float | str = "default"
    ) -> Tensor:
        """A tensor that training adjusts. It starts at a number, or by a scheme such as "he"."""
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError('b.weight takes a name first, as in b.weight("slope", start=0.25)')
        given = [shape] if isinstance(shape, Integral | str) else list(shape)  # type: ignore[arg-type]
        if not all(isinstance(n, str) or (isinstance(n, Integral) and n > 0) for n in given):
            raise ShapeError(f"the lengths of the weight '{name}' must be whole numbers from 1")
        lengths = tuple(
            fixed_length(n if isinstance(n, str) else int(n), f"each axis of '{name}'")
            for n in given
        )
        if isinstance(start, str):
            if start not in SCHEMES:
                raise ValueError(f"start must be a number, or one of {', '.join(SCHEMES)}")
            fans = (1, *lengths[-1:], *lengths)[-2:] if lengths else (1, 1)
            initializer = Initializer(start, *fans)
        else:
            initializer = Initializer("constant", value=float(start))
        if name in self._weights:
            raise ValueError(f"it has two weights named '{name}'")
        self._weights.add(name)
        tensor = TensorType(lengths, self._float)
        return Tensor(self, self._inner.parameter(name, tensor, initializer, self._trainable))

    def node(self, type_name: str, /, *inputs: Operand, **settings: object) -> Any:
        """The output of another node type, such as Dense. Its weights become this node's."""
        if (declared := NODE_TYPES.get(type_name)) is None:
            hint = suggestion(str(type_name), NODE_TYPES)
            raise ValueError(f"there is no node type '{type_name}'.{hint}")
        if declared.family is Family.STRUCTURE or type_name in ("Input", "Output", "WeightOf"):
            raise ValueError(f"a {type_name} cannot be inside a node")
        most = len(inputs) if declared.more_ports else len(declared.ports)
        if not declared.required_ports <= len(inputs) <= most:
            raise TypeError(f"{type_name} takes the inputs: {', '.join(declared.ports) or 'none'}")
        stem = type_name.lower()
        self._nodes[stem] += 1
        name = stem if self._nodes[stem] == 1 else f"{stem}_{self._nodes[stem]}"
        stored = declared.defaults() | declared.validate(name, settings)
        for key, setting in declared.settings.items():
            if (expected := setting.problem(stored[key])) is not None:
                raise ValueError(f"the {key} of its {type_name} must be {expected}")
        if TRAINABLE.name in stored:
            stored[TRAINABLE.name] &= self._trainable
        b, operands = self._inner, self._values(inputs)
        b.paddings.follow(b.ops[self._followed :])
        result = expand_inner(b, declared, name, self._nodes.total(), operands, stored)
        self._followed = len(b.ops)
        return map_tree(lambda value: Tensor(self, value), result)

    def value_of(self, tensor: Tensor) -> Value:
        if tensor._b is not self:
            raise ShapeError("it uses a tensor that was kept from another node")
        return tensor._value

    def _tensor(self, type_name: str, /, *inputs: Operand, **settings: object) -> Tensor:
        result: Tensor = self.node(type_name, *inputs, **settings)
        return result

    def _values(self, operands: Sequence[Operand], as_numbers: bool = False) -> list[Value]:
        """Numbers take the tensors' dtype, and so do bools where numbers are needed."""
        tensors = [x for x in operands if isinstance(x, Tensor)]
        dtype = next((x.dtype for x in tensors if x.dtype != "bool"), self._float)
        values = []
        for x in operands:
            if isinstance(x, Tensor):
                is_cast = as_numbers and x.dtype == "bool"
                value = self.value_of(x)
                values.append(self._inner.cast(value, dtype) if is_cast else value)
            elif isinstance(x, Real | np.ndarray | list | tuple):
                values.append(self._inner.constant(x, dtype))
            elif isinstance(x, str):
                raise TypeError(f"'{x}' is no number. An axis of that name has no fixed length")
            else:
                raise TypeError(f"expected a tensor or a number, not {x!r:.60}")
        return values

    def __getattr__(self, name: str) -> NoReturn:
        hint = suggestion(name, [own for own in dir(self) if not own.startswith("_")])
        advice = hint or ' For a built-in node, use b.node("Name", x).'
        raise AttributeError(f"the builder has no '{name}'.{advice}")
