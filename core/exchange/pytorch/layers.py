"""Translates the nodes that become attributes of a module, and lays out their weights."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.exchange.pytorch.spelling import (
    Code,
    bracketed,
    call,
    literal,
    sizes,
    unless,
    unusual_dtype,
)
from gradloom.core.exchange.pytorch.step import NodeStep, Operand, Translation, Weight
from gradloom.core.nodes.binning import CURVE_GAIN, GATE_GAIN, GATE_START, NARROWEST_BIN
from gradloom.core.nodes.convolution import Size, swap_channels
from gradloom.core.nodes.initializers import SPREAD

_MOST_WRITTEN_OUT = 64


def _as_stored(step: NodeStep) -> dict[str, Weight]:
    return {part: Weight(leaf) for part, leaf in step.leaves.items()}


def _transposed(step: NodeStep, **parts: str) -> dict[str, Weight]:
    """A layer's weights by PyTorch's keys.

    Its matrices have a row for each output, where ours have a column.
    """
    held = {key: step.leaves[part] for part, key in parts.items() if part in step.leaves}
    return {key: Weight(leaf, np.transpose) for key, leaf in held.items()}


def _parameter(step: NodeStep, *, shape: tuple[int, ...], dtype: str) -> str:
    start = step.leaves[""].initializer
    assert start is not None
    maker = start.scheme if start.scheme in ("zeros", "ones") else "randn"
    tensor: str = call(f"torch.{maker}", *sizes(shape), dtype=unusual_dtype(dtype))
    if maker == "randn" and start.scheme != "normal" and start.fan_in > 1:
        tensor += f" / {math.sqrt(start.fan_in):.3g}"
    return step.hold(f"nn.Parameter({tensor})", _as_stored(step))


def _constant(step: NodeStep, *, value: object, dtype: str) -> str:
    with np.errstate(all="ignore"):
        array = np.array(value, object).astype(numpy_dtype(dtype))
    attribute, typed = step.attributes.claim(step.name), unusual_dtype(dtype)
    if not 0 < array.size <= _MOST_WRITTEN_OUT:
        step.weights[attribute] = Weight(array)
        blank = call("torch.zeros", *array.shape, dtype=typed)
        step.setup.append(f"{call('self.register_buffer', attribute, blank)}  # loaded as a weight")
    else:
        is_short = dtype == "float32"  # its shortest digits are those that the user typed
        values = (array.astype(str).astype(float) if is_short else array).tolist()
        members = [literal(attribute), call("torch.tensor", values, dtype=typed)]
        step.setup += bracketed("self.register_buffer(", [*members, "persistent=False"], ")", 2)
    return f"self.{attribute}"


def _dense(step: NodeStep, x: Operand, *, units: int, bias: bool) -> str:
    dtype = unusual_dtype(x.dtype)
    layer = call("nn.Linear", x.shape[-1], units, bias=unless(bias, True), dtype=dtype)
    return call(step.hold(layer, _transposed(step, weight="weight", bias="bias")), x)


def _own_tensors(step: NodeStep, **starts: str) -> Code:
    """A bare module with a layer's tensors, where PyTorch has no such layer."""
    module = step.hold("nn.Module()", _as_stored(step))
    for part, start in starts.items():
        leaf = step.leaves[part]
        if leaf.is_parameter:
            held = call("nn.Parameter", Code(start), requires_grad=unless(leaf.trainable, True))
            step.setup.append(f"{module}.{part} = {held}")
        else:
            step.setup.append(call(f"{module}.register_buffer", part, Code(start)))
    return module


def _filled(maker: str, step: NodeStep, part: str) -> Code:
    tensor = step.leaves[part].type
    return call(f"torch.{maker}", *sizes(tensor.shape), dtype=unusual_dtype(tensor.dtype))


def _ensemble_dense(step: NodeStep, x: Operand, **_: int) -> str:
    bound = f"{max(step.leaves['weight'].type.lengths[1], 1) ** -0.5:.3g}"
    starts = {p: f"{_filled('empty', step, p)}.uniform_(-{bound}, {bound})" for p in step.leaves}
    own = _own_tensors(step, **starts)
    formula = "bi,mio->bmo" if x.rank == 2 else "bmi,mio->bmo"
    product = step.variables.claim(f"{step.name}_product")
    step.before.append(f"{product} = {call('torch.einsum', formula, x, Code(f'{own}.weight'))}")
    return f"{product} + {own}.bias"


