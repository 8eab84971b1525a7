"""Works out the settings that a file leaves out, from a node's operand x and its result y."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.neuzephyr.library import DEFAULTS, ROUNDING, agrees

_DOUBT = 0.01
"""A value counts as proved only if one this share away from it does not fit as well."""


def recover(kind: str, x: Array, y: Array, *, is_fresh: bool) -> dict[str, float] | None:
    """The settings that the values prove, in the fewest digits that fit.

    As many values as unknowns fit anything, so they count only if the file `is_fresh`: known to be
    saved between a forward pass and an update.
    """
    if not y.any():  # as before the first forward pass
        return None
    is_finite = np.isfinite(x) & np.isfinite(y)
    with np.errstate(all="ignore"):
        evidence, estimate = _estimate(kind, x[is_finite], y[is_finite])
    if not estimate or len(np.unique(evidence)) < len(estimate) + (not is_fresh):
        return None
    for rounding in (ROUNDING, 3 * ROUNDING):
        for digits in range(1, 9):
            rounded = {name: _rounded(name, value, digits) for name, value in estimate.items()}
            if agrees(kind, [x], rounded, y, rounding):
                return rounded if _is_pinned(kind, x, y, rounded) else None
    return None


def _is_pinned(kind: str, x: Array, y: Array, settings: dict[str, float]) -> bool:
    for name, value in settings.items():
        if not np.isfinite(value):
            return False
        step = _DOUBT * (abs(value) or _DOUBT)
        others = ({**settings, name: value + step}, {**settings, name: value - step})
        if any(agrees(kind, [x], other, y, ROUNDING) for other in others):
            return False
    return True


def _rounded(name: str, value: float, digits: int) -> float:
    return round(value, digits) + 0.0 if name == "beta" else float(f"{value:.{digits}g}")


def _estimate(kind: str, x: Array, y: Array) -> tuple[Array, dict[str, float]]:
    """The operand's values that bear on the settings, and what they suggest."""
    if kind in ("HardSigmoid", "HardSwish"):
        gate = y if kind == "HardSigmoid" else y / x
        is_open = (gate > 0) & (gate < 1)
        x, gate = x[is_open], gate[is_open]
        if len(np.unique(x)) < 2:
            return x, {}
        slope = np.mean((x - x.mean()) * gate) / x.var()
        return x, {"alpha": float(slope), "beta": float(np.mean(gate - slope * x))}
    bears = x < 0 if kind in DEFAULTS else x != 0 if kind in ("ScalarMul", "ScalarDiv") else x == x
    x, y = x[bears], y[bears]
    if not x.size:
        return x, {}
    if kind in ("ScalarAdd", "ScalarSub"):
        finest = np.argmin(np.abs(x) + np.abs(y))  # six digits keep most of the offset there
        offset = float(y[finest] - x[finest])
        return x, {"scalar": offset if kind == "ScalarAdd" else -offset}
    scaled = np.expm1(x) if kind == "ELU" else x
    factor = (scaled @ y) / (scaled @ scaled)
    name = "alpha" if kind in DEFAULTS else "scalar"
    return x, {name: float(1 / factor if kind == "ScalarDiv" else factor)}
