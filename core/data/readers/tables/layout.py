"""Where a text file or sheet names its columns, and where its data starts."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_COLUMNS
from gradloom.core.data.readers.tables.header import HeaderDetector, TextRow

SAMPLE_ROWS = 300

_FEWEST_NUMBERED_ROWS = 3


@dataclass(frozen=True)
class Layout:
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
    """`unit` is what a place is called: 'Line' or 'Row'."""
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
    """An empty name becomes 'column 3', and a second 'x' becomes 'x (2)'."""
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
