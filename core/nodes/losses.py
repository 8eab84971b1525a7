"""Losses: one number that training makes smaller. Each is a mean over its unpadded elements."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.ir.primitives.reductions import ArgExtreme
from gradloom.core.ir.primitives.softmax import ScoredCrossEntropy, Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import (
    UNKNOWN_LENGTH,
    Shape,
    ShapeError,
    format_shape,
    normalize_axis,
    shapes_match,
)
from gradloom.core.nodes.declaration import BatchMetric, Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.padding import Padding, kept_by_all, masked_mean
from gradloom.core.nodes.settings import Integer, Number, Tensor
from gradloom.core.tasks import ACCURACY, RMSE

AMBIGUOUS_AXIS = "ambiguous-axis"
"""The code of the finding that asks for the axis."""


def without_axis(shape: Shape, axis: int) -> Shape:
    axis %= len(shape)
    return shape[:axis] + shape[axis + 1 :]


def class_axes(logits: Shape, labels: Shape) -> list[int]:
    """Which of the usual places fit: the last axis, and axis 1 as in PyTorch's (N, C, ...)."""
    usual = (-1, 1) if len(logits) > 2 else (-1,)
    axes = [axis for axis in usual if shapes_match(without_axis(logits, axis), labels)]
    if len(axes) < 2:
        return axes
    if set(logits[1:]) == {1}:  # both mean the same
        return [-1]
    if all(isinstance(length, int) for length in labels[1:]):
        return axes
    # An open axis of the labels, such as time, is the logits' axis of that name, or their open one.
    is_named = UNKNOWN_LENGTH not in labels[1:]
    by_name = [a for a in axes if is_named and without_axis(logits, a)[1:] == labels[1:]]
    return by_name or [axis for axis in axes if isinstance(logits[axis], int)] or axes


def is_tied(logits: Shape) -> bool:
    """Whether the labels have the same shape for both places, whatever the data."""
    return len(set(logits[1:])) == 1 and UNKNOWN_LENGTH not in logits[1:]


LOSS_WEIGHT = Number("weight", 1.0, "This loss's factor in the sum of all losses.")
_BINARY_WEIGHTS = Tensor(
    "class_weights", None, "How much a no and a yes count, such as [1, 5].", optional=True
)


def _require_same_shape(prediction: Value, target: Value) -> None:
    if not shapes_match(prediction.shape, target.shape):
        raise ShapeError("the prediction and the target must have the same shape")


def weighted(loss: Value, weight: float) -> Value:
    return loss if weight == 1 else loss * weight


def _class_table(class_weights: object, classes: Shape) -> Array:
    table = np.array(class_weights, np.float64)
    if not np.all((table >= 0) & (table < np.inf)) or not shapes_match(table.shape, classes):
        raise NodeError(f"needs {classes[0]} class_weights, finite and not negative")
    return table


def _by_class(losses: Value, target: Value, class_weights: object) -> Value:
    if class_weights is None:
        return losses
    no, yes = _class_table(class_weights, (2,)).tolist()
    scaled: Value = losses * (target * (yes - no) + no)
    return scaled


def label_paddings(b: NodeBuilder, logits: Value, labels: Value, axis: int) -> Sequence[Padding]:
    """The labels' own padding, or else that of the steps whose logits they label."""
    axis %= logits.rank
    places = [None if own == axis else own - (own > axis) for own in range(logits.rank)]
    of_logits = [moved for padding in b.paddings.of(logits) for moved in padding.moved(places)]
    return b.paddings.of(labels) or (of_logits if labels.rank == logits.rank - 1 else ())


def _mean(b: NodeBuilder, terms: Value, paddings: Sequence[Padding]) -> Value:
    return masked_mean(b, terms, paddings, range(terms.rank)) if paddings else b.mean(terms)


def _paddings(b: NodeBuilder, prediction: Value, target: Value) -> Sequence[Padding]:
    return b.paddings.of(target) or b.paddings.of(prediction)


def _share_equal(b: NodeBuilder, first: Value, second: Value, paddings: Sequence[Padding]) -> Value:
    return _mean(b, b.cast(b.apply("equal", first, second), "float32"), paddings)


