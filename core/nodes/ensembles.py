"""Ensembles: several networks side by side in one graph, along axis 1."""

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.losses import LOSS_WEIGHT, weighted
from gradloom.core.nodes.settings import Choice, Integer
from gradloom.core.nodes.weights import INIT, TRAINABLE, Weights, fixed_length, require_layout

_MEMBERS = 4


@node_type(
    "EnsembleDense",
    Family.LAYERS,
    [
        Integer("units", 32, "The number of outputs of each member.", minimum=1),
        Integer(
            "members",
            None,
            f"The number of networks side by side. With none, the input's or else {_MEMBERS}.",
            minimum=1,
            optional=True,
        ),
        TRAINABLE,
        INIT,
    ],
    aliases=["Packed ensemble", "Batched linear"],
)
def ensemble_dense(
    b: NodeBuilder, x: Value, *, units: int, members: int | None, trainable: bool, init: str
) -> Value:
    """A Dense layer for each member of an ensemble, giving (batch, members, units). All members
    read a (batch, features) input; of (batch, members, features) each reads its own part. A Mean
    over axis 1 joins their answers."""
    if x.rank != 2 and (x.rank != 3 or members not in (None, x.shape[1])):
        raise ShapeError(f"it needs (batch, features) or (batch, {members or 'members'}, features)")
    if members is None:
        members = fixed_length(x.shape[1], "the axis of members") if x.rank == 3 else _MEMBERS
        b.infer_setting("members", members)
    width = fixed_length(x.shape[-1], "the last axis")
    own = Weights(b, x, trainable, Initializer(init, width, units))
    weight, bias = own.weight(members, width, units), own.bias(members, units)
    stacked = b.move_axis(x, 1, 0) if x.rank == 3 else x
    return b.move_axis(b.matmul(stacked, weight), 0, 1) + bias


@node_type(
    "Disagreement",
    Family.LOSSES,
    [
        LOSS_WEIGHT,
        Choice(
            "of",
            "numbers",
            "What the members give: 'numbers' for MeanSquaredError, 'scores' for CrossEntropy.",
            options=("numbers", "scores"),
        ),
    ],
    aliases=["Ambiguity", "Ensemble loss"],
)
def disagreement(b: NodeBuilder, members: Value, *, weight: float, of: str) -> Value:
    """How much the members of an ensemble lose on average, beyond the loss of their Mean. Added to
    that loss, it makes each member learn on its own, and not lean on the others. It needs no
    target, and is 0 outside training."""
    require_layout(members, "batch", "members", "outputs")
    require_dtype(members.dtype, FLOATS)
    if not b.training:
        return b.constant(0, members.dtype)
    mean = b.mean(members, [1], keepdims=True)
    if of == "numbers":
        offsets = members - mean
        return weighted(b.mean(offsets * offsets), weight)
    # The gap in cross-entropy is the same for every label, so it is its mean over the classes.
    log_softmax = Softmax(log=True)
    return weighted(b.mean(b.emit(log_softmax, mean) - b.emit(log_softmax, members)), weight)
