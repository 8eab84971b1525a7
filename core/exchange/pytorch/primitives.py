"""Writes a node that has no translation of its own from its primitives, as one formula."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from gradloom.core.base.dtypes import FLOATS, HALVES, Array
from gradloom.core.exchange.pytorch.layers import LAYERS
from gradloom.core.exchange.pytorch.spelling import (
    TAKEN_FROM_ATTRIBUTES,
    Code,
    Namespace,
    call,
    literal,
    sizes,
    torch_dtype,
    unless,
    unusual_dtype,
)
from gradloom.core.exchange.pytorch.step import NodeStep, Operand, Weight
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather, Iota
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Mean, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Constant
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import (
    Convolution,
    MaxPool,
    SumPool,
    TransposedConvolution,
)
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.trees import flatten
from gradloom.core.ir.types import UNKNOWN_LENGTH, Dim
from gradloom.core.lowering.lowered import Leaf, Lowered
from gradloom.core.nodes.declaration import InnerNode, Result

Translate = Callable[[str, NodeStep, Sequence[str], Mapping[str, object]], str]
"""Takes a type that has a translation, its step, its operands and its settings."""

_LONGEST_INLINED = 60


class _Binding(IntEnum):
    """How tightly an expression holds together, in Python's order."""

    ANY = 0
    COMPARISON = 1
    BITS = 2
    SUM = 3
    PRODUCT = 4
    SIGN = 5
    POWER = 6
    ATOM = 7


_OPERATORS = {
    "add": ("+", _Binding.SUM),
    "subtract": ("-", _Binding.SUM),
    "multiply": ("*", _Binding.PRODUCT),
    "divide": ("/", _Binding.PRODUCT),
    "power": ("**", _Binding.POWER),
    "integer_power": ("**", _Binding.POWER),
    "equal": ("==", _Binding.COMPARISON),
    "less": ("<", _Binding.COMPARISON),
    "less_equal": ("<=", _Binding.COMPARISON),
    "bitwise_and": ("&", _Binding.BITS),
    "bitwise_or": ("|", _Binding.BITS),
    "bitwise_xor": ("^", _Binding.BITS),
    "shift_left": ("<<", _Binding.BITS),
    "shift_right": (">>", _Binding.BITS),
}
_MIRRORED = {"<": ">", "<=": ">="}
_FUNCTIONS = {
    **{name: f"torch.{name}" for name in ("maximum", "minimum", "sign", "floor", "sin", "cos")},
    **{name: f"torch.{name}" for name in ("erf", "log1p", "sqrt", "exp", "expm1", "log", "tanh")},
    "sigmoid": "torch.sigmoid",
    "absolute": "torch.abs",
    "nearest": "torch.round",
    "remainder": "torch.fmod",
    "integer_remainder": "torch.fmod",
    "softplus": "F.softplus",
    "relu": "F.relu",
}
_LOSSES = {
    "binary_cross_entropy": "F.binary_cross_entropy",
    "logit_cross_entropy": "F.binary_cross_entropy_with_logits",
}


class UntranslatableError(Exception):
    """A primitive that cannot be written. Its text goes on from the node's name."""


class _Term(NamedTuple):
    text: str
    binding: _Binding = _Binding.ATOM
    is_number: bool = False
    """Whether it is a Python number, and no tensor."""

    def within(self, binding: int) -> Code:
        return Code(self.text if self.binding >= binding else f"({self.text})")


def producers(ops: Sequence[Op]) -> Iterator[tuple[Value, Op]]:
    """Each value with the operation that yields it, also inside loops."""
    for op in ops:
        yield from ((result, op) for result in op.results)
        if isinstance(loop := op.primitive, Loop):
            for block in filter(None, (loop.condition, loop.body)):
                yield from producers(block.ops)


