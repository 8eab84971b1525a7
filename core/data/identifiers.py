"""Recognises the columns that name or number their rows, by their names and their values."""

import re

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.table import Column, fold
from gradloom.core.document.sources import DataSource, FileData

_THINGS = (
    "account|acct|applicant|application|booking|card|case|claim|client|contract|cust|customer"
    "|device|doc|document|emp|employee|entry|invoice|item|listing|loan|member|object|order"
    "|participant|passenger|patient|person|phone|player|policy|product|receipt|record|ref"
    "|reference|registration|respondent|roll|row|sample|serial|session|specimen|student|subj"
    "|subject|ticket|tracking|transaction|tweet|txn|user|visit"
)
_IDENTIFIER_NAME = re.compile(
    r"(^|[ #])(id|uuid|guid|identifier)([ #]|$)"
    rf"|(^| )({_THINGS}) ?(id|no|nr|num|nbr|number|#)$"
    r"|^(index|idx|row|no|nr|#|unnamed 0|[cepsu]id|s[lr]? ?no|serial|mrn)$"
    r"|^(animal|customer|donor|mouse|participant|patient|person|rat|respondent|speaker|student"
    r"|subj|subject|user|volunteer)$|^(patient|user) ?name$|(^| )e ?mail( address)?$"
)
_NUMBERING_NAME = re.compile(r"( no| nr|#| key)$")
_QUANTITY_NAME = re.compile(
    r"(^| )(year|yr|age|price|cost|amount|salary|income|revenue|sales|total|cumulative|count"
    r"|population|size|area|sqft|length|height|weight|depth|distance|mileage|odometer|score"
    r"|dose|temperature)s?( |$)"
)
_TIME_NAME = re.compile(r"(^| )(time|timestamp|second|minute|hour|day|week|month)s?( |$)")
_CODE = re.compile(r"\S*[0-9]\S*|[-+()0-9 ]+")

FEWEST_GROUPS = 20
"""With fewer, as in XOR or three stores, holding some out would hide part of the problem."""
# In fewer rows, any column can look like an identifier.
FEWEST_TELLING_ROWS = 10
_LABELS_EXAMINED = 200
_OLDEST_AGE = 120
_YEARS = 1500, 2100
_TELLING_TIES = 4
_ROWS_THAT_SHOW_EVEN_GAPS = 50
_EVEN_GAPS = 0.7  # their deviation over their mean, which is 1 or more in a sorted sample


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(words_of(name)))


def identifiers_of(source: DataSource | None) -> list[str]:
    """The columns that come back beside the predictions."""
    uses = source.columns if isinstance(source, FileData) else ()
    ignored = [use for use in uses if use.role == "ignore"]
    return [use.name for use in ignored if use.is_identifier or is_named_as_identifier(use.name)]


def is_identifier(column: Column, known: Array) -> bool:
    """Whether its name says so, or it holds codes. `known` are values that are not missing."""
    if column.kind == "text" and _holds_codes(column):
        return True
    is_named = is_named_as_identifier(column.name)
    if not (is_named or _NUMBERING_NAME.search(words_of(column.name))):
        return False
    if np.mod(known, 1).any():
        return False
    distinct = len(np.unique(known))
    if is_named:
        return distinct == len(known) or distinct >= FEWEST_GROUPS
    return distinct == len(known) >= FEWEST_TELLING_ROWS


def is_quantity(name: str, known: Array) -> bool:
    """Whether numbers that rise row by row are more likely sorted years, ages or prices."""
    low, high = known.min(), known.max()
    are_years, are_ages = _YEARS[0] < low and high <= _YEARS[1], low > 1 and high <= _OLDEST_AGE
    return bool(are_years or are_ages or _QUANTITY_NAME.search(words_of(name)))


def counts_rows(known: Array) -> bool:
    """Also when the count starts over for each group, or skips rows that were deleted."""
    if len(known) < FEWEST_TELLING_ROWS or np.mod(known, 1).any():
        return False
    has_long_runs = len(np.unique(known)) > min(len(known) // 2, 60)  # unlike hours or months
    is_telling = known.min() <= 1 or len(known) >= 200  # unlike a sorted column of ages
    return has_long_runs and is_telling and float(np.mean(np.diff(known) == 1)) > 0.9


def is_serial(name: str, known: Array) -> bool:
    """Whether whole numbers rise, or fall, too steadily to be measurements that were sorted."""
    if len(known) < FEWEST_TELLING_ROWS or np.mod(known, 1).any() or known.min() < 0:
        return False
    gaps = np.diff(known.astype(np.float64)) * np.sign(float(known[-1]) - float(known[0]))
    if gaps.min() <= 0 or is_quantity(name, known) or _TIME_NAME.search(words_of(name)):
        return False
    step, low, high = gaps.mean(), known.min(), known.max()
    if step > 1 and gaps.max() == gaps.min() and low % step == 0 and 2 * low <= high:
        return False  # the settings of an experiment, such as 0, 5, 10
    # So many measurements, packed so closely, would have had this many ties.
    expected_ties = len(known) / (2 * step)
    are_even = len(known) >= _ROWS_THAT_SHOW_EVEN_GAPS and gaps.std() < _EVEN_GAPS * step
    return bool(expected_ties >= _TELLING_TIES or are_even)


def _holds_codes(column: Column) -> bool:
    labels = column.labels[:: len(column.labels) // _LABELS_EXAMINED + 1]
    return sum(bool(_CODE.fullmatch(label)) for label in labels) > 0.9 * len(labels)


def words_of(name: str) -> str:
    """'PatientID', 'patient_id' and 'Patient ID.' all give 'patient id'."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name))
