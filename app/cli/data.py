"""`gradloom data`: shows how a file is read."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from gradloom.app.cli.options import AsJson
from gradloom.app.cli.output import plain, print_json, results, warn
from gradloom.app.cli.reading import DATA_HELP, fetched, reading_data, with_reading_options
from gradloom.core.graph.sources import FileData, Reading

if TYPE_CHECKING:
    from gradloom.core.data import Overview, Proposal


@with_reading_options
def data(
    path: Annotated[str, typer.Argument(metavar="PATH", help=DATA_HELP, show_default=False)],
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Show how a data file is read."""
    from gradloom.core.data import overview, propose, read_table

    with reading_data():
        origin = fetched(path)
        table = read_table(origin, reading)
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
    listing = Table("Column", "Kind", "Missing", "Mean", "Values", "Proposed role", box=None)
    for place in (2, 3):
        listing.columns[place].justify = "right"
    for column, use in zip(seen.columns, proposal.source.columns, strict=True):
        mean = "" if column.mean is None else f"{column.mean:.6g}"
        reason = proposal.reasons.get(column.name)
        role = use.role if reason is None else f"ignore. {reason}"
        cells = column.name, column.kind, f"{column.missing:,}", mean, column.span, role
        listing.add_row(*map(plain, cells))
    results.print(plain(f"{seen.rows:,} rows, {len(seen.columns):,} columns"))
    results.print(listing, soft_wrap=False, width=None if results.is_terminal else 200, crop=False)
