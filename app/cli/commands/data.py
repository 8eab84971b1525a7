"""`gradloom data`: shows how a file is read."""

from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.options import AsJson
from gradloom.app.cli.output import plain, print_json, print_table, results, warn
from gradloom.app.cli.reading import DATA_HELP, fetched, reading_data, with_reading_options
from gradloom.app.cli.spectrograms import print_spectrograms
from gradloom.app.system.text import elided
from gradloom.core.base.formatting import counted
from gradloom.core.data.readers.media.medium import RECORDINGS
from gradloom.core.document.sources import FileData, ReadOptions

if TYPE_CHECKING:
    from gradloom.core.data import Overview, Proposal

_WIDEST = 26


@with_reading_options
def data(
    path: Annotated[str, typer.Argument(metavar="PATH", help=DATA_HELP, show_default=False)],
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Show how a data file is read."""
    from gradloom.core.data import overview, propose, read_table
    from gradloom.core.data.missing_marks import require_marked_columns
    from gradloom.core.data.readers.options import require_reading_applies, require_shape_applies

    with reading_data():
        origin = fetched(path)
        require_reading_applies(origin, reading)
        table = read_table(origin, reading)
        require_shape_applies(reading, table)
        require_marked_columns(table, reading.missing)
        seen = overview(table)
    for note in seen.notes:
        warn(note)
    if as_json:
        keys = "name", "kind", "missing", "mean"
        columns = [{key: getattr(column, key) for key in keys} for column in seen.columns]
        print_json({"rows": seen.rows, "columns": columns, "notes": seen.notes})
    else:
        _print(seen, propose(table, FileData(origin)))


def _print(seen: "Overview", proposal: "Proposal") -> None:
    if proposal.source.is_language:
        column = seen.columns[0]
        size = f"{column.span} of {column.distinct:,} kinds, in {counted(seen.rows, 'line')}"
        results.print(plain(f"Running text: {size}. Its task is language."))
        return
    rows = [("Column", "Kind", "Missing", "Mean", "Values", "Proposed role")]
    for column, use in zip(seen.columns, proposal.source.columns, strict=True):
        mean = "" if column.mean is None else f"{column.mean:.6g}"
        reason = proposal.reasons.get(column.name)
        role = use.role if reason is None else f"ignore. {reason}"
        span = elided(column.span, _WIDEST)
        rows.append((column.name, column.kind, f"{column.missing:,}", mean, span, role))
    results.print(plain(f"{counted(seen.rows, 'row')}, {counted(len(seen.columns), 'column')}"))
    print_table(rows, numeric=(2, 3))
    if seen.medium is RECORDINGS:
        print_spectrograms(seen.images)
