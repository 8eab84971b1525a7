"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.output import warn
from gradloom.core.document.document import Document
from gradloom.core.tasks import METRICS

if TYPE_CHECKING:
    from gradloom.core.exchange.files import Opened

FILE_HELP = (
    "A Gradloom, ONNX or NeuZephyr file, a pretrained model's folder or hf:OWNER/NAME, "
    "lesson:NAME, or example:NAME such as example:digits."
)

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
    Path | None,
    typer.Option(
        metavar="PATH",
        help="Where the graph's data file is now, or another bundled set, such as moons.",
    ),
]
Noise = Annotated[
    float | None, typer.Option(metavar="SD", help="The noise of a generated set, such as 0.2.")
]
Rows = Annotated[int | None, typer.Option(metavar="N", help="The size of a generated set.")]


def open_graph(file: str) -> Document:
    return open_file(file).document


def open_file(file: str) -> "Opened":
    """Open a model, showing any download's progress and the import's notes."""
    from gradloom.core.exchange.files import open_model
    from gradloom.core.exchange.hub.names import is_hub_name

    if is_hub_name(file):
        from gradloom.app.cli.progress import progress_view

        with progress_view():
            opened = open_model(file)
    else:
        opened = open_model(file)
    for note in opened.notes:
        warn(note)
    return opened
