"""The Formula node type, which expands a parsed expression into primitives."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.errors import listed, suggestion
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Shape, ShapeError, TensorType, common_dtype, format_shape
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.formula.functions import FUNCTIONS, function_name
from gradloom.core.nodes.formula.parser import Term, parse, require_declared
from gradloom.core.nodes.formula.settings import Expression, Scalars, Starts, inputs_of
from gradloom.core.nodes.formula.tokens import FormulaError
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.weights import TRAINABLE

_LARGEST_FLOAT32 = 3.4028235e38


@node_type(
    "Formula",
    Family.ARITHMETIC,
    [
        Expression(
            "expression",
            "x * tanh(softplus(x))",
            "What it computes, written as in Python. Each name becomes an input, unless it is "
            "learnable.",
        ),
        Scalars(
            "learnable",
            (),
            "The names that training adjusts, each one number, with their starting values: "
            "a = 1, b = 0.",
        ),
        TRAINABLE,
    ],
    aliases=["Expression", "Equation", "Lambda", "Custom", "Function", "Math"],
)
def formula(
    b: NodeBuilder, *inputs: Value, expression: str, learnable: Starts, trainable: bool
) -> Value:
    """Computes an expression of your own, such as a * x^2 + sin(y)."""
    names = inputs_of({"expression": expression, "learnable": learnable})
    floats = [x.type for x in inputs if x.dtype is None or x.dtype in FLOATS]
    dtype = common_dtype(*floats) if floats else "float32"
    known, starts = dict(zip(names, inputs, strict=True)), dict(learnable)
    terms = list(_operands_first(parse(expression)))
    for name in dict.fromkeys(term.name for term in terms if term.name in starts):
        assert name is not None
        start = Initializer("constant", value=starts[name])
        known[name] = b.parameter(name, TensorType((), dtype), start, trainable)
    return _Expansion(b, known, dtype).of(terms)


def fault_in(settings: Mapping[str, Any], wired: Sequence[int]) -> NodeError | None:
    """What is wrong with a Formula's expression, or with its wires, whatever they carry."""
    expression, learnable = settings["expression"], dict(settings["learnable"])
    try:
        parse(expression)
        require_declared(expression, learnable)
    except FormulaError as error:
        where = f"at character {error.place.start + 1} of its expression"
        return NodeError(f"has a mistake {where}: {error}".removesuffix("."), place=error.place)
    names = inputs_of(settings)
    if max(wired, default=-1) >= len(names):
        inputs = f"only the inputs {listed(names)}" if names else "no input"
        return NodeError(f"has a wire too many: its expression names {inputs}")
    if empty := [name for port, name in enumerate(names) if port not in wired]:
        others = [*learnable, *(name for name in names if name not in empty)]
        hint = suggestion(empty[0], others) or (
            f" For a number that is learned, add '{empty[0]} = 1' to its setting learnable"
        )
        if function := function_name(empty[0]):
            hint = f" For the function, write {function}(x)"
        place = next((t.place for t in _operands_first(parse(expression)) if t.name in empty), None)
        complaint = f"has no wire into its input{'s' * (len(empty) > 1)} {listed(empty)}.{hint}"
        return NodeError(complaint, "unconnected-input", place)
    return None


def _operands_first(root: Term) -> Iterator[Term]:
    """Each term after its operands. A long sum is too deep for recursion."""
    pending = [(root, False)]
    seen: set[Term] = set()
    while pending:
        term, is_ready = pending.pop()
        if is_ready:
            yield term
        elif term not in seen:
            seen.add(term)
            pending += [(term, True), *((operand, False) for operand in term.operands[::-1])]


class _Expansion:
    """Builds terms in one float dtype. A condition counts as 1 or 0, and a number as one if not 0.

    Equal terms are built once, so that the analysis knows (x - 1) * (x - 1) for a square.
    """

    def __init__(self, b: NodeBuilder, known: Mapping[str, Value], dtype: str | None) -> None:
        self._b, self._known, self._dtype = b, known, dtype
        self._reduced_from: dict[Value, Shape] = {}
        """For a value that has lost an inner axis, the shape that it no longer lines up with."""

    def of(self, terms: Sequence[Term]) -> Value:
        b, values, built = self._b, dict[Term, Value](), dict[Hashable, Value]()
        for term in terms:
            operands, start = [values[operand] for operand in term.operands], len(b.ops)
            key = repr(term.number), term.name, id(term.function), *operands, *term.options.values()
            if key not in built:
                built[key] = self._build(term, operands)
                b.paddings.follow(b.ops[start:])
                b.places.update((op.result, term.place) for op in b.ops[start:])
            values[term] = built[key]
        return b.cast(values[terms[-1]], self._dtype)

    def _build(self, term: Term, operands: Sequence[Value]) -> Value:
        b, function = self._b, term.function
        if term.name is not None:
            return self._known[term.name]
        if function is None:
            return self._number(term)
        start, conditions = len(b.ops), function.conditions
        typed = [self._condition(x) for x in operands[:conditions]]
        typed += [b.cast(x, self._dtype) for x in operands[conditions:]]
        b.paddings.follow(b.ops[start:])
        try:
            if function is not FUNCTIONS["matmul"]:
                self._require_aligned(operands)
            result = function.expand(b, *typed, **term.options)
        except ShapeError as error:
            shapes = " and ".join(format_shape(x.shape) for x in operands)
            complaint = f"cannot compute {term.place.text!r:.80} of {shapes}: {error}"
            raise NodeError(complaint, "shape-mismatch", term.place) from None
        for x in operands:
            if result.rank == x.rank - 1 and term.options.get("axis") not in (None, 0, -x.rank):
                self._reduced_from[result] = x.shape
            elif x in self._reduced_from and result.shape == x.shape:
                self._reduced_from[result] = self._reduced_from[x]
        return result

    def _require_aligned(self, operands: Sequence[Value]) -> None:
        """Refuse x - mean(x, axis=-1), which would run on a square x and pair rows with columns."""
        if any(self._reduced_from.get(x) == other.shape for x in operands for other in operands):
            raise ShapeError("their axes do not line up. Give the reduction keepdims=True")

    def _number(self, term: Term) -> Value:
        assert term.number is not None
        if self._dtype not in (None, "float64") and _LARGEST_FLOAT32 < abs(term.number) < math.inf:
            complaint = f"has the number {term.number:.3g}, which is too large for {self._dtype}"
            raise NodeError(complaint, place=term.place)
        return self._b.constant(term.number, self._dtype)

    def _condition(self, x: Value) -> Value:
        b = self._b
        return x if x.dtype == "bool" else b.apply("absolute", b.cast(x, self._dtype)) > 0
