"""Products of matrices and tensors."""

from gradloom.core.ir.builder import reduced_axes
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, can_match, normalize_axis, product
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.settings import AxisLists

AxisPairs = tuple[tuple[int, ...], tuple[int, ...]]


@node_type("MatMul", Family.PRODUCTS, aliases=["Dot", "Matrix product", "BMM"])
def matmul(b: NodeBuilder, left: Value, right: Value) -> Value:
    """The matrix product. Leading axes broadcast, and a vector acts as a row or a column."""
    if left.rank == 0 or right.rank == 0:
        raise ShapeError("a single number is not a matrix; use Mul")
    rows = b.reshape(left, (1, *left.shape)) if left.rank == 1 else left
    columns = b.reshape(right, (*right.shape, 1)) if right.rank == 1 else right
    result = b.matmul(rows, columns)
    added = [result.rank - 2] * (left.rank == 1) + [result.rank - 1] * (right.rank == 1)
    return b.drop_axes(result, added)


@node_type(
    "DotGeneral",
    Family.PRODUCTS,
    [
        AxisLists("batch_axes", ((), ()), "The axes of left and of right that run side by side."),
        AxisLists("reduce_axes", ((-1,), (0,)), "The axes of left and of right to sum over."),
    ],
    aliases=["Einsum", "Tensordot"],
)
def dot_general(
    b: NodeBuilder, left: Value, right: Value, *, batch_axes: AxisPairs, reduce_axes: AxisPairs
) -> Value:
    """A product over any axes. The result has the batch axes, then the remaining axes of left,
    then those of right."""
    if any(len(ours) != len(theirs) for ours, theirs in (batch_axes, reduce_axes)):
        raise NodeError("must name as many axes of left as of right")
    stacks, free_shapes = [], []
    for side, operand in enumerate((left, right)):
        named = reduced_axes(batch_axes[side] + reduce_axes[side], operand.rank)
        free = [axis for axis in range(operand.rank) if axis not in named]
        batch, reduced = (
            [normalize_axis(axis, operand.rank) for axis in axes[side]]
            for axes in (batch_axes, reduce_axes)
        )
        groups = (batch, reduced, free) if side else (batch, free, reduced)
        ordered = b.transpose(operand, [axis for group in groups for axis in group])
        stacks.append(b.reshape(ordered, [product(operand.shape[a] for a in g) for g in groups]))
        free_shapes += [operand.shape[axis] for axis in free]
    for i, j in zip(batch_axes[0] + reduce_axes[0], batch_axes[1] + reduce_axes[1], strict=True):
        if not can_match(left.shape[i], right.shape[j]):
            raise ShapeError(f"axis {i} of the first and axis {j} of the second differ in length")
    batch_shape = [left.shape[axis] for axis in batch_axes[0]]
    return b.reshape(b.matmul(*stacks), (*batch_shape, *free_shapes))
