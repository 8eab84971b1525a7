"""Checks each node's stored result against its operands, and recovers unsaved settings."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import listed
from gradloom.core.exchange.neuzephyr.parsing import SavedNode
from gradloom.core.exchange.neuzephyr.reference import (
    DEFAULTS,
    ENDS,
    FORMULAS,
    ROUNDING,
    SCALARS,
    agrees,
    compute,
)
from gradloom.core.ir.types import format_shape

_DOUBT = 0.01
"""A value counts as proved only if one this share away from it does not fit as well."""


def recover(kind: str, x: Array, y: Array, *, is_fresh: bool) -> dict[str, float] | None:
    """The settings that operand x and result y prove, in the fewest digits that fit."""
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


class Audit:
    """The settings that a file's stored values prove, and notes on those that disagree."""

    def __init__(
        self, nodes: Sequence[SavedNode], names: Sequence[str], shapes: Sequence[tuple[int, ...]]
    ) -> None:
        self.settings: dict[int, Mapping[str, float]] = {}
        """By position. A scalar that is not proved is NaN, which a finding asks for."""
        self.notes: list[str] = []
        self._nodes, self._names, self._shapes = nodes, names, shapes
        self._values = {
            index: node.data.reshape(shape)
            for index, (node, shape) in enumerate(zip(nodes, shapes, strict=True))
            if len(shape) in (2, 4) and 0 < node.data.size == math.prod(shape)
        }
        self._differences: dict[int, float] = {}
        self._note_leaves()
        checkable = [index for index in range(len(nodes)) if self._is_checkable(index)]
        plain = [i for i in checkable if nodes[i].type not in (*SCALARS, *DEFAULTS)]
        for index in plain:
            self._compare(index)
        # An update moves whatever has a gradient, and only a node without settings can tell.
        has_witness = any(nodes[index].type not in ENDS for index in plain)
        may_have_moved = not has_witness and any(node.grad.any() for node in nodes)
        is_fresh = not self._differences and not may_have_moved
        usable = set(checkable)
        for index, node in enumerate(nodes):
            if node.type in (*SCALARS, *DEFAULTS):
                self._settle(index, is_usable=index in usable, is_fresh=is_fresh)
        self._note_differences()

    def _operands(self, index: int) -> list[Array]:
        return [self._values[operand] for operand in self._nodes[index].pre]

    def _note_leaves(self) -> None:
        leaves = [(i, node) for i, node in enumerate(self._nodes) if node.type == "Input"]
        if widened := [i for i, node in leaves if node.data.size != math.prod(node.shape)]:
            first = self._nodes[widened[0]]
            self.notes.append(
                f"The stored shape of {self._listed(widened)} cannot be right: NeuZephyr saves "
                f"only N and C of (N, C, H, W), so '{self._names[widened[0]]}' has "
                f"{first.data.size:,} values for {list(first.shape)}. It is read as "
                f"{format_shape(self._shapes[widened[0]])}. H and W are worked out where a MatMul "
                "proves them, and are otherwise taken as one row; check them."
            )
        if broken := [i for i, node in leaves if not np.isfinite(node.data).all()]:
            self.notes.append(f"The values of {self._listed(broken)} include NaN or infinity.")
        if broken := [i for i, node in leaves if not np.isfinite(node.grad).all()]:
            self.notes.append(f"The gradient of {self._listed(broken)} includes NaN or infinity.")

    def _is_checkable(self, index: int) -> bool:
        node = self._nodes[index]
        if index not in self._values:
            self._note_shape(index, f"it has {node.data.size:,} values")
            return False
        if node.type not in FORMULAS or not all(operand in self._values for operand in node.pre):
            return False
        any_settings = {"scalar": 1.0} if node.type in SCALARS else DEFAULTS.get(node.type, {})
        try:
            shape = compute(node.type, self._operands(index), any_settings).shape
        except ValueError:
            self._note_shape(index, "the shapes of its operands do not fit each other")
            return False
        if shape != self._shapes[index]:
            self._note_shape(index, f"its operands give {format_shape(shape)}")
        return shape == self._shapes[index]

    def _note_shape(self, index: int, reason: str) -> None:
        stored = list(self._nodes[index].shape[:8])
        self.notes.append(
            f"The stored shape {stored} of '{self._names[index]}' cannot be right: {reason}."
        )

    def _settle(self, index: int, *, is_usable: bool, is_fresh: bool) -> None:
        kind, stored = self._nodes[index].type, self._values.get(index)
        subject, default = f"{kind} '{self._names[index]}'", DEFAULTS.get(kind)
        proved, fits_default = None, False
        if is_usable and stored is not None:
            (x,) = self._operands(index)
            proved = recover(kind, x, stored, is_fresh=is_fresh)
            fits_default = default is not None and agrees(kind, [x], default, stored)
        if proved is not None and not fits_default:
            self.settings[index] = proved
            self.notes.append(
                f"{subject} has {_spelled(proved)}, recovered from the stored values."
            )
        elif default is None:
            self.settings[index] = {"scalar": math.nan}
            self.notes.append(
                f"The scalar of {subject} is not saved, and the stored values do not prove it. "
                "Enter it; until then the node cannot run."
            )
        else:
            self.settings[index] = default
            if proved is None:
                self.notes.append(
                    f"{subject} takes NeuZephyr's default, {_spelled(default)}. Settings are not "
                    "saved, and the stored values do not prove them."
                )
            if is_usable:
                self._compare(index)

    @np.errstate(all="ignore")
    def _compare(self, index: int) -> None:
        kind, operands, stored = self._nodes[index].type, self._operands(index), self._values[index]
        settings = self.settings.get(index, {})
        if agrees(kind, operands, settings, stored):
            return
        ours = compute(kind, operands, settings)
        if kind == "Tanh" and np.allclose(np.tan(operands[0]), stored, rtol=1e-2, atol=0):
            reason = "NeuZephyr computed tan(x) until May 2025, and Gradloom computes tanh(x)"
        elif kind == "Softmax" and stored.all() and np.ptp(stored / ours) < 1e-4:
            reason = "NeuZephyr's denominator grows with every forward pass"
        else:
            self._differences[index] = float(np.abs(ours - stored).max())
            return
        self.notes.append(
            f"The stored outputs of {kind} '{self._names[index]}' disagree with ours: {reason}."
        )

    def _note_differences(self) -> None:
        if self._differences:
            largest = np.max(list(self._differences.values()))
            amount = f", by up to {largest:.3g}" if np.isfinite(largest) else ""
            self.notes.append(
                f"The stored outputs of {self._listed(sorted(self._differences))} disagree with "
                f"ours{amount}. That happens when a file is saved after an update, or without a "
                "forward pass. Gradloom computes them afresh from the inputs and weights."
            )

    def _listed(self, indices: Sequence[int]) -> str:
        return listed([self._names[index] for index in indices])


def _spelled(settings: Mapping[str, float]) -> str:
    return " and ".join(f"{name} = {value:g}" for name, value in settings.items())