def _squared_error(b: NodeBuilder, prediction: Value, target: Value, **_: object) -> Value:
    _require_same_shape(prediction, target)
    error = prediction - target
    return _mean(b, error * error, _paddings(b, prediction, target))


def _probability_accuracy(b: NodeBuilder, prediction: Value, target: Value, **_: object) -> Value:
    return _share_equal(b, prediction > 0.5, target > 0.5, _paddings(b, prediction, target))


def _logit_accuracy(b: NodeBuilder, logits: Value, target: Value, **_: object) -> Value:
    return _share_equal(b, logits > 0, target > 0.5, _paddings(b, logits, target))


def _inferred_axis(b: NodeBuilder, logits: Shape, labels: Shape) -> int:
    axes = class_axes(logits, labels)
    if len(axes) > 1 and (declared := b.declared_shapes()):
        # Names still tell two axes apart that this data makes equally long.
        axes = class_axes(*declared) or axes
    if len(axes) > 1 and (is_tied(logits) or b.is_final):
        raise NodeError(
            f"cannot tell which axis of the logits {format_shape(logits)} holds the classes, as "
            f"the labels {format_shape(labels)} fit both. Set its axis to 1 for (batch, classes, "
            "...) as in PyTorch, or to -1 for (batch, ..., classes)",
            AMBIGUOUS_AXIS,
        )
    return axes[0] if axes else -1


def _class_axis(b: NodeBuilder, logits: Value, labels: Value, axis: int | None) -> int:
    if logits.rank == 0:
        raise ShapeError("the logits need an axis of classes")
    if axis is None:
        axis = _inferred_axis(b, logits.shape, labels.shape)
        b.infer_setting("axis", axis)
    return normalize_axis(axis, logits.rank)


def _smoothed(
    b: NodeBuilder, losses: Value, logits: Value, share: float, class_weights: Value | None = None
) -> Value:
    """Each row's loss, with a share of it replaced by its mean over all classes as the label."""
    if not share:
        return losses
    logs = b.emit(Softmax(log=True), logits)
    evenly = b.mean(logs if class_weights is None else logs * class_weights, [-1])
    return losses * (1 - share) - evenly * share


def _class_accuracy(
    b: NodeBuilder, logits: Value, labels: Value, *, axis: int, **_: object
) -> Value:
    paddings = label_paddings(b, logits, labels, axis)
    logits = b.move_axis(logits, axis, -1)
    for op in b.ops:  # the loss may have counted the hits already
        if isinstance(op.primitive, ScoredCrossEntropy) and op.operands == (logits, labels):
            return b.mean(op.results[2])
    best = b.emit(ArgExtreme("max", logits.rank - 1), logits)
    return _share_equal(b, b.reshape(best, labels.shape), b.cast(labels, "int64"), paddings)


@node_type(
    "CrossEntropy",
    Family.LOSSES,
    [
        LOSS_WEIGHT,
        Tensor(
            "class_weights",
            None,
            "How much each class counts, such as [1, 5, 1]. The loss is then a weighted mean.",
            optional=True,
        ),
        Integer(
            "axis",
            None,
            "The axis of the logits that holds the classes. With none it is the last or axis 1, "
            "whichever the labels' shape leaves; if both fit, you are asked.",
            optional=True,
        ),
        Number(
            "label_smoothing",
            0.0,
            "The share of each label that is spread evenly over all classes, such as 0.1. It curbs "
            "overconfidence, but draws the probabilities towards equal ones.",
            bounds=(0, 1),
        ),
    ],
    metric=BatchMetric(ACCURACY.name, _class_accuracy),
    aliases=["NLL", "CE", "NLLLoss", "CrossEntropyLoss", "SparseCategoricalCrossentropy"],
)
def cross_entropy(
    b: NodeBuilder,
    logits: Value,
    labels: Value,
    *,
    weight: float,
    class_weights: object,
    axis: int | None,
    label_smoothing: float,
) -> Value:
    """For choosing among classes: raw scores against class numbers from 0. It applies the
    softmax itself, and leaves padded steps out."""
    axis = _class_axis(b, logits, labels, axis)
    paddings = label_paddings(b, logits, labels, axis)
    logits = b.move_axis(logits, axis, -1)
    is_kept = kept_by_all(b, paddings, labels.rank) if paddings else None
    if is_kept is not None:  # padding such as -100 is no class
        labels = b.where(is_kept, labels, 0)
    losses = b.composite(ScoredCrossEntropy(), logits, labels)[0]
    if class_weights is None:
        return weighted(_mean(b, _smoothed(b, losses, logits, label_smoothing), paddings), weight)
    table = b.constant(_class_table(class_weights, logits.shape[-1:]), logits.dtype)
    shares = b.gather(table, labels)
    total = b.sum(shares if is_kept is None else b.where(is_kept, shares, 0))
    losses = _smoothed(b, losses * shares, logits, label_smoothing, table)
    losses = losses if is_kept is None else b.where(is_kept, losses, 0)
    # A batch that holds only classes of weight 0 teaches nothing, but must not stop training.
    return weighted(b.sum(losses) / b.where(total > 0, total, 1), weight)


