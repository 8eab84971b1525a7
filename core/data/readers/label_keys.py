"""The rule for when two spellings are one label."""

import math
import re
import unicodedata

from gradloom.core.data.table import number_label

LARGEST_EXACT_INTEGER = 2**53

_CLOSING_STOP = re.compile(r"(?<=[^\s.])\.$")
_SIMPLE_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?")
_EXPONENT = re.compile(r"[0-9.,][eE][-+\u2212]?[0-9]")
_CLOSING_ZEROS = re.compile(r"(0*)[^0-9]*$")
_NOT_A_UNIT = re.compile(r"[-+\u2212\u2013\u2019'0-9.,()\s]")


def label_key(label: str, match_case: bool = False, number: float | None = None) -> str:
    """A key that is equal for the spellings of one label.

    `number` is what it means in its file, or NaN. Case, spacing, full-width letters and a closing
    full stop make no new label, and 3.0 is 3. But 3.10 is not 3.1, nor 1E1 10, nor 10% 0.1, since
    versions and codes look like that.
    """
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    text = _CLOSING_STOP.sub("", text if match_case else text.casefold())
    if number is None:
        number = float(text) if _SIMPLE_NUMBER.fullmatch(text) else math.nan
    if math.isnan(number) or _EXPONENT.search(text):
        return text
    unit = _NOT_A_UNIT.sub("", text)
    shown = round(number * 100, 12) if "%" in unit else number
    zeros = _CLOSING_ZEROS.search(text)
    return number_label(shown) + (zeros[1] if zeros and shown % 1 else "") + unit
