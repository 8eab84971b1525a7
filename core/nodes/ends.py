"""Where values enter and leave a graph."""

import numpy as np

from gradloom.core.base.dtypes import FLOATS, INTEGERS, NUMBERS, convert, numpy_dtype, working_dtype
from gradloom.core.base.errors import DataError
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Shape, TensorType, normalize_axis, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, Result, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.noise import normal, uniform
from gradloom.core.nodes.padding import Padding
from gradloom.core.nodes.settings import Choice, Dtype, Integer, Lengths, Names, Tensor
from gradloom.core.nodes.weights import INIT, TRAINABLE

_DTYPE = Dtype("dtype", "float32", "The element type.")


@node_type(
    "Input",
    Family.ENDS,
    [
        Lengths("shape", (2, 2), "The axis lengths. A name, such as batch, is fixed by the data."),
        Dtype("dtype", "float32", "The element type; none takes the data's.", optional=True),
        Choice(
            "feed",
            None,
            "The part of the document's data that this Input receives in training.",
            optional=True,
            options=("features", "target"),
        ),
        Names("columns", (), "The feed's columns that it receives, in order. Empty means all."),
        Integer(
            "padding",
            None,
            "The id that fills up rows of tokens, which are (batch, steps). Attention, recurrent "
            "layers, pooling and losses then leave those steps out.",
            optional=True,
        ),
    ],
    aliases=["Data", "Placeholder", "Features", "Target"],
)
def input_(
    b: NodeBuilder,
    *,
    shape: Shape,
    dtype: str | None,
    feed: str | None,
    columns: tuple[str, ...],
    padding: int | None,
) -> Value:
    """Data from outside: batches of the data source, or values that you set."""
    x = b.fed(TensorType(shape, dtype))
    if padding is None:
        return x
    if x.rank != 2 or x.dtype not in (None, *INTEGERS):
        raise NodeError("has a padding, which only suits whole numbers of (batch, steps)")
    if x.dtype and not np.iinfo(x.dtype).min <= padding <= np.iinfo(x.dtype).max:
        raise NodeError(f"has a padding that {x.dtype} cannot hold")
    return b.paddings.mark(x, Padding(x, padding))


@node_type(
    "Parameter",
    Family.ENDS,
    [
        Lengths("shape", (2, 2), "The axis lengths.", named_axes=False),
        Dtype("dtype", "float32", "The element type.", options=FLOATS),
        TRAINABLE,
        INIT,
    ],
    aliases=["Weight", "Variable"],
)
def parameter(
    b: NodeBuilder, *, shape: tuple[int, ...], dtype: str, trainable: bool, init: str
) -> Value:
    """A tensor of weights that training adjusts."""
    fan_out = shape[-1] if shape else 1
    fan_in = shape[-2] if len(shape) > 1 else fan_out
    initializer = Initializer(init, fan_in, fan_out)
    return b.parameter("", TensorType(shape, dtype), initializer, trainable)


@node_type(
    "Constant",
    Family.ENDS,
    [Tensor("value", 0, "A number, or nested lists of numbers such as [[1, 2], [3, 4]]."), _DTYPE],
    aliases=["Literal"],
)
def constant(b: NodeBuilder, *, value: object, dtype: str) -> Value:
    """Fixed values that are part of the graph."""
    # As objects, so that integers beyond float64's reach are judged exactly.
    exact = np.array(value, object)
    try:
        with np.errstate(all="ignore"):
            array = exact.astype(numpy_dtype(working_dtype(dtype)))
        if dtype in FLOATS:
            convert(exact.astype(np.float64), dtype, "a Constant")
        fits = dtype in FLOATS or bool(np.all(array.astype(object) == exact))
    except (OverflowError, ValueError, DataError):
        fits = False
    if not fits:
        raise NodeError(f"has a value that {dtype} cannot hold")
    return b.constant(array, dtype)


@node_type(
    "Iota",
    Family.ENDS,
    [
        Lengths("shape", (4,), "The axis lengths. A name stands for that axis of an Input."),
        Integer("axis", 0, "The axis to count along."),
        Dtype("dtype", "float32", "The element type.", options=NUMBERS),
    ],
    aliases=["Arange", "Range"],
)
def iota(b: NodeBuilder, *, shape: Shape, axis: int, dtype: str) -> Value:
    """Each element is its own position along one axis: 0, 1, 2 and so on."""
    shape, axis = b.resolve(shape), normalize_axis(axis, len(shape))
    column = (shape[axis], *[1] * (len(shape) - axis - 1))
    return b.broadcast(b.reshape(b.iota(shape[axis], dtype), column), shape)


@node_type("RandomNormal", Family.ENDS, aliases=["Noise", "Randn", "Gaussian"])
def random_normal(b: NodeBuilder, like: Value) -> Value:
    """Fresh standard normal noise in the shape of its input. Outside training it gives zeros,
    unless a generator starts from it."""
    require_dtype(like.dtype, FLOATS)
    return b.cast(normal(b, like.shape), like.dtype) if b.draws_noise() else b.zeros_like(like)


@node_type("RandomUniform", Family.ENDS, aliases=["Rand"])
def random_uniform(b: NodeBuilder, like: Value) -> Value:
    """Fresh noise from 0 to 1 in the shape of its input. Outside training it gives 0.5, unless a
    generator starts from it."""
    require_dtype(like.dtype, FLOATS)
    if not b.draws_noise():
        return b.full(like.shape, 0.5, like.dtype)
    return b.cast(1 - uniform(b, like.shape), like.dtype)


@node_type(
    "Output",
    Family.ENDS,
    [Names("labels", (), "The classes that it scores, in order, if no data file has named them.")],
    has_output=False,
    aliases=["Result", "Return"],
)
def output(b: NodeBuilder, x: Result, *, labels: tuple[str, ...]) -> Result:
    """Marks the result of the graph or subgraph: what a prediction or a Call returns."""
    return x
