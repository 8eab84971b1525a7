"""The node that puts a layer's weight on a wire, for penalties and for tying."""

from gradloom.core.ir.program import Value
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, Result, node_type
from gradloom.core.nodes.settings import Flag, PartName


@node_type(
    "WeightOf",
    Family.ENDS,
    [
        PartName(
            "part", "weight", "Which of the layer's tensors it gives: weight, bias and so on."
        ),
        Flag(
            "transposed",
            False,
            "Whether the first two axes are swapped, as a decoder needs of its encoder's weight.",
        ),
    ],
    aliases=["Tie weights", "Shared weight", "Penalty", "Regularization", "L1", "L2"],
)
def weight_of(b: NodeBuilder, layer: Result, *, part: str, transposed: bool) -> Value:
    """Gives the weight of the layer that is wired to it, and not that layer's result. Use it in a
    penalty, or as the weight of another layer."""
    weight = b.weight_of(layer, part)
    if transposed and weight.rank < 2:
        raise NodeError(f"cannot transpose the {part}, which has fewer than two axes")
    return b.move_axis(weight, 0, 1) if transposed else weight
