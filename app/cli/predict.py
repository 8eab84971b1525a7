"""`gradloom predict`: a trained graph's answers for a new file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.options import (
    AsJson,
    Device,
    GraphFile,
    open_graph,
    require_other_file,
)
from gradloom.app.cli.output import print_json, say, warn
from gradloom.app.cli.reading import DATA_HELP, fetched, reading_data, with_reading_options
from gradloom.core.data.table import counted
from gradloom.core.graph.sources import Reading, files_of


@with_reading_options
def predict(
    file: GraphFile,
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP, show_default=False)],
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Save the table instead of printing it.")
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Predict for each row of a data file."""
    from gradloom.core.formats.document_file import require_savable
    from gradloom.core.formats.spreadsheet import csv_text, write_csv
    from gradloom.core.scoring.predictions import predict_file

    document = open_graph(file)
    if out is not None:
        require_other_file(out, file, data, reading.labels, *files_of(document.data_source))
        require_savable(out)
    with reading_data():
        predictions = predict_file(document, fetched(data), reading, device)
    for warning in predictions.warnings:
        warn(warning)
    if out is not None:
        write_csv(predictions.columns, out)
        say(f"Saved {counted(predictions.rows, 'row')} in '{out}'.")
    if as_json:
        names, rows = predictions.columns, zip(*predictions.columns.values(), strict=True)
        listed = [dict(zip(names, row, strict=True)) for row in rows]
        print_json({"predictions": listed, "warnings": predictions.warnings})
    elif out is None:
        sys.stdout.write(csv_text(predictions.columns))
