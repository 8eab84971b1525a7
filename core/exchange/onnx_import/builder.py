"""Makes draft nodes, and infers their types with the node types' own expansions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from gradloom.core.base.dtypes import DTYPES, FLOATS, Array
from gradloom.core.exchange.onnx_import.values import (
    TRIALS,
    DraftNode,
    DynamicLength,
    Length,
    Module,
    Operand,
    StaticValue,
    UnsupportedError,
    in_trial,
    length_of,
)
from gradloom.core.ir.primitives.storage import AxisOrder
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Dim, Shape, TensorType, format_shape
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.declaration import NodeBuilder
from gradloom.core.nodes.initializers import Initializer

BATCH = "batch"
_LARGEST_LITERAL = 64


class FixedBatchError(Exception):
    """The model does not treat its rows one by one, so its batch length must stay."""


@dataclass
class DraftBuilder:
    """What converters make draft nodes with."""

    name: str = ""
    """Of the operator in hand."""
    module: Module | None = None
    axes: dict[str, DynamicLength] = field(default_factory=dict)
    freed_batch: int | None = None
    """The fixed batch length that the named axis stands in for."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of how operators were converted."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def axis(self, name: str) -> DynamicLength:
        # Multiples of 32 survive the halvings of an image, and no two pairs share a ratio.
        place = len(self.axes) + 1
        trials = (5, 7) if name == BATCH else (32 * place, 32 * (2 * place + 1))
        return self.axes.setdefault(name, DynamicLength(*trials))

    def written(self, shape: Sequence[Length], spare: int | None = None) -> list[Dim]:
        """A shape as a setting. `spare` may stand for one length that has no name."""
        names = {trials: name for name, trials in self.axes.items()}
        lengths = [names.get(n, spare) if isinstance(n, DynamicLength) else n for n in shape]
        if None in lengths or lengths.count(-1) > 1:
            raise UnsupportedError("its shape depends on the inputs' in a way that has no name")
        return [length for length in lengths if length is not None]

    def add(
        self,
        type_name: str,
        *operands: Operand | float,
        tensors: Mapping[str, Array] | None = None,
        **settings: Any,
    ) -> DraftNode:
        """Adds a node. Plain numbers take the dtype of the last tensor."""
        dtype = next((o.dtype for o in operands[::-1] if isinstance(o, Operand)), None)
        parents = [
            self.draft(o if isinstance(o, Operand) else StaticValue.of(np.array(o, dtype)))
            for o in operands
        ]
        for part, array in (tensors or {}).items():
            if array.dtype.name not in FLOATS:
                raise UnsupportedError(f"its {part} is {array.dtype.name}, and must hold floats")
        declaration = NODE_TYPES[type_name]
        settings = declaration.defaults() | declaration.validate(self.name, settings)
        draft = DraftNode(
            type_name, self.name, parents, settings, tensors or {}, module=self.module
        )
        if any(parent.lengths is None for parent in parents):
            draft.dtype = settings.get("dtype")
            return draft
        first, second = (_TypeInference(self.axes, trial, draft).result() for trial in TRIALS)
        draft.dtype = first.dtype
        draft.lengths = tuple(map(length_of, first.lengths, second.lengths))
        if self.freed_batch is not None:
            _follow_batch(draft)
        return draft

    def cast(self, x: Operand, dtype: str | None) -> Operand:
        return x if dtype in (None, x.dtype) else self.add("Cast", x, dtype=dtype)

    def reshape(self, x: Operand, shape: Sequence[Length]) -> Operand:
        if tuple(shape) == x.shape:
            return x
        return self.add("Reshape", x, shape=self.written(shape, spare=-1))

    def transpose(self, x: Operand, axes: Sequence[int]) -> Operand:
        if isinstance(x, DraftNode) and x.type == "Transpose" and x.settings["axes"]:
            x, axes = x.parents[0], [x.settings["axes"][axis] for axis in axes]
        is_in_order = list(axes) == list(range(len(x.shape)))
        return x if is_in_order else self.add("Transpose", x, axes=axes)

    def expand(self, x: Operand, shape: Sequence[Length]) -> Operand:
        if tuple(shape) == x.shape:
            return x
        axes = list(range(len(shape) - len(x.shape), len(shape)))
        return self.add("BroadcastInDim", x, shape=self.written(shape), axes=axes)

    def full(self, shape: Sequence[Length], value: object, dtype: str | None) -> Operand:
        return self.expand(StaticValue.of(np.array(value, dtype)), shape)

    def cut(self, x: Operand, axis: int, start: int, stop: int | None, step: int = 1) -> DraftNode:
        return self.add("SliceRange", x, axis=axis, start=start, stop=stop, step=step)

    def draft(self, x: Operand) -> DraftNode:
        if isinstance(x, DraftNode):
            return x
        if x.draft is None:
            x.draft = self._measured(x) if x.varies else self._stored(x)
            x.draft.name = x.name
        return x.draft

    def _stored(self, known: StaticValue) -> DraftNode:
        array, dtype = known.array, known.dtype
        if dtype not in DTYPES:
            raise UnsupportedError(f"Gradloom has no {dtype} tensors")
        if array.size == 0:
            return self.draft(self.full(array.shape, 0, dtype))
        is_float = dtype in FLOATS
        # A lone number is a factor in a formula unless its name says otherwise.
        is_learned = array.size > 1 or known.name.endswith(("weight", "bias"))
        trains = known.is_weight and is_float and is_learned and bool(np.isfinite(array).all())
        if array.size <= _LARGEST_LITERAL and not trains:
            value = array.astype(float) if is_float else array
            return self.add("Constant", value=value, dtype=dtype)
        # Stored tensors are floats. float32 holds bools exactly, and float64 nearly all integers.
        held = array if is_float else array.astype("float32" if dtype == "bool" else "float64")
        if not is_float and np.abs(held).max() >= 2**53:
            return self.add("Constant", value=array, dtype=dtype)
        settings: dict[str, Any] = {"shape": held.shape, "dtype": held.dtype.name}
        parameter = self.add("Parameter", tensors={"": held}, trainable=trains, **settings)
        return self.draft(self.cast(parameter, dtype))

    def _measured(self, known: StaticValue) -> DraftNode:
        """Lengths of named axes as numbers that the graph counts when it runs."""
        if not all(np.array_equal(array, np.floor(array)) for array in known.trials):
            raise UnsupportedError("it computes with a fraction of a varying length")
        parts = [self.reshape(self._count(length), [1]) for length in known.as_lengths()]
        joined = parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=0)
        return self.draft(self.cast(self.reshape(joined, known.shape), known.dtype))

    def _count(self, length: Length) -> Operand:
        if not isinstance(length, DynamicLength):
            return StaticValue.of(np.int64(length))
        for axis in self.axes.values():
            factor = length.first // axis.first
            if (factor * axis.first, factor * axis.second) == length:
                return self.add("Sum", self.full([axis], factor, "int64"))
        raise UnsupportedError("it computes with a varying length that has no name")


