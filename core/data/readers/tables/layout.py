"""Finds the titles, header, units and first data row at the top of a text file or sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from statistics import median_high, median_low

from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_COLUMNS
from gradloom.core.data.readers.tables.spellings import BLANK, is_missing, is_number, is_value
from gradloom.core.data.table import AmbiguityError, fold, name_key
from gradloom.core.data.words import usual_words

_BLANK = re.compile(BLANK)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,8}[%°/$€£µ‰].{0,8}|[kMGcdmn]?(?:[mgslLVAWJNK]|Pa|Hz|Wh|mol|bar)[23²³]?"
    r"|h|min|sec|ms|in|ft|lbs?|oz|mph|rpm|pp[mb]|dB|USD|EUR|GBP|units?|years?|days?"
)
_YEAR = re.compile(r"(19|20)\d\d")

_WORDS_OF_A_SENTENCE = 3
_BODY_ROWS_COMPARED = 30
_NEXT_ROWS_COMPARED = 5
_ROWS_SEARCHED_FOR_NAMES = 30
_MOST_PREAMBLE_ROWS = 20
_MOST_PREAMBLE_CELLS = 2  # a key and its value
# A column stays one of numbers or dates until two thirds of its cells are words.
_VALUE_VOTE, _WORD_VOTE = 2, -1
# A first row of 0, 1 is data, one that counts on to 4 is a header, and between them it is asked.
_FEWEST_DOUBTFUL_COUNTS, _FEWEST_SURE_COUNTS = 3, 5
# Fewer numbers than these rise by chance. Whole numbers above fractions tell sooner.
_FEWEST_RISING_NAMES, _FEWEST_NAMES_ABOVE_FRACTIONS = 6, 3


@dataclass(frozen=True, eq=False)
class TextRow:
    """A row of cells as text, with the line on which it starts."""

    line: int
    cells: Sequence[str]

    @cached_property
    def filled(self) -> dict[int, str]:
        return {place: cell for place, cell in enumerate(self.cells) if not _BLANK.match(cell)}

    @property
    def extent(self) -> int:
        return max(self.filled, default=-1) + 1

    @property
    def is_comment(self) -> bool:
        first = self.cells[0]
        return first.startswith(("# ", "##")) or (first.startswith("#") and len(self.cells) == 1)

    def __str__(self) -> str:
        return f"{', '.join(self.filled.values())!r:.60}"


class HeaderDetector:
    """Finds the header by comparing the top rows with those further down."""

    def __init__(self, rows: Sequence[TextRow], known_names: Collection[str], unit: str) -> None:
        self.notes: list[str] = []
        self.rows = [row for row in rows if not row.is_comment] or list(rows)
        self._comments = [row for row in rows if row.is_comment]
        self._known_names, self._unit = known_names, unit
        several = [len(row.filled) for row in self.rows if len(row.filled) > 1]
        typical = median_high(several) if several else 1
        self.wide = [row for row in self.rows if 2 * len(row.filled) > typical]
        lower = self.wide[len(self.wide) // 2 :][-_BODY_ROWS_COMPARED:]
        self._extent = median_low(row.extent for row in lower)
        votes = Counter[int]()
        for row in lower:
            for place, cell in row.filled.items():
                if not is_missing(cell):
                    votes[place] += _VALUE_VOTE if is_value(cell) else _WORD_VOTE
        self._typed = {place for place, vote in votes.items() if vote > 0}
        """The columns of numbers or dates."""

    @cached_property
    def first_data(self) -> TextRow:
        """Where a table without a header starts."""
        index = self.rows.index(self._first_full)
        while index and self._could_be_data(self.rows[index - 1]):
            index -= 1
        return self.rows[index]

    def header(self) -> TextRow | None:
        if (named := self._row_of_known_names()) is not None:
            return named
        first = self._first_full
        below = [row for row in self.wide if row.line > first.line]
        if (later := self._header_after_preamble(first, below)) is not None:
            return later
        if self._extent == 1 and self._typed and (words := list(takewhile(self._words, self.rows))):
            return words[-1]
        is_header = self._is_header(first, below)
        if (is_header or self._words(first)) and len(below) > 1 and self._is_all_names(below[0]):
            return self._one_of_two(first, below) if is_header else below[0]
        if is_header:
            return first
        # A header may be narrower than its rows, or be written as a comment.
        start = self.first_data.line
        above = [row for row in (*self.rows, *self._comments) if row.line == start - 1]
        for row in above:
            width = max(other.extent for other in (first, *below))
            fits = row.extent == width if row.is_comment else len(row.filled) > 1
            if fits and not self._values(row):
                return row
        if is_header is None:
            raise self._question(
                f"{first}, could be the header or the first row of data", first, None
            )
        return None

    def holds_units(self, row: TextRow) -> bool:
        words = self._words(row)
        if set(row.filled.values()) == {"-"} and set(row.filled) <= self._typed:
            return len(row.filled) < self._extent
        if not words or self._values(row):
            return False
        labels = [cell for place, cell in row.filled.items() if place not in self._typed]
        if self._recurring(row):
            return False
        is_unit = [bool(_UNIT.fullmatch(cell)) for cell in words]
        return len(words) > 1 or (
            all(is_unit) and self._extent > 1 and all(map(is_missing, labels))
        )

    @cached_property
    def _first_full(self) -> TextRow:
        full = [row for row in self.wide if row.extent >= self._extent]
        return next((row for row in full if not _is_caption(row)), full[0])

    def _words(self, row: TextRow) -> list[str]:
        """A row's words that stand in columns of numbers or dates."""
        cells = (cell for place, cell in row.filled.items() if place in self._typed)
        return [cell for cell in cells if not is_value(cell) and not is_missing(cell)]

    def _values(self, row: TextRow) -> list[str]:
        return [cell for cell in row.filled.values() if is_value(cell)]

    def _could_be_data(self, row: TextRow) -> bool:
        is_whole = len(row.cells) >= self._extent or len(row.filled) > 1
        has_substance = bool(self._values(row)) or self._recurring(row) > 0
        return is_whole and has_substance and not self._words(row) and not _is_caption(row)

    def _is_all_names(self, row: TextRow) -> bool:
        is_wordy = len(self._words(row)) >= max(len(self._typed), 1) and not self._values(row)
        return is_wordy and row.extent >= self._extent > 1 and not self._recurring(row)

    def _recurring(self, row: TextRow) -> int:
        """How many of its labels are found again further down their columns."""
        spelled = list(map(fold, row.cells))
        below = [r for r in self.wide if r.line > row.line and list(map(fold, r.cells)) != spelled]
        return sum(
            any(fold(other.filled.get(place, "")) == spelled[place] for other in below)
            for place, cell in row.filled.items()
            if place not in self._typed and not is_missing(cell)
        )

    def _row_of_known_names(self) -> TextRow | None:
        def matches(row: TextRow) -> int:
            words = (cell for cell in row.filled.values() if not is_value(cell))
            return len({name_key(cell) for cell in words}.intersection(self._known_names))

        if not self._known_names:
            return None
        best = max(self.wide[:_ROWS_SEARCHED_FOR_NAMES], key=matches)
        is_plain = matches(best) > 1 or (matches(best) == 1 and best is self._first_full)
        return best if is_plain else None

    def _header_after_preamble(self, first: TextRow, below: Sequence[TextRow]) -> TextRow | None:
        """A full row of names after a blank line, under a few lines of other matter."""
        for index, (above, row) in enumerate(pairwise([first, *below[:_MOST_PREAMBLE_ROWS]])):
            if index and len(above.filled) > _MOST_PREAMBLE_CELLS:
                break
            is_apart = all(other.line != row.line - 1 for other in self.rows)
            is_new = list(map(fold, row.cells)) != list(map(fold, first.cells))
            if is_apart and is_new and row is not below[-1] and self._is_all_names(row):
                return row
        return None

    def _one_of_two(self, upper: TextRow, below: Sequence[TextRow]) -> TextRow:
        """Picks the header from two rows of words.

        The upper may group the names, or the lower may give units.
        """
        lower = below[0]
        names, others = list(upper.filled.values()), list(lower.filled.values())
        if list(map(fold, names)) == list(map(fold, others)):
            return upper
        if len(set(names)) < len(set(others)):
            return lower
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in self._words(lower))
        if len(set(names)) > len(set(others)) or 2 * units >= len(self._typed):
            return upper
        # One word may be a stray, in a row whose labels are as rare as any.
        if len(self._typed) == 1 and not any(map(self._recurring, below[1:_NEXT_ROWS_COMPARED])):
            return upper
        raise self._question(
            f"{upper}, and the next, {lower}, could each be the header", upper, lower
        )

    def _is_header(self, first: TextRow, below: Sequence[TextRow]) -> bool | None:
        """Whether the row is a header; None if it cannot be told."""
        words, values = self._words(first), self._values(first)
        if not below:
            return not values and not any(name.startswith("column ") for name in self._known_names)
        labels = [c for p, c in first.filled.items() if p not in self._typed and not is_missing(c)]
        recurring = self._recurring(first)
        if labels and recurring == len(labels) and len(words) <= max(len(values), 1):
            return False
        if len(words) > len(values):
            return True
        if values:
            return self._are_numbers_names(values, bool(words), bool(labels), below)
        if not labels or 2 * recurring >= len(labels):
            return False
        columns = [[row.filled[p] for row in below if p in row.filled] for p in first.filled]
        if not recurring and any(map(_names_sentences, first.filled.values(), columns)):
            return True
        if recurring or all(len(set(map(fold, cells))) == len(cells) for cells in columns):
            return None
        self.notes.append(
            f"{self._unit} {first.line}, {first}, was taken as the header, since its words are "
            "not found below it."
        )
        return True

    def _are_numbers_names(
        self, values: Sequence[str], has_words: bool, has_labels: bool, below: Sequence[TextRow]
    ) -> bool | None:
        """Whether a row of numbers is a header, as years, pixels and wavelengths can be."""
        next_values = [self._values(row) for row in below[:_NEXT_ROWS_COMPARED]]
        is_count = len(values) > 1 and list(values) == [str(n) for n in range(len(values))]
        has_fractions = all(re.search("[.,]", v) for row in next_values for v in row)
        if is_count:
            if has_words or has_fractions or len(values) >= _FEWEST_SURE_COUNTS:
                return True
            return None if len(values) >= _FEWEST_DOUBTFUL_COUNTS else False
        if _are_years(values) and not any(map(_are_years, next_values)):
            if len(values) > 1 and (has_words or has_labels):
                return True
            return None if len(values) > 1 or has_words or has_labels else False
        if (
            _rise(values)
            and not all(map(_rise, next_values))
            and len(values) >= _FEWEST_RISING_NAMES
        ):
            return True if has_words else None
        is_dated = not any(map(is_number, values))
        if is_dated and all(row and all(map(is_number, row)) for row in next_values):
            return True
        are_enough = len(values) + has_labels >= _FEWEST_NAMES_ABOVE_FRACTIONS
        stands_out = has_words or (has_fractions and are_enough)
        return None if stands_out and all(map(str.isdecimal, values)) and _rise(values) else False

    def _question(self, doubt: str, row: TextRow, other: TextRow | None) -> AmbiguityError:
        choices: dict[str, object] = {f"{self._unit} {row.line} names the columns": row.line}
        if other is None:
            choices[f"{self._unit} {row.line} is data"] = 0
        else:
            choices[f"{self._unit} {other.line} names the columns"] = other.line
        return AmbiguityError(
            f"{self._unit} {row.line}, {doubt}. Choose the header.", "header", choices
        )


