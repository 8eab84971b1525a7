"""Translates the Resize node: as F.interpolate where that has its settings, and else by index."""

from gradloom.core.exchange.pytorch.spelling import Code, call, literal
from gradloom.core.exchange.pytorch.step import NodeStep, Operand
from gradloom.core.nodes.resizing import CUBIC_SLOPE, TIE_TOLERANCE, size_by_axis

_NEAREST = {
    ("asymmetric", "floor"): "nearest",
    ("half_pixel", "round_prefer_ceil"): "nearest-exact",
}
_SMOOTH = {
    ("linear", 1): "linear",
    ("linear", 2): "bilinear",
    ("linear", 3): "trilinear",
    ("cubic", 2): "bicubic",
}
_ROUNDINGS = {
    "floor": "{}.floor()",
    "ceil": "{}.ceil()",
    "round_prefer_floor": f"({{}} - {0.5 + TIE_TOLERANCE:g}).ceil()",
    "round_prefer_ceil": f"({{}} + {0.5 + TIE_TOLERANCE:g}).floor()",
}


def resize(
    step: NodeStep,
    x: Operand,
    like: Operand | None = None,
    *,
    scale: float,
    size: int | tuple[int, ...] | None,
    axes: tuple[int, ...],
    mode: str,
    mapping: str,
    rounding: str,
) -> str:
    measured = [f"{like or x}.shape[{axis}]" for axis in axes]
    if size is not None:
        lengths = [Code(length) for length in size_by_axis(size, axes)]
    else:
        lengths = [Code(n if scale == 1 else f"int({n} * {literal(scale)})") for n in measured]
    factor = scale if size is None and like is None else None
    known = _NEAREST.get((mapping, rounding))
    if mode != "nearest":
        known = None if mapping == "asymmetric" else _SMOOTH.get((mode, len(axes)))
    is_spatial = [axis % x.rank for axis in axes] == list(range(2, x.rank)) and 0 < len(axes) <= 3
    if known and is_spatial and x.is_float:
        return call(
            "F.interpolate",
            x,
            size=None if factor else tuple(lengths),
            scale_factor=factor,
            mode=known,
            align_corners=mapping == "align_corners" or None,
        )
    y, at = step.variables.claim("resized"), step.variables.claim("positions")
    step.before.append(f"{y} = {x}")
    for axis, length in zip(axes, lengths, strict=True):
        old = f"{x}.shape[{axis}]"
        dtype = "torch.float32" if mode == "nearest" else f"{x}.dtype"
        ratio = literal(factor) if factor else f"({length} / {old})"
        source = {
            "asymmetric": f"{at} / {ratio}",
            "half_pixel": f"({at} + 0.5) / {ratio} - 0.5",
            "align_corners": f"{at} * ({old} - 1) / max({length} - 1, 1)",
        }
        step.before += [
            f"{at} = torch.arange({length}, dtype={dtype}, device={x}.device)",
            f"{at} = {source[mapping]}",
        ]
        if mode == "nearest":
            index = f"{_ROUNDINGS[rounding].format(at)}.long().clamp(0, {old} - 1)"
            step.before.append(f"{y} = {y}.index_select({axis}, {index})")
        else:
            step.before += _interpolation(step, y, at, axis, mode)
    return y


def _interpolation(step: NodeStep, y: str, at: str, axis: int, mode: str) -> list[str]:
    taps, gap, shares = map(step.variables.claim, ("taps", "gap", "shares"))
    offsets, kernel, a = [0, 1], f"1 - {gap}", CUBIC_SLOPE
    if mode == "cubic":
        near = f"({a + 2} * {gap} - {a + 3}) * {gap}**2 + 1"
        far = f"{a} * ({gap} - 1) * ({gap} - 2) ** 2"
        offsets, kernel = [-1, 0, 1, 2], f"torch.where({gap} <= 1, {near}, {far})"
    index = f"{taps}.long().clamp(0, {y}.shape[{axis}] - 1)"
    return [
        f"{taps} = {at}.floor()[:, None] + {at}.new_tensor({offsets})",
        f"{gap} = ({at}[:, None] - {taps}).abs()",
        f"{shares} = {kernel}",
        f"{y} = {y}.movedim({axis}, -1)[..., {index}]",
        f"{y} = ({y} * {shares}).sum(-1).movedim(-1, {axis})",
    ]
