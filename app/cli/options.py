"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.output import warn
from gradloom.core.document.document import Document
from gradloom.core.tasks import METRICS

FILE_HELP = "A Gradloom, ONNX or NeuZephyr file, or example:NAME such as example:digits."

GraphFile = Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a file even if work is lost by it.")]
Device = Annotated[str | None, typer.Option(metavar="D", help="auto, cpu or cuda.")]
HeadlineMetric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"The metric to lead with, stop early by and rank by: {', '.join(METRICS)}.",
    ),
]
MovedData = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Where the graph's data file is now.")
]


def open_graph(file: str) -> Document:
    from gradloom.core.exchange.files import open_model

    opened = open_model(file)
    for note in opened.notes:
        warn(note)
    return opened.document
