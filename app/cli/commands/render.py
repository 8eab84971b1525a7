"""`gradloom render`: draws a graph into a picture file."""

from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import Force, GraphFile, open_graph
from gradloom.app.cli.output import say


def render(
    file: GraphFile,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .png or .svg file to write.")],
    force: Force = False,
) -> None:
    """Draw the canvas as a picture. No display is needed."""
    if out.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"The picture's name must end in .png or .svg, but it is '{out}'.")
    document = open_graph(file)

    from gradloom.app.canvas.render import render_document

    render_document(document, out, force)
    say(f"Wrote '{out}'.")