def _is_caption(row: TextRow) -> bool:
    """Whether a row is a key and its value, as 'Exported:, 2024-01-05' is."""
    first, *rest = row.filled.values()
    return len(rest) == 1 and ":" in first and not is_value(first) and not rest[0].endswith(":")


def _names_sentences(name: str, cells: Sequence[str]) -> bool:
    """Whether it is one short word above sentences, as 'review' is."""
    is_short = name.isascii() or 2 * len(name) <= median_low(map(len, cells or [""]))
    return name.isidentifier() and is_short and usual_words(cells) >= _WORDS_OF_A_SENTENCE


def _are_years(values: Sequence[str]) -> bool:
    return bool(values) and all(map(_YEAR.fullmatch, values)) and len(set(values)) == len(values)


def _rise(values: Sequence[str]) -> bool:
    try:
        return all(a < b for a, b in pairwise([float(v.replace(",", ".")) for v in values]))
    except ValueError:
        return False


SAMPLE_ROWS = 300

_FEWEST_NUMBERED_ROWS = 3


@dataclass(frozen=True)
class Layout:
    """The names of a table's columns, and the lines where its header and data start."""

    names: Sequence[str]
    """As the header spells them; empty where it has none."""
    header: int
    """Its line, or 0."""
    first_line: int
    """Where the data starts."""
    notes: Sequence[str]

    @property
    def named_width(self) -> int:
        """How many cells a whole row has."""
        named = [place + 1 for place, name in enumerate(self.names) if name]
        return max(named, default=len(self.names))


