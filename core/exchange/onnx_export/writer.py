"""Collects ONNX nodes, names their tensors, and finds named axes at run time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

from gradloom.core.base.dtypes import HALVES, Array, numpy_dtype, working_dtype
from gradloom.core.base.errors import GraphError
from gradloom.core.exchange.onnx_wiring import names_read, nodes_needed
from gradloom.core.exchange.unique_names import UniqueNames
from gradloom.core.ir.types import UNKNOWN_LENGTH, Dim, Shape, TensorType

OPSET = 18
IR_VERSION = 8

UNKNOWN_AXIS = (
    "it needs the length of an axis that is known only at run time. "
    "Give the Inputs' named axes fixed lengths"
)

# protobuf reads messages 100 deep, and each loop takes three levels.
_MOST_NESTED_LOOPS = 31


def plain(text: str) -> str:
    """Text that protobuf and C strings can hold."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def element_type(dtype: str | None) -> int:
    return int(helper.np_dtype_to_tensor_dtype(numpy_dtype(str(dtype))))


def described(name: str, tensor: TensorType) -> ValueInfoProto:
    shape = [
        n if isinstance(n, int) else None if n == UNKNOWN_LENGTH else plain(n) for n in tensor.shape
    ]
    return helper.make_tensor_value_info(name, element_type(tensor.dtype), shape)


class _OnnxNames(UniqueNames):
    def claim(self, wish: str) -> str:
        return super().claim(plain(wish))


class Writer:
    """Builds an ONNX graph.

    Tensors travel by name. As in the engine, 16-bit floats are held as float32.
    """

    def __init__(self) -> None:
        self.owner = ""
        """The user's node that new ONNX nodes are named after."""
        self.tensors = _OnnxNames()
        self.nodes: list[NodeProto] = []
        self._top = self.nodes
        self._outer: list[list[NodeProto]] = []
        """The nodes of each graph around the loop body in hand."""
        self._node_names = _OnnxNames()
        self._inputs: list[ValueInfoProto] = []
        self._initializers: dict[str, Array] = {}
        self._constants: dict[object, str] = {}
        self._axes: dict[str, tuple[str, int]] = {}

    def refusal(self, reason: str) -> GraphError:
        return GraphError(f"'{self.owner}' cannot be exported to ONNX: {reason}.", [self.owner])

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(operator, inputs, [self.fresh(operator)], **attributes)[0]

    def add_many(
        self, operator: str, inputs: Sequence[str], outputs: list[str], **attributes: Any
    ) -> list[str]:
        name = self._node_names.claim(self.owner)
        self.nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return outputs

    def fresh(self, role: str) -> str:
        return self.tensors.claim(f"{self.owner}/{role}")

    def input(self, name: str, tensor: TensorType) -> None:
        self._inputs.append(described(name, tensor))
        for axis, length in enumerate(tensor.shape):
            if isinstance(length, str) and length != UNKNOWN_LENGTH:
                self._axes.setdefault(length, (name, axis))

    def initializer(self, wish: str, array: Array) -> str:
        return self.store(self.tensors.claim(wish), array)

    def store(self, name: str, array: Array) -> str:
        """Set the values of an initializer."""
        self._initializers[name] = np.asarray(array, working_dtype(array.dtype.name))
        return name

    def constant(self, values: object, dtype: str | None = "int64") -> str:
        """Writes a Constant node: not an initializer, so that no tool takes it for a weight."""
        with np.errstate(over="ignore"):
            array = np.asarray(values, working_dtype(dtype))
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self._constants:
            name = self._constants[key] = self.fresh("Constant")
            value = numpy_helper.from_array(array)
            node_name = self._node_names.claim(name)
            self._top.append(helper.make_node("Constant", [], [name], node_name, value=value))
        return self._constants[key]

    def cast(self, x: str, dtype: str | None) -> str:
        return self.add("Cast", x, to=element_type(dtype))

    def rounded(self, x: str, dtype: str | None) -> str:
        return self.cast(self.cast(x, dtype), "float32") if dtype in HALVES else x

    def axis_of(self, x: str, axis: int) -> str:
        """The length of an axis, as a list of one number."""
        return self.add("Gather", self.add("Shape", x), self.constant([axis]))

    def scalar(self, x: str) -> str:
        return self.add("Squeeze", x, self.constant([0]))

    def lengths(self, shape: Sequence[Dim]) -> str:
        if all(isinstance(length, int) for length in shape):
            return self.constant(shape)
        parts = [self._length(length) for length in shape]
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=0)

    def _length(self, length: Dim) -> str:
        if isinstance(length, int):
            return self.constant([length])
        if length not in self._axes:
            raise self.refusal(UNKNOWN_AXIS)
        return self.axis_of(*self._axes[length])

    def reshape(self, x: str, before: Shape, after: Shape) -> str:
        if before == after:
            return x
        if 0 in after:
            return self.add("Reshape", x, self.lengths(after), allowzero=1)
        wanted = list(after)
        open_axes = [axis for axis, length in enumerate(after) if isinstance(length, str)]
        if len(open_axes) > 1:
            for axis in open_axes:
                is_named = after[axis] != UNKNOWN_LENGTH
                if before[axis : axis + 1] == (after[axis],) and (
                    is_named or before[:axis] == after[:axis]
                ):
                    wanted[axis] = 0  # which copies the length
        # Unknown lengths only look alike: the last one may be the product of several.
        unknown = [axis for axis in open_axes if after[axis] == UNKNOWN_LENGTH]
        left = [axis for axis in open_axes if wanted[axis] != 0]
        unfound = [axis for axis in left if after[axis] not in self._axes]
        if inferred := unfound or unknown[-1:] or left:
            wanted[inferred[0]] = -1
        return self.add("Reshape", x, self.lengths(wanted))

    def slice(self, x: str, axis: int, start: int | None, stop: int | None, step: int = 1) -> str:
        """Writes a slice, as Python's start:stop:step."""
        far = np.iinfo(np.int64).max
        first, last = (0, far) if step > 0 else (-1, -far)
        bounds = [first if start is None else start, last if stop is None else stop, axis]
        return self.add("Slice", x, *(self.constant([n]) for n in bounds + [step] * (step != 1)))

    @contextmanager
    def nested(self) -> Iterator[list[NodeProto]]:
        """Send new nodes to a loop's body for a while."""
        if len(self._outer) == _MOST_NESTED_LOOPS:
            raise self.refusal(f"a file can hold loops only {_MOST_NESTED_LOOPS} deep")
        self._outer.append(self.nodes)
        self.nodes = []
        try:
            yield self.nodes
        finally:
            self.nodes = self._outer.pop()

    def graph(self, name: str, outputs: Sequence[ValueInfoProto]) -> GraphProto:
        """The graph, with only the nodes and initializers that the outputs need."""
        nodes = nodes_needed(self.nodes, (output.name for output in outputs))
        read = {name for node in nodes for name in names_read(node)}
        weights = [
            numpy_helper.from_array(a, n) for n, a in self._initializers.items() if n in read
        ]
        return helper.make_graph(nodes, plain(name), self._inputs, outputs, weights)