@node_type(
    "MeanSquaredError",
    Family.LOSSES,
    [LOSS_WEIGHT],
    metric=BatchMetric(RMSE.name, _squared_error),
    aliases=["MSE", "MSELoss", "L2 loss"],
)
def mean_squared_error(b: NodeBuilder, prediction: Value, target: Value, *, weight: float) -> Value:
    """For predicting numbers: the mean of the squared differences."""
    return weighted(_squared_error(b, prediction, target), weight)


@node_type(
    "MeanAbsoluteError",
    Family.LOSSES,
    [LOSS_WEIGHT],
    metric=BatchMetric(RMSE.name, _squared_error),
    aliases=["MAE", "L1 loss"],
)
def mean_absolute_error(
    b: NodeBuilder, prediction: Value, target: Value, *, weight: float
) -> Value:
    """For predicting numbers despite outliers: the mean size of the differences."""
    _require_same_shape(prediction, target)
    errors = b.apply("absolute", prediction - target)
    return weighted(_mean(b, errors, _paddings(b, prediction, target)), weight)


@node_type(
    "BinaryCrossEntropy",
    Family.LOSSES,
    [LOSS_WEIGHT, _BINARY_WEIGHTS],
    metric=BatchMetric(ACCURACY.name, _probability_accuracy),
    aliases=["BCE", "BCELoss", "Log loss"],
)
def binary_cross_entropy(
    b: NodeBuilder, prediction: Value, target: Value, *, weight: float, class_weights: object
) -> Value:
    """For yes-or-no targets, given probabilities. Each logarithm is held above -100."""
    _require_same_shape(prediction, target)
    losses = b.apply("binary_cross_entropy", prediction, target)
    losses = _by_class(losses, target, class_weights)
    return weighted(_mean(b, losses, _paddings(b, prediction, target)), weight)


@node_type(
    "BinaryCrossEntropyWithLogits",
    Family.LOSSES,
    [LOSS_WEIGHT, _BINARY_WEIGHTS],
    metric=BatchMetric(ACCURACY.name, _logit_accuracy),
    aliases=["BCEWithLogitsLoss"],
)
def binary_cross_entropy_with_logits(
    b: NodeBuilder, logits: Value, target: Value, *, weight: float, class_weights: object
) -> Value:
    """For yes-or-no targets, given raw scores. It applies the sigmoid itself, stably."""
    _require_same_shape(logits, target)
    losses = b.apply("logit_cross_entropy", logits, target)
    losses = _by_class(losses, target, class_weights)
    return weighted(_mean(b, losses, _paddings(b, logits, target)), weight)


@node_type("Loss", Family.LOSSES, [LOSS_WEIGHT], aliases=["Objective", "Custom loss"])
def loss(b: NodeBuilder, x: Value, *, weight: float) -> Value:
    """Makes the mean of any tensor a loss, such as a penalty built by hand."""
    return weighted(_mean(b, x, b.paddings.of(x)), weight)