def find_layout(
    sample: Sequence[TextRow], header: int | None, known_names: Collection[str], unit: str
) -> Layout:
    """The layout that the first rows show. `unit` is what messages call a row: 'Line' or 'Row'."""
    rows = [row for row in sample if row.filled]
    if not rows:
        raise DataError("It is empty.")
    require_width(max(len(row.cells) for row in rows))
    if header:
        top = next((row for row in rows if row.line == header), None)
        if top is None:
            raise DataError(f"{unit} {header} is empty or absent, so it cannot be the header.")
        detector = HeaderDetector([row for row in rows if row.line >= header], known_names, unit)
    else:
        detector = HeaderDetector(rows, known_names, unit)
        top = detector.header() if header is None else None
    if top is None:
        body = [row for row in detector.rows if row.line >= detector.first_data.line]
        names, notes = [""] * max(row.extent for row in body if row in detector.wide), []
    else:
        body = [row for row in detector.rows if row.line > top.line]
        if not body:
            raise DataError(f"It has a header, {top}, but no rows.")
        names, notes = _names(top, body), detector.notes
        if len(body) > 1 and detector.holds_units(body[0]):
            notes.append(f"{unit} {body[0].line}, {body[0]}, was skipped as a row of units.")
            body = body[1:]
    titles = [row for row in detector.rows if row.line < (top or body[0]).line]
    if titles and not header:
        more = f", with {len(titles) - 1} more above the table" if len(titles) > 1 else ""
        notes.insert(0, f"{unit} {titles[0].line}, {titles[0]}, was skipped as a title{more}.")
    return Layout(names, top.line if top else 0, body[0].line, notes)


