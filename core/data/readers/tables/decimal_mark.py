"""Settles whether 1,234 and 1.234 hold thousands or decimals."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.readers.tables.spellings import CellMark
from gradloom.core.data.table import AmbiguityError

Decimal = Literal[".", ","]

DOUBTFUL: dict[CellMark, Decimal] = {
    CellMark.POINT_OR_THOUSANDS: ".",
    CellMark.COMMA_OR_THOUSANDS: ",",
}
SETTLING_CELLS = 200
"""So many that show one mark settle their column, whatever else it holds."""

# A few cells that were typed the other way do not unsettle a column.
_CLEAR_MAJORITY = 10


class DecimalMarkDetector:
    """Decides between decimal point and comma, for a file and for each column.

    A column is given as how many of its cells show each CellMark.
    """

    def __init__(self, chosen: Decimal | None, columns: Iterable[Array], expects_point: bool):
        self._chosen, self._expects_point = chosen, expects_point
        self._shown = {_shown(marks) for marks in columns} - {None}

    @property
    def decimal(self) -> Decimal | None:
        """The whole file's decimal mark, if it has just one."""
        if self._chosen or len(self._shown) > 1:
            return self._chosen
        return next(iter(self._shown), None)

    def settle(self, marks: Array, doubt: CellMark) -> Decimal | None:
        """The decimal mark for a column's doubtful cells; None if nothing shows it."""
        own = _shown(marks)
        sure = marks[CellMark.POINT] + marks[CellMark.COMMA]
        if own is not None and (sure >= min(marks[doubt], SETTLING_CELLS) or own == self.decimal):
            return own
        if self._chosen or (self.decimal and not sure):
            return self.decimal
        if (
            self._expects_point
            and doubt == CellMark.POINT_OR_THOUSANDS
            and not marks[CellMark.COMMA]
        ):
            return "."
        return own if own is not None and _CLEAR_MAJORITY * sure >= marks[doubt] else None


def as_thousands(values: Array) -> Array:
    return np.asarray(np.round(values.astype(np.float64) * 1000))


def ambiguity(place: str, value: float, doubt: CellMark) -> AmbiguityError:
    mark = DOUBTFUL[doubt]
    decimals = f"{value:.3f}"
    text, whole = decimals.replace(".", mark), decimals.replace(".", "")
    return AmbiguityError(
        f"{place}: '{text}' could be {whole} or {value:g}, and no other cell settles it. "
        "Choose the decimal mark.",
        "decimal",
        {f"{text} is {whole}": "," if mark == "." else ".", f"{text} is {value:g}": mark},
    )


def _shown(marks: Array) -> Decimal | None:
    points, commas = marks[CellMark.POINT], marks[CellMark.COMMA]
    if points > _CLEAR_MAJORITY * commas:
        return "."
    return "," if commas > _CLEAR_MAJORITY * points else None
