"""Writes the transform of a date in ONNX."""

import math

import numpy as np

from gradloom.core.data.encoders.calendar import LEAST_SLACK, TAIL_SLOPE, Calendar
from gradloom.core.exchange.onnx_export.writer import Writer


def write_calendar(w: Writer, calendar: Calendar, raw: str) -> str:
    """From float32 days with a last axis of length 1, to the trend and the parts along it."""

    def number(value: float) -> str:
        return w.constant(value, "float32")

    is_known = w.add("Less", w.add("Abs", raw), number(math.inf))
    days = w.add("Where", is_known, raw, number(0))
    blocks = [_trend(w, calendar, days)]
    # Whole days are counted as integers, and the rest of a day is exact in float32.
    days = w.add("Squeeze", days, w.constant([-1]))
    whole = w.add("Floor", days)
    rounding = w.add("Mul", w.add("Abs", days), number(float(np.finfo(np.float32).eps) / 2))
    rest = w.add("Add", w.add("Sub", days, whole), rounding)
    for cycle in calendar.cycles:
        today = w.add("Add", w.add("Mul", rest, number(cycle.steps_a_day)), number(LEAST_SLACK))
        earlier = w.add("Mul", w.cast(whole, "int64"), w.constant(cycle.steps_a_day))
        steps = w.add("Add", earlier, w.cast(w.add("Floor", today), "int64"))
        row = w.add("Mod", steps, w.constant(len(cycle.table)))
        blocks.append(w.add("Gather", w.constant(cycle.table, "float32"), row, axis=0))
    return w.add("Where", is_known, w.add("Concat", *blocks, axis=-1), number(0))


def _trend(w: Writer, calendar: Calendar, days: str) -> str:
    def apply(operator: str, x: str, value: float) -> str:
        return w.add(operator, x, w.constant(value, "float32"))

    # A mean that is large beside its deviation takes two float32 numbers.
    rough = float(np.float32(calendar.mean))
    offset = apply("Sub", apply("Sub", days, rough), calendar.mean - rough)
    score = apply("Div", offset, calendar.deviation)
    low, high = (
        (end - calendar.mean) / calendar.deviation for end in (calendar.first, calendar.last)
    )
    within = apply("Min", apply("Max", score, low), high)
    beyond = w.add("Sub", score, within)
    tail = w.add("Mul", w.add("Sign", beyond), w.add("Log", apply("Add", w.add("Abs", beyond), 1)))
    return w.add("Add", within, apply("Mul", tail, TAIL_SLOPE))
