"""`gradloom generate`: text from a language model, or samples from a VAE or a GAN."""

from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.generated_text import checked_decoding, print_text
from gradloom.app.cli.options import AsJson, Device, Force, GraphFile, open_graph
from gradloom.core.formats.output_file import OutputFile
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
    count: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The samples to draw from a VAE or a GAN."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the samples as .npy, .png or .csv."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The same seed gives the same result.")
    ] = None,
    device: Device = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write text with a language model, or draw samples from a VAE or a GAN."""
    from gradloom.core.generation.choice import gives_samples

    decoding = checked_decoding(length, temperature, top_k, seed)
    has_text_options = any(given is not None for given in (prompt, length, temperature, top_k))
    has_sample_options = count is not None or out is not None
    if has_text_options and has_sample_options:
        raise UsageError(
            "--count and --out are for a VAE or a GAN, and --prompt, --length, --temperature and "
            "--top-k for a language model. Give one kind."
        )
    output = None if out is None else OutputFile(out, force)
    document = open_graph(file)
    if gives_samples(document, has_text_options, has_sample_options):
        from gradloom.app.cli.generated_samples import give_samples

        give_samples(document, file, count, seed, output, device, as_json)
    else:
        print_text(document, prompt or "", decoding, device, as_json)