class FromPrimitives:
    """Writes one node. What is used once is written in place, and the rest gets a variable."""

    def __init__(
        self,
        step: NodeStep,
        operands: Mapping[Value, str],
        lowered: Lowered,
        made_by: Mapping[Value, Op],
        translate: Translate,
        translated: Container[str],
    ) -> None:
        self._step, self._made_by, self._translate = step, made_by, translate
        self._operands, self._builder = operands, lowered.builder
        self._inner = {v: n for v, n in lowered.builder.inner_nodes.items() if n.type in translated}
        self._leaves = {lowered.leaf_values[leaf.key]: leaf for leaf in step.leaves.values()}
        self._terms = {value: _Term(name) for value, name in operands.items()}

    def expression(self, result: Result) -> str:
        results: list[Value] = flatten(result)
        order = self._needed(results)
        uses = Counter([*results, *(source for v in order for source in self._sources(v))])
        inner = self._inner
        theirs = {stored for v in order if v in inner for stored in inner[v].stored.values()}
        self._hold({value: leaf for value, leaf in self._leaves.items() if value not in theirs})
        for value in order:
            if value in self._terms:
                continue
            if (padding := self._builder.paddings.masks.get(value)) is not None:
                self._terms[value] = _Term(self._step.kept(padding), _Binding.ANY)
                self._name(value, "kept")
                continue
            if value in inner:
                self._inner_node(inner[value])
                continue
            self._terms[value] = term = self._operation(self._made_by[value])
            if uses[value] > 1 or (len(term.text) > _LONGEST_INLINED and value not in results):
                self._name(value)
        expression, before = self._nested(result), self._step.before
        if before and isinstance(result, Value) and before[-1].startswith(f"{expression} = "):
            return before.pop().partition(" = ")[2]
        return expression

    def _nested(self, result: Result) -> str:
        if isinstance(result, Value):
            return self._tensor(result).text
        return literal(tuple(Code(self._nested(member)) for member in result))

    def _sources(self, value: Value) -> Sequence[Value]:
        masks = self._builder.paddings.masks
        if value in self._operands or value in self._leaves or value in masks:
            return ()
        if value in self._inner:
            return self._inner[value].operands
        if value not in self._made_by:
            raise UntranslatableError("reads a tensor that is not among its inputs")
        return self._made_by[value].operands

    def _needed(self, results: Sequence[Value]) -> list[Value]:
        """The values that the results depend on, each after its sources."""
        order: list[Value] = []
        seen: set[Value] = set()
        pending = [(value, False) for value in reversed(results)]
        while pending:
            value, is_ready = pending.pop()
            if is_ready:
                order.append(value)
            elif value not in seen:
                seen.add(value)
                pending += [(value, True), *((v, False) for v in reversed(self._sources(value)))]
        return order

    def _name(self, value: Value, wish: str = "term") -> None:
        """Put the value in a variable, unless it is a name or a number already."""
        term = self._terms[value]
        if not (term.is_number or term.text.replace(".", "_").isidentifier()):
            name = self._step.variables.claim(wish)
            self._step.before.append(f"{name} = {term.text}")
            self._terms[value] = _Term(name)

    def _tensor(self, value: Value) -> _Term:
        term = self._terms[value]
        if not term.is_number:
            return term
        return _Term(call("torch.tensor", Code(term.text), dtype=torch_dtype(value.dtype)))

    def _hold(self, leaves: Mapping[Value, Leaf]) -> None:
        if not leaves:
            return
        names = Namespace(TAKEN_FROM_ATTRIBUTES)
        parts = {value: names.claim(leaf.key.part or "weight") for value, leaf in leaves.items()}
        weights = {parts[value]: Weight(leaf) for value, leaf in leaves.items()}
        module = replace(self._step, leaves={}).hold("nn.Module()", weights)
        for value, leaf in leaves.items():
            if leaf.is_parameter:
                held = call(
                    "nn.Parameter", _start(leaf), requires_grad=unless(leaf.trainable, True)
                )
                self._step.setup.append(f"{module}.{parts[value]} = {held}")
            else:
                self._step.setup.append(
                    call(f"{module}.register_buffer", parts[value], _start(leaf))
                )
            self._terms[value] = _Term(f"{module}.{parts[value]}")

    def _inner_node(self, node: InnerNode) -> None:
        """A built-in node keeps its own translation, and with it its behaviour in training."""
        operands = []
        for value in node.operands:
            self._terms[value] = self._tensor(value)
            self._name(value)
            paddings = self._builder.paddings.of(value)
            operands.append(Operand.of(self._terms[value].text, value, paddings))
        leaves = {part: self._leaves[value] for part, value in node.stored.items()}
        step = replace(self._step, name=f"{self._step.name}_{node.name}", leaves=leaves)
        expression = self._translate(node.type, step, operands, node.settings)
        name = step.variables.claim(node.name)
        step.before.append(f"{name} = {expression}")
        if isinstance(node.result, Value):
            self._terms[node.result] = _Term(name)
        else:
            members: list[Value] = flatten(node.result)
            self._terms |= {value: _Term(f"{name}[{i}]") for i, value in enumerate(members)}

    def _operation(self, op: Op) -> _Term:
        dtype, first = op.result.dtype, next(iter(op.operands), None)
        match op.primitive:
            case Constant(array):
                return self._constant(array, dtype or "float32")
            case Elementwise(function):
                return self._elementwise(function.name, op.operands)
            case MatMul():
                return self._infix("@", _Binding.PRODUCT, *op.operands)
            case Sum(()) | Extreme(_, ()):
                return self._terms[op.operands[0]]
            case Reshape(shape) if first is not None and first.shape == shape:
                return self._terms[first]
            case Cast() if first is not None and first.dtype == dtype and dtype in HALVES:
                return self._terms[first]  # PyTorch has rounded it already
            case Broadcast(shape) if first is not None and self._terms[first].is_number:
                lengths, number = tuple(map(self._length, shape)), Code(self._terms[first].text)
                typed = torch_dtype(dtype)
                return _Term(call("torch.full", lengths, number, dtype=typed, device=self._device))
        return _Term(self._call(op, [self._tensor(value) for value in op.operands]))

    def _call(self, op: Op, terms: Sequence[_Term]) -> str:
        x, dtype = terms[0].within(_Binding.ATOM) if terms else "", torch_dtype(op.result.dtype)
        operands = [Code(term.text) for term in terms]
        match op.primitive:
            case Iota(tensor):
                length = self._length(tensor.shape[0])
                return call("torch.arange", length, dtype=dtype, device=self._device)
            case Cast():
                return call(f"{x}.to", dtype)
            case Detach():
                return f"{x}.detach()"
            case Reshape(shape):
                one_is_open = sum(isinstance(length, str) for length in shape) == 1
                lengths = [
                    -1 if one_is_open and isinstance(n, str) else self._length(n) for n in shape
                ]
                return call(f"{x}.reshape", *sizes(lengths))
            case Transpose(axes):
                return call(f"{x}.permute", *axes)
            case Broadcast(shape):
                given = (None,) * (len(shape) - op.operands[0].rank) + op.operands[0].shape
                pairs = zip(given, shape, strict=True)
                return call(f"{x}.expand", *(-1 if a == c else self._length(c) for a, c in pairs))
            case Slice(axis, start, int(length), step):
                if step < 0:  # PyTorch slices forwards only
                    x, start = f"{x}.flip({axis})", -1 - start
                stop = start + length * abs(step)
                ends = f"{start or ''}:{'' if start < 0 <= stop else stop}"
                return f"{x}[{':, ' * axis}{ends}{f':{abs(step)}' * (abs(step) > 1)}]"
            case Concat(axis):
                return call("torch.cat", operands, dim=axis)
            case Gather(axis):
                return f"{x}[{':, ' * axis}{terms[1].within(_Binding.ATOM)}.long()]"
            case Sum(axes) | Extreme(_, axes):
                kept = dtype if op.result.dtype == "int32" and type(op.primitive) is Sum else None
                dim = axes[0] if len(axes) == 1 else axes
                return call(f"{x}.{_reduction(op.primitive)}", dim=dim, keepdim=True, dtype=kept)
            case ArgExtreme(kind, axis):
                return call(f"{x}.arg{kind}", dim=axis, keepdim=True)
            case Softmax(log):
                return call("F.log_softmax" if log else "F.softmax", *operands, dim=-1)
            case CrossEntropy():
                labels = f"{terms[1].within(_Binding.ATOM)}.long()[..., None]"
                return f"{x}.log_softmax(-1).gather(-1, {labels}).squeeze(-1).neg()"
            case Convolution(window, groups):
                sliding = window.stride, window.padding, window.dilation
                return call("F.conv2d", *operands, None, *sliding, groups)
            case TransposedConvolution(window, groups, _, extra):
                options = window.stride, window.padding, extra, groups
                return call("F.conv_transpose2d", *operands, None, *options, window.dilation)
            case MaxPool(window):
                return call("F.max_pool2d", *operands, window.kernel, window.stride, window.padding)
            case SumPool(window):
                pooling = window.kernel, window.stride, window.padding
                return call("F.avg_pool2d", *operands, *pooling, divisor_override=1)
        raise UntranslatableError(f"uses {type(op.primitive).__name__}, which PyTorch lacks")

    def _constant(self, array: Array, dtype: str) -> _Term:
        if array.ndim:
            step = replace(self._step, name=f"{self._step.name}_constant")
            return _Term(LAYERS["Constant"](step, value=array, dtype=dtype))
        # A float32's shortest digits are those that the user typed.
        number = float(str(array)) if dtype in FLOATS else array.item()
        is_whole = dtype in FLOATS and number.is_integer() and 0 < abs(number) < 1e6
        text = literal(int(number) if is_whole else number)
        return _Term(text, _Binding.SIGN if text.startswith("-") else _Binding.ATOM, True)

    def _elementwise(self, name: str, operands: Sequence[Value]) -> _Term:
        if name in _OPERATORS:
            return self._infix(*_OPERATORS[name], *operands)
        if name == "negate":
            return _Term(f"-{self._tensor(operands[0]).within(_Binding.POWER)}", _Binding.SIGN)
        tensors = [Code(self._tensor(value).text) for value in operands]
        if name == "select":
            branches = [self._terms[value] for value in operands[1:]]
            if not all(branch.is_number for branch in branches):  # then one settles the dtype
                tensors[1:] = [Code(branch.text) for branch in branches]
            return _Term(call("torch.where", *tensors))
        if name == "integer_divide":
            return _Term(call("torch.div", *tensors, rounding_mode="trunc"))
        if name in _LOSSES:
            pair = Code(f"*{call('torch.broadcast_tensors', *tensors)}")
            return _Term(call(_LOSSES[name], pair, reduction="none"))
        if name not in _FUNCTIONS:
            raise UntranslatableError(f"uses {name}, which PyTorch lacks")
        return _Term(call(_FUNCTIONS[name], *tensors))

    def _infix(self, sign: str, binding: _Binding, first: Value, second: Value) -> _Term:
        left, right = self._terms[first], self._terms[second]
        if left.is_number and right.is_number:
            left = self._tensor(first)
        elif left.is_number and sign in _MIRRORED:
            left, right, sign = right, left, _MIRRORED[sign]
        chains = binding in (_Binding.SUM, _Binding.PRODUCT)
        text = f"{left.within(binding + (not chains))} {sign} {right.within(binding + 1)}"
        return _Term(text, binding)

    @property
    def _device(self) -> Code | None:
        return next((Code(f"{name}.device") for name in self._operands.values()), None)

    def _length(self, length: Dim) -> Code:
        if isinstance(length, int):
            return Code(length)
        places = [
            Code(f"{name}.shape[{axis}]")
            for value, name in self._operands.items()
            for axis, own in enumerate(value.shape)
            if own == length
        ]
        if length == UNKNOWN_LENGTH and len(places) != 1:
            raise UntranslatableError(
                "needs the length of an axis that is known only at run time. "
                "Give the Inputs' named axes fixed lengths"
            )
        return places[0] if places else self._step.length(length)


def _reduction(primitive: Sum | Extreme) -> str:
    if isinstance(primitive, Extreme):
        return f"a{primitive.kind[:3]}"
    return "mean" if isinstance(primitive, Mean) else "sum"


def _start(leaf: Leaf) -> Code:
    """A tensor that starts as the leaf does: at the same numbers, or from the same distribution."""
    start, shape, dtype = leaf.initializer, leaf.type.lengths, unusual_dtype(leaf.type.dtype)
    assert start is not None
    if start.scheme in ("default", "glorot", "he"):
        empty = call("torch.empty", *sizes(shape), dtype=dtype)
        return Code(f"{empty}.uniform_(-{start.bound:.3g}, {start.bound:.3g})")
    if start.scheme in ("normal", "zeros", "ones"):
        return call(f"torch.{start.scheme.replace('normal', 'randn')}", *sizes(shape), dtype=dtype)
    if shape:
        return call("torch.full", shape, float(start.value), dtype=dtype)
    return call("torch.tensor", float(start.value), dtype=dtype)
