"""`gradloom predict`: a trained graph's answers for a new file."""

import csv
import re
import sys
from itertools import dropwhile
from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.options import AsJson, Device, Force, GraphFile, open_graph
from gradloom.app.cli.output import print_json, say, warn
from gradloom.app.cli.reading import DATA_HELP, fetched, reading_data, with_reading_options
from gradloom.core.base.formatting import counted
from gradloom.core.document.sources import ReadOptions, files_of
from gradloom.core.formats.output_file import OutputFile, start_of

_ANSWER = re.compile(r"(prediction|confidence|score|probability)( .*)?", re.DOTALL)
_LONGEST_HEADER = 1 << 24


@with_reading_options
def predict(
    file: GraphFile,
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP, show_default=False)],
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Save the table instead of printing it.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column with each class's probability.")
    ] = False,
    device: Device = None,
    force: Force = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Predict for each row of a data file."""
    from gradloom.core.evaluation.predictions import predict_file
    from gradloom.core.formats.spreadsheet import csv_text, write_csv

    output = None if out is None else OutputFile(out, force)
    document = open_graph(file)
    if output is not None:
        output.check(_objection, [file, data, reading.labels, *files_of(document.data_source)])
    with reading_data():
        predictions = predict_file(
            document, fetched(data), reading, device, probabilities=probabilities
        )
    columns, threshold = predictions.with_probabilities, predictions.threshold
    for warning in predictions.warnings:
        warn(warning)
    if threshold is not None:
        say(f"By the saved threshold, {threshold}.")
    if output is not None:
        output.check(_objection)
        write_csv(columns, output.path)
        say(f"Saved {counted(predictions.rows, 'row')} in '{out}'.")
    if as_json:
        rows = zip(*columns.values(), strict=True)
        listed = [dict(zip(columns, row, strict=True)) for row in rows]
        saved = (
            {}
            if threshold is None
            else {"positive_class": threshold.positive, "threshold": threshold.probability}
        )
        print_json({"predictions": listed, **saved, "warnings": predictions.warnings})
    elif out is None:
        sys.stdout.write(csv_text(columns))


def _objection(path: Path) -> str | None:
    """Why this file must not be replaced, unless it holds predictions.

    Earlier predictions begin with the row or the file, and end with the answers.
    """
    try:
        names = next(csv.reader(start_of(path, _LONGEST_HEADER).split("\n", 1)[:1]))
    except csv.Error:
        names = []
    answers = list(dropwhile(lambda name: name.partition(" ")[0] != "prediction", names))
    if answers and names[0] in ("row", "file") and all(map(_ANSWER.fullmatch, answers)):
        return None
    return "It holds something other than predictions."
