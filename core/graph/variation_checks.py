"""Reads a range or a list of values, and checks it against the setting that it is for."""

import math
import re
from typing import Any

from gradloom.core.errors import DataError, suggestion
from gradloom.core.graph.document import Document
from gradloom.core.graph.knobs import declared_setting, knob_name
from gradloom.core.graph.state import TrainingSettings, whole_number
from gradloom.core.graph.training_knobs import user_of, with_values
from gradloom.core.graph.variations import Choices, Knob, Span, Variation
from gradloom.core.nodes.list_settings import Names, Sizes
from gradloom.core.nodes.settings import Choice, Integer, Number, Setting, SettingError

_QUOTED = r'"(?:[^"]|"")*"'


def parse_variation(document: Document, knob: Knob, text: str) -> Variation:
    """A range such as '1e-4:1e-1:log', or a list such as '16,32,64' or '[3,3],[5,5]'."""
    setting, name = declared_setting(document, knob), knob_name(document, knob)
    items = _items(text)
    if not all(items):
        raise DataError(f"{name} lacks a value. Give a list such as 1,2,4, or a range such as 1:8.")
    variation: Variation
    if len(items) == 1 and ":" in re.sub(_QUOTED, "", text):
        _require_numeric(setting, name)
        low, high, *scale = (part.strip() for part in text.split(":"))
        if scale not in ([], ["log"]):
            raise DataError(f"Write {name}'s range as LOW:HIGH or LOW:HIGH:log, not {text!r:.80}.")
        variation = Span(_parsed(setting, name, low), _parsed(setting, name, high), bool(scale))
    else:
        variation = Choices(tuple(_parsed(setting, name, item) for item in items))
    return checked_variation(document, knob, variation)


def checked_variation(document: Document, knob: Knob, variation: Variation) -> Variation:
    """With its values in their stored form, and none twice.

    A listed value that cannot work, such as zero units, is kept as a node keeps it, and its trial
    fails. A range must work from end to end.
    """
    setting, name = declared_setting(document, knob), knob_name(document, knob)
    if isinstance(variation, Choices):
        values = [_checked(setting, knob, name, value) for value in variation.values]
        if not values:
            raise DataError(f"{name} needs at least one value.")
        return Choices(tuple({repr(value): value for value in values}.values()))
    _require_numeric(setting, name)
    low, high = (_checked(setting, knob, name, end) for end in (variation.low, variation.high))
    if (
        not all(isinstance(end, int | float) for end in (low, high))
        or not abs(high - low) < math.inf
    ):
        raise DataError(f"The ends of {name}'s range must be finite numbers.")
    if low >= high:
        raise DataError(f"{name}'s range must go from low to high, not from {low} to {high}.")
    if variation.log and low <= 0:
        raise DataError(f"{name}'s range must start above 0 to be logarithmic, not at {low}.")
    if problem := setting.problem(low) or setting.problem(high):
        raise DataError(f"{name} must be {problem}, so it cannot range from {low} to {high}.")
    return Span(low, high, variation.log)


def _require_numeric(setting: Setting, name: str) -> None:
    if not isinstance(setting, Integer | Number | Sizes):
        raise DataError(f"{name} cannot be a range. List its values, with commas between them.")


def _items(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for piece in re.findall(f"{_QUOTED}|.", text, re.S):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def _parsed(setting: Setting, name: str, text: str) -> Any:
    bare = text
    if isinstance(setting, Names):
        bare = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    elif re.fullmatch(_QUOTED, text):
        bare = text[1:-1].replace('""', '"')
    if isinstance(setting, Choice):
        bare = next((o for o in setting.options if o.casefold() == bare.casefold()), bare)
    try:
        return setting.parse(bare)
    except SettingError as expected:
        hint = suggestion(bare, setting.options) if isinstance(setting, Choice) else ""
        raise DataError(f"{name} must be {expected}, not {text!r:.80}.{hint}") from None


def _checked(setting: Setting, knob: Knob, name: str, value: object) -> Any:
    try:
        value = setting.validate(value)
    except SettingError as expected:
        raise DataError(f"{name} must be {expected}, not {value!r:.80}.") from None
    if knob.node_id is None:
        with_values(TrainingSettings(), {**user_of(name), name: value})
        if name in ("seed", "epochs"):
            whole_number(name, value, minimum=int(name == "epochs"))
    return value