def _piecewise_linear(step: NodeStep, x: Operand, *, bins: int, **_: int) -> str:
    (count,) = step.leaves["chosen"].type.lengths
    even = call("torch.linspace", -SPREAD, SPREAD, bins + 1, dtype=unusual_dtype(x.dtype))
    own = _own_tensors(
        step,
        gate=_filled("zeros", step, "gate"),
        weight=_filled("zeros", step, "weight"),
        chosen=call("torch.arange", count),
        shares=_filled("ones", step, "shares"),
        edges=f"{even}.repeat({count}, 1)",
    )
    offsets, ramps, rises, lines = map(step.variables.claim, ("offsets", "ramps", "rises", "lines"))
    step.before += [
        f"{offsets} = {x}[:, {own}.chosen, None] - {own}.edges[:, :-1]",
        f"{ramps} = ({offsets} / {own}.edges.diff().clamp(min={NARROWEST_BIN})).clamp(0, 1) - 0.5",
        f"{rises} = {own}.weight * {own}.shares * {literal(CURVE_GAIN / bins)}",
        f'{lines} = torch.einsum("bfk,fsk->bfs", {ramps}, {rises}).flatten(1)',
    ]
    return f"torch.cat([{x} * ({GATE_START} + {GATE_GAIN} * {own}.gate), {lines}], dim=1)"


def _embedding(step: NodeStep, indices: Operand, *, count: int, size: int, dtype: str) -> str:
    layer = call("nn.Embedding", count, size, dtype=unusual_dtype(dtype))
    return call(step.hold(layer, _as_stored(step)), indices.as_index)


def _convolution(kind: str, step: NodeStep, x: Operand, *, filters: int, **settings: Any) -> str:
    usual = {
        "stride": 1,
        "padding": 0,
        "output_padding": 0,
        "dilation": 1,
        "groups": 1,
        "bias": True,
    }
    kernel = settings.pop("kernel")
    options = {key: unless(value, usual[key]) for key, value in settings.items()}
    layer = call(
        f"nn.{kind}",
        x.shape[1],
        filters,
        kernel_size=kernel,
        **options,
        dtype=unusual_dtype(x.dtype),
    )
    weights = _as_stored(step)
    if kind == "ConvTranspose2d":
        swap = partial(swap_channels, groups=settings["groups"])
        weights["weight"] = Weight(step.leaves["weight"], swap)
    return call(step.hold(layer, weights), x)


def _pooling(
    kind: str, step: NodeStep, x: Operand, *, kernel: Size, stride: Size | None, padding: Size
) -> str:
    layer = call(f"nn.{kind}", kernel, stride=unless(stride, kernel), padding=unless(padding, 0))
    return call(step.hold(layer), x)


def _batch_norm(step: NodeStep, x: Operand, *, momentum: float, eps: float) -> str:
    layer = call(
        f"nn.BatchNorm{ {4: 2, 5: 3}.get(x.rank, 1) }d",
        x.shape[1],
        eps=unless(eps, 1e-5),
        momentum=unless(momentum, 0.1),
        dtype=unusual_dtype(x.dtype),
    )
    counter = {"num_batches_tracked": Weight(np.zeros((), np.int64))}
    norm = step.hold(layer, _as_stored(step) | counter)
    if not step.leaves["weight"].trainable:  # the layer itself would follow `model.train()`
        parts = (Code(f"{norm}.{p}") for p in ("running_mean", "running_var", "weight", "bias"))
        return call("F.batch_norm", x, *parts, eps=unless(eps, 1e-5))
    return call(norm, x) if x.rank <= 5 else f"{norm}({x}.flatten(2)).reshape_as({x})"


def _layer_norm(step: NodeStep, x: Operand, *, eps: float) -> str:
    layer = call("nn.LayerNorm", x.shape[-1], eps=unless(eps, 1e-5), dtype=unusual_dtype(x.dtype))
    return call(step.hold(layer, _as_stored(step)), x)


def _attention(step: NodeStep, *inputs: Operand, heads: int, causal: bool) -> str:
    query, key, value = (*inputs, inputs[-1], inputs[-1])[:3]
    dtype = unusual_dtype(query.dtype)
    layer = call("nn.MultiheadAttention", query.shape[-1], heads, batch_first=True, dtype=dtype)
    weights = _transposed(
        step,
        weight="in_proj_weight",
        bias="in_proj_bias",
        output_weight="out_proj.weight",
        output_bias="out_proj.bias",
    )
    mask = None
    if causal:
        mask = Code(step.variables.claim("future"))
        size = f"{query}.shape[1], {key}.shape[1]"
        step.before.append(f"{mask} = {query}.new_ones({size}, dtype=torch.bool).triu(1)")
    if inputs[3:]:
        mask = _attention_offsets(step, query, key, inputs[3], heads, mask)
    attend = step.hold(layer, weights)
    return f"{call(attend, query, key, value, attn_mask=mask, need_weights=False)}[0]"


