"""`gradloom convert`: writes a model in another format."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import FILE_HELP, AsJson, Force, open_file
from gradloom.app.cli.output import plain, print_json, results, warn
from gradloom.core.base.formatting import finite_or_none


def convert(
    file: Annotated[str, typer.Argument(metavar="IN", help=FILE_HELP, show_default=False)],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.")],
    format_name: Annotated[
        Literal["gradloom", "onnx", "neuzephyr", "pytorch", "safetensors"] | None,
        typer.Option(
            "--format",
            metavar="F",
            case_sensitive=False,
            help="gradloom, onnx, neuzephyr, pytorch or safetensors. Otherwise by OUT's suffix.",
        ),
    ] = None,
    generator: Annotated[
        bool,
        typer.Option(
            "--generator", help="Write only a VAE's decoder or a GAN's generator, fed with noise."
        ),
    ] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Convert a model to another format."""
    from gradloom.core.document.sources import files_of
    from gradloom.core.exchange.files import (
        FORMATS,
        NATIVE,
        export_paths,
        format_for_name,
        write_model,
    )
    from gradloom.core.formats.graph_output import require_apart_from_data
    from gradloom.core.layout.arrange import place_missing

    chosen = format_name or format_for_name(out)
    if chosen is None:
        raise UsageError(
            f"The name '{out}' does not say which format to write. End it in .json, .onnx, .py or "
            f".safetensors, or give --format with one of {', '.join(FORMATS)}."
        )
    opened = open_file(file)
    document = opened.document
    if chosen == NATIVE:
        require_apart_from_data(out, files_of(document.data_source))
        place_missing(document)
    inputs: list[str | Path] = [file, *files_of(document.data_source)]
    approved = list(export_paths(out, chosen)) if force else []
    written = write_model(document, out, chosen, inputs, approved, generator)
    for note in written.notes:
        warn(note)
    if not as_json:
        results.print(plain(written.summary))
        return
    print_json(
        {
            "from": opened.format,
            "format": chosen,
            "files": [str(path) for path in written.paths],
            "difference": finite_or_none(written.difference),
            "notes": [*opened.notes, *written.notes],
        }
    )
