"""What a setting varies over when it is first marked."""

import math

from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import checked_variation, declared_setting, knob_value
from gradloom.core.document.search_space import Choices, Knob, Span, Variation
from gradloom.core.nodes.settings import Choice, Flag, Number

LEARNING_RATE = Knob(None, "learning_rate")

_USUAL: dict[str, Variation] = {
    "weight_decay": Span(1e-6, 0.01, log=True),
    "momentum": Span(0.5, 0.99),
    "beta1": Span(0.8, 0.99),
    "beta2": Span(0.9, 0.9999),
    "alpha": Span(0.8, 0.999),
    "rho": Span(0.8, 0.999),
    "warmup_steps": Choices((0, 50, 200)),
    "clip_norm": Span(0.1, 10.0, log=True),
    "patience": Choices((2, 5, 10)),
    "schedule_epochs": Choices((5, 10, 20)),
    "schedule_factor": Span(0.1, 0.9),
    "seed": Choices((0, 1, 2, 3, 4)),
}
_USUAL_RATE = 0.003


def suggested_variation(document: Document, knob: Knob) -> Variation:
    """Values around the present one, or just that one where there is no telling."""
    alone = Choices((knob_value(document, knob),))
    try:
        return checked_variation(document, knob, _around(document, knob) or alone)
    except GradloomError:
        return alone


def _around(document: Document, knob: Knob) -> Variation | None:
    setting, value = declared_setting(document, knob), knob_value(document, knob)
    if knob.node_id is None and knob.setting in _USUAL:
        return _USUAL[knob.setting]
    if isinstance(setting, Choice):
        return Choices((*[None] * setting.optional, *setting.options))
    if isinstance(setting, Flag):
        return Choices((True, False))
    if knob == LEARNING_RATE:
        return _magnitudes(value or _USUAL_RATE, 33)
    if isinstance(setting, Number):
        if setting.bounds is not None and setting.bounds[1] <= 1:
            return Span(setting.bounds[0], max(0.5, value or 0))
        return _magnitudes(value, 10) if value and 0 < value < math.inf else Span(0.0, 1.0)
    if not isinstance(value, int) or value < 0:
        return None
    near = {value // 2, value, 2 * value} if value > 3 else {value, value + 1, value + 2}
    if knob.setting == "kernel":
        near = {value - 2, value, value + 2}
    return Choices(tuple(sorted(n for n in near if setting.problem(n) is None)))


def _magnitudes(value: float, factor: float) -> Span:
    powers = (round(math.log10(value) + side * math.log10(factor)) for side in (-1, 1))
    low, high = (float(f"1e{power}") for power in powers)
    return Span(low, high, log=True)