def require_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save so wide a table as an npy array."
        )


def distinct_names(names: Sequence[str]) -> list[str]:
    """Unique column names. An empty name becomes 'column 3', and a second 'x' becomes 'x (2)'."""
    taken, seen, result = set(names), Counter[str](), []
    for place, given in enumerate(names, 1):
        name = base = given or f"column {place}"
        seen[base] += 1
        if seen[base] > 1 or (not given and base in taken):
            while (name := f"{base} ({max(seen[base], 2)})") in taken:
                seen[base] += 1
        taken.add(name)
        result.append(name)
    return result


def _names(top: TextRow, body: Sequence[TextRow]) -> list[str]:
    names = [" ".join(cell.split()) for cell in top.cells]
    if top.is_comment:
        names[0] = names[0].lstrip("# ")
    elif names[0] == "#" and len(names) == len(body[0].cells) + 1:
        del names[0]
    # R and pandas print row numbers without a name above them.
    counted = [row.cells[0] for row in body if len(row.cells) == len(names) + 1]
    start = 0 if counted[:1] == ["0"] else 1
    is_counted = len(body) >= _FEWEST_NUMBERED_ROWS and counted == [
        str(start + row) for row in range(len(body))
    ]
    if is_counted and any(row.extent > len(names) for row in body):
        names.insert(0, "")
    return names
