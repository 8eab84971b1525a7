"""Translates activations, arithmetic, logic, products, reductions and losses."""

import math
from functools import partial
from string import ascii_lowercase
from typing import Any

from gradloom.core.exchange.pytorch.spelling import Code, call, literal, torch_dtype, unless
from gradloom.core.exchange.pytorch.step import NodeStep, Operand, Translation
from gradloom.core.nodes.products import AxisPairs
from gradloom.core.nodes.reductions import AxisList

_FUNCTIONS = (
    *("Sigmoid", "Tanh", "Maximum", "Minimum", "Abs", "Sign", "Floor", "Ceil", "Round", "Square"),
    *("Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Sin", "Cos", "Erf", "Where"),
)
_ARITHMETIC = {"Add": "+", "Sub": "-", "Mul": "*", "Pow": "**", "MatMul": "@"}
_ORDERINGS = {"Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">="}
_BITWISE = {"And": "&", "Or": "|", "Xor": "^", "ShiftLeft": "<<", "ShiftRight": ">>"}
_OPERATORS = _ARITHMETIC | _ORDERINGS | _BITWISE | {"Equal": "==", "NotEqual": "!="}


def _function(name: str) -> Translation:
    return lambda _, *operands: call(name, *operands)


def _operator(sign: str) -> Translation:
    return lambda _, left, right: f"{left} {sign} {right}"


def _with_scalar(sign: str) -> Translation:
    return lambda _, x, scalar: f"{x} {sign} {x.number(scalar)}"


def _divide(_: NodeStep, left: Operand, right: Code) -> str:
    if left.is_float:
        return f"{left} / {right}"
    return call("torch.div", left, right, rounding_mode="trunc")


def _hard_gate(is_swish: bool, _: NodeStep, x: Operand, *, alpha: float, beta: float) -> str:
    if (alpha, beta) == (1 / 6, 0.5):
        return call("F.hardswish" if is_swish else "F.hardsigmoid", x)
    return f"{x} * " * is_swish + f"({literal(alpha)} * {x} + {literal(beta)}).clamp(0, 1)"


def _clip(_: NodeStep, x: Operand, *, min: float | None, max: float | None) -> str:
    low = None if min is None or min == -math.inf else x.number(min)
    high = None if max is None or max == math.inf else x.number(max)
    return call(f"{x}.clamp", min=low, max=high) if low or high else x


def _dot_general(
    _: NodeStep, left: Operand, right: Operand, *, batch_axes: AxisPairs, reduce_axes: AxisPairs
) -> str:
    ours, theirs = ascii_lowercase[: left.rank], list(ascii_lowercase[left.rank :][: right.rank])
    for i, j in zip(batch_axes[0] + reduce_axes[0], batch_axes[1] + reduce_axes[1], strict=True):
        theirs[j] = ours[i]
    free = [letter for letter in (*ours, *theirs) if (letter in ours) != (letter in theirs)]
    result = "".join([*(ours[axis] for axis in batch_axes[0]), *free])
    return call("torch.einsum", f"{ours},{''.join(theirs)}->{result}", left, right)


def _reduce(method: str, _: NodeStep, x: Operand, *, axes: AxisList, keepdims: bool) -> str:
    if axes == () or x.rank == 0:
        return x
    if axes is None and keepdims:
        axes = tuple(range(x.rank))
    dim = axes[0] if axes and len(axes) == 1 else axes
    kept = torch_dtype(x.dtype) if method == "sum" and x.dtype == "int32" else None
    return call(f"{x}.{method}", dim=dim, keepdim=unless(keepdims, False), dtype=kept)


def _global_pool(method: str, step: NodeStep, x: Operand, *, keepdims: bool) -> str:
    return _reduce(method, step, x, axes=tuple(range(2, x.rank)), keepdims=keepdims)


def _position(method: str, _: NodeStep, x: Operand, *, axis: int, keepdims: bool) -> str:
    return call(f"{x}.{method}", dim=axis, keepdim=unless(keepdims, False))


def _cumulative_sum(step: NodeStep, x: Operand, *, axis: int, exclusive: bool) -> str:
    terms: str = x
    if exclusive:
        terms = step.variables.claim("earlier")
        step.before += [f"{terms} = {x}.roll(1, {axis})", f"{terms}.movedim({axis}, 0)[:1] = 0"]
    kept = torch_dtype(x.dtype) if x.dtype == "int32" else None
    return call(f"{terms}.cumsum", dim=axis, dtype=kept)


def _ranked(part: str, _: NodeStep, x: Operand, *, k: int | None, axis: int, largest: bool) -> str:
    """A stable sort, since topk does not say which of equal elements it keeps."""
    ordered = call(f"{x}.sort", dim=axis, descending=unless(largest, False), stable=True)
    return f"{ordered}.{part}" + ("" if k is None else f".narrow({axis}, 0, {k})")


def _cross_entropy(
    step: NodeStep,
    logits: Operand,
    labels: Operand,
    *,
    class_weights: Any,
    axis: int,
    label_smoothing: float,
) -> str:
    loss = partial(call, "F.cross_entropy", label_smoothing=unless(label_smoothing, 0))
    scores: Code = logits
    classes = labels.as_index
    axis %= logits.rank
    if logits.rank != 2 and axis == logits.rank - 1:
        scores = Code(f"{logits}.flatten(0, -2)" if logits.rank > 1 else f"{logits}[None]")
        classes = Code(f"{classes}.flatten()")
    elif axis != 1:
        scores = call(f"{logits}.movedim", axis, 1)
    table = class_weights and call(f"{logits}.new_tensor", list(class_weights))
    if not class_weights or all(class_weights):
        return loss(scores, classes, weight=table)
    # PyTorch's own mean is 0 / 0 for a batch that holds only classes of weight 0.
    shares = Code(step.variables.claim("class_weights"))
    step.before.append(f"{shares} = {table}")
    total = loss(scores, classes, weight=shares, reduction="sum")
    return f"{total} / ({shares}[{classes}].sum() or 1)"


def _disagreement(step: NodeStep, members: Operand, *, of: str) -> str:
    gap = step.variables.claim("gap")
    if of == "numbers":
        step.before.append(f"{gap} = {members}.var(dim=1, correction=0)")
    else:
        mean = f"{members}.mean(dim=1, keepdim=True)"
        step.before.append(f"{gap} = {mean}.log_softmax(-1) - {members}.log_softmax(-1)")
    return f"{gap}.mean() * self.training"


def _binary_loss(
    name: str, _: NodeStep, prediction: Operand, target: Operand, *, class_weights: Any
) -> str:
    if class_weights is None:
        return call(name, prediction, target)
    no, yes = map(literal, map(float, class_weights))
    losses = call(name, prediction, target, reduction="none")
    return f"({losses} * ({no} * (1 - {target}) + {yes} * {target})).mean()"


def _loss(mean: Translation) -> Translation:
    def weighted(step: NodeStep, *operands: Operand, weight: float, **settings: object) -> str:
        return f"{literal(weight)} * " * (weight != 1) + mean(step, *operands, **settings)

    return weighted


FORMULAS: dict[str, Translation] = {
    **{name: _function(f"torch.{name.lower()}") for name in _FUNCTIONS},
    **{name: _operator(sign) for name, sign in _OPERATORS.items()},
    "ReLU": _function("F.relu"),
    "Softplus": _function("F.softplus"),
    "GELU": lambda _, x, approximate: call(
        "F.gelu", x, approximate="tanh" if approximate else None
    ),
    "Swish": _function("F.silu"),
    "LeakyReLU": lambda _, x, alpha: call("F.leaky_relu", x, alpha),
    "ELU": lambda _, x, alpha: call("F.elu", x, alpha=unless(alpha, 1)),
    "SELU": _function("F.selu"),
    "Mish": _function("F.mish"),
    "SoftClip": lambda _, x, limit: f"{x.number(limit)} * torch.tanh({x} / {x.number(limit)})",
    "HardSigmoid": partial(_hard_gate, False),
    "HardSwish": partial(_hard_gate, True),
    "Softmax": lambda _, x, axis: call("F.softmax", x, dim=axis),
    "LogSoftmax": lambda _, x, axis: call("F.log_softmax", x, dim=axis),
    "Div": _divide,
    "Mod": _function("torch.fmod"),
    "Neg": lambda _, x: f"-{x}",
    "Not": lambda _, x: f"~{x}",
    "Clip": _clip,
    "ScalarAdd": _with_scalar("+"),
    "ScalarSub": _with_scalar("-"),
    "ScalarMul": _with_scalar("*"),
    "ScalarDiv": lambda step, x, scalar: _divide(step, x, x.number(scalar)),
    "DotGeneral": _dot_general,
    "Sum": partial(_reduce, "sum"),
    "Mean": partial(_reduce, "mean"),
    "Max": partial(_reduce, "amax"),
    "Min": partial(_reduce, "amin"),
    "GlobalAvgPool": partial(_global_pool, "mean"),
    "GlobalMaxPool": partial(_global_pool, "amax"),
    "ArgMax": partial(_position, "argmax"),
    "ArgMin": partial(_position, "argmin"),
    "CumSum": _cumulative_sum,
    "TopK": partial(_ranked, "values"),
    "ArgTopK": partial(_ranked, "indices"),
    "CrossEntropy": _loss(_cross_entropy),
    "MeanSquaredError": _loss(_function("F.mse_loss")),
    "MeanAbsoluteError": _loss(_function("F.l1_loss")),
    "BinaryCrossEntropy": _loss(partial(_binary_loss, "F.binary_cross_entropy")),
    "BinaryCrossEntropyWithLogits": _loss(
        partial(_binary_loss, "F.binary_cross_entropy_with_logits")
    ),
    "Disagreement": _loss(_disagreement),
    "Loss": _loss(lambda _, x: f"{x}.mean()"),
}
