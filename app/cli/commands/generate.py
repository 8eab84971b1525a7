"""`gradloom generate`: text from a language model."""

from typing import Annotated

import typer

from gradloom.app.cli.generated_text import checked_decoding, print_text
from gradloom.app.cli.options import AsJson, Device, GraphFile, open_graph
from gradloom.core.generation.decoding import DEFAULT_LENGTH, DEFAULT_TEMPERATURE


def generate(
    file: GraphFile,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The text for a language model to continue.")
    ] = None,
    length: Annotated[
        int | None,
        typer.Option(metavar="N", help=f"The most tokens to add; {DEFAULT_LENGTH} unless given."),
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(
            metavar="T",
            help="Higher is more varied, and 0 always takes the likeliest token; "
            f"{DEFAULT_TEMPERATURE} unless given.",
        ),
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw only from the K likeliest tokens.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The same seed gives the same result.")
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Write text with a language model."""
    decoding = checked_decoding(length, temperature, top_k, seed)
    print_text(open_graph(file), prompt or "", decoding, device, as_json)
