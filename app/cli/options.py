"""The arguments and options that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.output import warn
from gradloom.core.graph.document import Document

FILE_HELP = "A Gradloom, ONNX or NeuZephyr file, or example:NAME such as example:digits."

GraphFile = Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Device = Annotated[str | None, typer.Option(metavar="D", help="auto, cpu or cuda.")]
MovedData = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Where the graph's data file is now.")
]


def open_graph(file: str) -> Document:
    from gradloom.core.exchange.files import open_model

    opened = open_model(file)
    for note in opened.notes:
        warn(note)
    return opened.document


def require_other_file(out: Path, *inputs: str | Path | None) -> None:
    """A slip of the hand must not replace a user's data."""
    for given in filter(None, inputs):
        with suppress(OSError, ValueError):
            if out.samefile(given):
                raise UsageError(f"--out would overwrite '{given}'. Choose another name.")
