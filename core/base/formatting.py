"""How a number is written for people, or for JSON."""

import math

_LARGEST_IN_FULL = 1e15


def number_text(number: float, digits: int = 3, thousands: str | None = None) -> str:
    """A float to so many significant digits, or an int exactly. Zero has no sign.

    With a `thousands` separator, which may be empty, a large number such as a price is written in
    full and not with an exponent.
    """
    if thousands is None:
        return str(number) if isinstance(number, int) else f"{number:z.{digits}g}"
    is_in_full = 10**digits - 1 <= abs(number) < _LARGEST_IN_FULL
    return format(number, ",.0f" if is_in_full else f"z,.{digits}g").replace(",", thousands)


def amount_text(number: float, digits: int = 4) -> str:
    """A number in the data's own units, such as 1,250,000."""
    return number_text(number, digits, thousands=",")


def share_in(text: str) -> float | None:
    """What 0.3, 0,3 and 30% all mean, or None if the text is no number."""
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    return round(number / 100, 12) if text.endswith("%") else number


def finite_or_none(number: float | None) -> float | None:
    """A number as JSON can hold it, which has no NaN or infinity."""
    return float(number) if number is not None and math.isfinite(number) else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
