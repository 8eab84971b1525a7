"""Translates the nodes that leave padded steps out, where their operands have any."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gradloom.core.exchange.pytorch.formulas import FORMULAS
from gradloom.core.exchange.pytorch.layers import LAYERS
from gradloom.core.exchange.pytorch.spelling import Code, call, unless
from gradloom.core.exchange.pytorch.step import NodeStep, Operand
from gradloom.core.ir.builder import reduced_axes
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Dim
from gradloom.core.nodes.padding import Join, Padding
from gradloom.core.nodes.reductions import AxisList


def kept_steps(
    padding: Padding, name_of: Callable[[Value], str], length: Callable[[Dim], Code]
) -> Code:
    """The expression for (batch, steps), which is True where the tokens are not padding."""
    tokens = name_of(padding.tokens)

    def mask(part: Padding | Dim) -> str:
        if isinstance(part, Padding):
            return kept_steps(part, name_of, length)
        return f"{tokens}.new_ones(len({tokens}), {length(part)}).bool()"

    kept = f"({tokens} != {padding.token})"
    for edit in padding.edits:
        if isinstance(edit, Join):
            parts = *map(mask, edit.before), kept, *map(mask, edit.after)
            kept = f"torch.cat([{', '.join(parts)}], 1)"
            continue
        start, stride = edit.start if edit.step > 0 else -1 - edit.start, abs(edit.step)
        kept += ".flip(1)" * (edit.step < 0) + f"[:, {start}:{f':{stride}' * (stride > 1)}]"
        if isinstance(edit.length, int):
            kept += f"[:, :{edit.length}]"
    return Code(kept)


def _kept(step: NodeStep, paddings: Sequence[Padding], rank: int) -> Code:
    """A variable that broadcasts to the tensor, and is True where none of these is padding."""
    masks = []
    for padding in paddings:
        own = padding.batch_axis, padding.axis
        index = f"[{', '.join(':' if axis in own else 'None' for axis in range(rank))}]"
        masks.append(step.kept(padding) + ".T" * padding.is_time_major + index * (rank > 2))
    name = Code(step.variables.claim("kept"))
    step.before.append(f"{name} = {' & '.join(masks)}")
    return name


def _along(x: Operand, axes: Sequence[int]) -> list[Padding]:
    return [padding for padding in x.paddings if padding.axis in axes]


def _filled(x: Operand, kept: Code, value: str) -> Operand:
    return x.spelled(f"{x}.masked_fill(~{kept}, {value})")


def _reduce(name: str, step: NodeStep, x: Operand, *, axes: AxisList, keepdims: bool) -> str | None:
    reduced = reduced_axes(axes, x.rank)
    if not (paddings := _along(x, reduced)) or not (x.is_float or name == "Sum"):
        return None
    kept = _kept(step, paddings, x.rank)
    over = partial(call, dim=reduced[0] if len(reduced) == 1 else reduced)
    over = partial(over, keepdim=unless(keepdims, False))
    if name in ("Max", "Min"):
        hidden = _filled(x, kept, "-torch.inf" if name == "Max" else "torch.inf")
        extreme = FORMULAS[name](step, hidden, axes=axes, keepdims=keepdims)
        return f"{extreme}.where({over(f'{kept}.any')}, 0)"
    total = FORMULAS["Sum"](step, _filled(x, kept, "0"), axes=axes, keepdims=keepdims)
    if name == "Sum":
        return total
    return f"{total} / {over(f'{kept}.expand_as({x}).sum')}.clamp(min=1)"


def _global_pool(name: str, step: NodeStep, x: Operand, *, keepdims: bool) -> str | None:
    return _reduce(name, step, x, axes=tuple(range(2, x.rank)), keepdims=keepdims)


def _softmax(name: str, step: NodeStep, x: Operand, *, axis: int) -> str | None:
    if not (paddings := _along(x, [axis % max(x.rank, 1)])):
        return None
    kept = _kept(step, paddings, x.rank)
    shares = FORMULAS[name](step, _filled(x, kept, f"torch.finfo({x}.dtype).min"), axis=axis)
    return f"{shares}.masked_fill(~{kept}, 0)"


def _convolution(step: NodeStep, x: Operand, **settings: Any) -> str | None:
    if (padding := x.padding(axis=2)) is None:
        return None
    return LAYERS["Conv1D"](step, _filled(x, _kept(step, [padding], 3), "0"), **settings)


def _attention(step: NodeStep, *inputs: Operand, **settings: Any) -> str | None:
    query, key, value = (*inputs, inputs[-1], inputs[-1])[:3]
    if inputs[3:] or (padding := key.padding()) is None:
        return None
    mask = Operand(step.kept(padding))
    mask.shape, mask.dtype = key.shape[:2], "bool"
    return LAYERS["MultiHeadAttention"](step, query, key, value, mask, **settings)


def _cross_entropy(
    step: NodeStep, logits: Operand, labels: Operand, *, axis: int, **settings: Any
) -> str | None:
    axis %= logits.rank
    places = [None if own == axis else own - (own > axis) for own in range(logits.rank)]
    paddings = labels.paddings or [moved for p in logits.paddings for moved in p.moved(places)]
    if not paddings:
        return None
    kept = Code(f"{_kept(step, paddings, labels.rank)}.expand_as({labels})")
    scores = logits if axis == logits.rank - 1 else call(f"{logits}.movedim", axis, -1)
    rows, classes = logits.spelled(f"{scores}[{kept}]"), labels.spelled(f"{labels}[{kept}]")
    rows.shape, classes.shape = ("kept", logits.shape[axis]), ("kept",)
    return f"({FORMULAS['CrossEntropy'](step, rows, classes, axis=1, **settings)}).nan_to_num()"


def _loss(name: str, step: NodeStep, *operands: Operand, **settings: Any) -> str | None:
    if not (paddings := operands[-1].paddings or operands[0].paddings):
        return None
    kept = _kept(step, paddings, operands[0].rank)
    picked = [x.spelled(f"{x}[{kept}.expand_as({x})]") for x in operands]
    return f"({FORMULAS[name](step, *picked, **settings)}).nan_to_num()"


_ELEMENTWISE_LOSSES = (
    *("MeanSquaredError", "MeanAbsoluteError", "BinaryCrossEntropy"),
    *("BinaryCrossEntropyWithLogits", "Loss"),
)

MASKED: dict[str, Callable[..., str | None]] = {
    **{name: partial(_reduce, name) for name in ("Sum", "Mean", "Max", "Min")},
    "GlobalAvgPool": partial(_global_pool, "Mean"),
    "GlobalMaxPool": partial(_global_pool, "Max"),
    **{name: partial(_softmax, name) for name in ("Softmax", "LogSoftmax")},
    "Conv1D": _convolution,
    "MultiHeadAttention": _attention,
    "CrossEntropy": _cross_entropy,
    **{name: partial(_loss, name) for name in _ELEMENTWISE_LOSSES},
}
"""Each gives None if no padding concerns it. The recurrent layers pack their sequences instead."""