def _follow_batch(draft: DraftNode) -> None:
    """Tracks the batch axis through a node, or raises FixedBatchError.

    Only a Reshape may change the axis that holds the rows, and nothing may work along it.
    """
    own = [n for n in draft.shape if isinstance(n, DynamicLength)]
    for parent in draft.parents:
        theirs = [n for n in parent.shape if isinstance(n, DynamicLength)]
        if not theirs:
            continue
        axis = draft.settings.get("axis") if parent is draft.parents[0] else None
        is_along = axis is not None and isinstance(parent.shape[axis], DynamicLength)
        if draft.type == "DotGeneral":  # it could sum over one side's rows and keep the other's
            summed = zip(draft.parents, draft.settings["reduce_axes"], strict=True)
            is_along = any(
                isinstance(p.shape[a], DynamicLength) for p, axes in summed for a in axes
            )
        if is_along or len(own) != 1 or (own != theirs and draft.type != "Reshape"):
            raise FixedBatchError
        if own == theirs:
            draft.before_batch = max(draft.before_batch, parent.before_batch)


class _TypeInference(NodeBuilder):
    """Expands one node for the type of its result."""

    training = False

    def __init__(self, axes: Mapping[str, DynamicLength], trial: int, draft: DraftNode) -> None:
        super().__init__()
        self._axes, self._trial, self._draft = axes, trial, draft

    def result(self) -> TensorType:
        draft = self._draft
        types = [TensorType(in_trial(p.shape, self._trial), p.dtype) for p in draft.parents]
        result = NODE_TYPES[draft.type].expand(self, *map(self.fed, types), **draft.settings)
        assert isinstance(result, Value)
        return result.type

    def fed(self, declared: TensorType) -> Value:
        return Value(TensorType(self.resolve(declared.shape), declared.dtype), self)

    def parameter(
        self,
        part: str,
        tensor: TensorType,
        initializer: Initializer,
        trainable: bool,
        order: AxisOrder = None,
    ) -> Value:
        return self.statistic(part, tensor, initializer)

    def statistic(self, part: str, tensor: TensorType, initializer: Initializer) -> Value:
        # A stored tensor that does not fit would silently give way to starting values.
        if (stored := self._draft.tensors[part].shape) != tensor.shape:
            shapes = f"{format_shape(stored)}, not {format_shape(tensor.shape)}"
            raise UnsupportedError(f"its {part} has the shape {shapes}")
        return self.fed(tensor)

    def resolve(self, shape: Shape) -> Shape:
        return tuple(n if isinstance(n, int) else self._axes[n][self._trial] for n in shape)

    def _never(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("Only nodes on plain tensors, in inference mode, are imported.")

    record = random_key = argument = call = _never