def _attention_offsets(
    step: NodeStep, query: Operand, key: Operand, mask: Operand, heads: int, future: Code | None
) -> Code:
    """A mask as PyTorch takes it: added to the scores, and with a plane for each row and head."""
    offsets = Code(step.variables.claim("offsets"))
    added = f"{mask}" if mask.is_float else f"torch.where({mask}.bool(), 0.0, -torch.inf)"
    added += "[:, None, None]" * (mask.rank == 2)
    shape = f"len({query}), {heads}, {query}.shape[1], {key}.shape[1]"
    step.before.append(f"{offsets} = {added}.to({query}.dtype)")
    step.before.append(f"{offsets} = {offsets}.expand({shape}).flatten(0, 1)")
    if future is not None:
        step.before.append(f"{offsets} = {offsets}.masked_fill({future}, -torch.inf)")
    return offsets


def _recurrent(
    kind: str,
    step: NodeStep,
    x: Operand,
    *given: Operand,
    units: int,
    gives_cell: bool = False,
    activation: str = "tanh",
) -> str:
    layer = call(
        f"nn.{kind}",
        x.shape[-1],
        units,
        nonlinearity=unless(activation, "tanh"),
        batch_first=True,
        dtype=unusual_dtype(x.dtype),
    )
    weights = _transposed(
        step,
        weight="weight_ih_l0",
        recurrent_weight="weight_hh_l0",
        bias="bias_ih_l0",
        recurrent_bias="bias_hh_l0",
    )
    weights.setdefault("bias_hh_l0", Weight(step.leaves["bias"], np.zeros_like))
    recur = step.hold(layer, weights)
    if "recurrent_bias" not in step.leaves:
        step.setup.append(f"{recur}.bias_hh_l0.requires_grad_(False)  # one bias is enough")
    states = [Code(step.variables.claim(name)) for name in ("hidden", "cell")[: len(given)]]
    for name, state in zip(states, given, strict=True):
        step.before.append(f"{name} = {state}.expand(1, len({x}), -1).contiguous()")
    if kind == "LSTM" and len(states) == 1:
        states.append(call("torch.zeros_like", states[0]))
    start = [tuple(states)] if len(states) == 2 else states
    if padding := x.padding():
        return _packed(step, recur, x, step.kept(padding), states, gives_cell)
    result = call(recur, x, *start)
    if not gives_cell:
        return f"{result}[0]"
    steps, last = step.variables.claim("steps"), step.variables.claim("last_cell")
    step.before.append(f"{steps}, (_, {last}) = {result}")
    return f"({steps}, {last}[0])"


def _packed(
    step: NodeStep, recur: Code, x: Operand, mask: Code, states: list[Code], gives_cell: bool
) -> str:
    """A recurrent layer over the steps that are not padding, at which its state is repeated."""
    kept, order, packed, last, steps = (
        Code(step.variables.claim(name)) for name in ("kept", "order", "packed", "last", "steps")
    )
    start = [tuple(states)] if len(states) == 2 else states
    lengths = f"{kept}.sum(1).clamp(min=1).cpu()"
    first = f"{states[0]}.transpose(0, 1)" if states else f"torch.zeros_like({steps}[:, :1])"
    step.before += [
        f"{kept} = {mask}",
        f"{order} = (~{kept}).argsort(dim=1, stable=True)[..., None]",
        f"{packed} = {x}.take_along_dim({order}, 1), {lengths}",
        f"{packed} = nn.utils.rnn.pack_padded_sequence(*{packed}, True, enforce_sorted=False)",
        f"{packed}, {last} = {call(recur, packed, *start)}",
        f"{steps} = nn.utils.rnn.pad_packed_sequence({packed}, batch_first=True)[0]",
        f"{steps} = torch.cat([{first}, {steps}], 1)",
    ]
    held = f"{steps}.take_along_dim({kept}.cumsum(1)[..., None], 1)"
    if not gives_cell:
        return held
    unmoved = f"{states[1]}[0]" if states else "0"
    return f"({held}, {last}[1][0].where({kept}.any(1, keepdim=True), {unmoved}))"


LAYERS: dict[str, Translation] = {
    "Parameter": _parameter,
    "Constant": _constant,
    "Dense": _dense,
    "EnsembleDense": _ensemble_dense,
    "PiecewiseLinear": _piecewise_linear,
    "Dropout": lambda step, x, rate: call(step.hold(call("nn.Dropout", rate)), x),
    "Embedding": _embedding,
    "Conv1D": partial(_convolution, "Conv1d"),
    "Conv2D": partial(_convolution, "Conv2d"),
    "ConvTranspose2D": partial(_convolution, "ConvTranspose2d"),
    "MaxPool2D": partial(_pooling, "MaxPool2d"),
    "AvgPool2D": partial(_pooling, "AvgPool2d"),
    "BatchNorm": _batch_norm,
    "LayerNorm": _layer_norm,
    "MultiHeadAttention": _attention,
    "LSTM": partial(_recurrent, "LSTM"),
    "GRU": partial(_recurrent, "GRU"),
    "RNN": partial(_recurrent, "RNN"),
}
