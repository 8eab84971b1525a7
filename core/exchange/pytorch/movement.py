"""Translates the nodes that make, rearrange, retype or pick from tensors."""

from gradloom.core.exchange.pytorch.resizing import resize
from gradloom.core.exchange.pytorch.spelling import Code, call, literal, sizes, torch_dtype, unless
from gradloom.core.exchange.pytorch.step import NodeStep, Operand, Translation
from gradloom.core.ir.types import Shape


def _along(axis: int, rank: int, index: str) -> str:
    return f"[{':, ' * (axis % rank)}{index}]"


def _iota(step: NodeStep, *, shape: Shape, axis: int, dtype: str) -> str:
    lengths, later = step.lengths(shape), len(shape) - 1 - axis % len(shape)
    count = call("torch.arange", lengths[axis], dtype=torch_dtype(dtype), device=step.device)
    column = f"{count}[:{', None' * later}]" if later else count
    return call(f"{column}.expand", *lengths) if len(shape) > 1 else column


def _transpose(_: NodeStep, x: Operand, *, axes: tuple[int, ...] | None) -> str:
    order = range(x.rank)[::-1] if axes is None else axes
    return call(f"{x}.permute", *order) if x.rank > 1 else x


def _broadcast(step: NodeStep, x: Operand, *, shape: Shape, axes: tuple[int, ...]) -> str:
    places = [axis % len(shape) for axis in axes]
    order = sorted(range(x.rank), key=places.__getitem__)
    spread: str = x if places == sorted(places) else call(f"{x}.permute", *order)
    if sorted(places) != list(range(len(shape) - x.rank, len(shape))):
        spread += f"[{', '.join(':' if a in places else 'None' for a in range(len(shape)))}]"
    return call(f"{spread}.expand", *sizes(step.lengths(shape)))


def _slice_range(
    _: NodeStep, x: Operand, /, *, axis: int, start: int | None, stop: int | None, step: int
) -> str:
    source, ends = str(x), [start, stop]
    if step < 0:  # PyTorch slices forwards only
        source, ends = f"{x}.flip({axis})", [None if end is None else -1 - end for end in ends]
    parts = ["" if end is None else str(end) for end in ends] + [str(abs(step))] * (abs(step) > 1)
    return source + _along(axis, x.rank, ":".join(parts))


def _set(step: NodeStep, x: Operand, updates: Operand, index: Operand) -> str:
    copy = step.variables.claim("copy")
    step.before += [
        f"{copy} = {x}.clone()",
        f"{copy}[tuple({index}.flatten().tolist())] = {updates}",
    ]
    return copy


def _gather_nd(step: NodeStep, x: Operand, indices: Operand, *, batch_axes: int) -> str:
    rows = []
    for axis in range(batch_axes):
        count = f"torch.arange({x}.shape[{axis}], device={x}.device)"
        rows.append(step.variables.claim("rows"))
        step.before.append(f"{rows[-1]} = {count}[:{', None' * (indices.rank - 2 - axis)}]")
    positions = f"{indices.as_index}.unbind(-1)"
    return f"{x}[({', '.join(rows)}, *{positions})]" if rows else f"{x}[{positions}]"


def _pad(
    _: NodeStep, x: Operand, *, pads: tuple[tuple[int, int], ...], mode: str, value: float
) -> str:
    pairs = pads * x.rank if len(pads) == 1 else pads
    padded = [axis for axis, pair in enumerate(pairs) if any(pair)]
    if padded and mode == "constant":
        margins = tuple(margin for pair in pairs[padded[0] :][::-1] for margin in pair)
        return call("F.pad", x, margins, value=x.number(value) if value else None)
    # F.pad has the other modes for some axes and margins only.
    picks = {a: f"np.pad(np.arange({x}.shape[{a}]), {pairs[a]}, {literal(mode)})" for a in padded}
    return x + "".join(_along(axis, x.rank, pick) for axis, pick in picks.items())


def _one_hot(_: NodeStep, indices: Operand, *, classes: int, dtype: str) -> str:
    return f"{call('F.one_hot', indices.as_index, classes)}.to({torch_dtype(dtype)})"


def _noise(step: NodeStep, drawn: str, mean: str) -> str:
    return f"torch.{drawn}" + f" if self.training else torch.{mean}" * (not step.draws)


MOVEMENTS: dict[str, Translation] = {
    "Iota": _iota,
    "RandomNormal": lambda step, x: _noise(step, f"randn_like({x})", f"zeros_like({x})"),
    "RandomUniform": lambda step, x: _noise(step, f"rand_like({x})", f"full_like({x}, 0.5)"),
    "Reshape": lambda step, x, shape: call(f"{x}.reshape", *sizes(step.lengths(shape))),
    "Flatten": lambda _, x: f"{x}.flatten(1)" if x.rank > 1 else f"{x}[:, None]",
    "Transpose": _transpose,
    "Concat": lambda _, *parts, axis: call("torch.cat", list(parts), dim=unless(axis, 0)),
    "BroadcastInDim": _broadcast,
    "Cast": lambda _, x, dtype: call(f"{x}.to", torch_dtype(dtype)),
    "Detach": lambda _, x: f"{x}.detach()",
    "Slice": lambda _, x, index: f"{x}[{index}]",
    "SliceRange": _slice_range,
    "Set": _set,
    "Gather": lambda _, x, indices, axis: x + _along(axis, x.rank, indices.as_index),
    "GatherND": _gather_nd,
    "Resize": resize,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Tuple": lambda _, *members: literal(tuple(map(Code, members))),
    "Element": lambda _, group, index: f"{group}[{index}]",
}
