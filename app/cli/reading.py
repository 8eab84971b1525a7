"""What the commands that read data share: the options on how to read it, and their failures."""

import inspect
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.output import say, warn
from gradloom.app.cli.progress import ProgressView, progress_view
from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.images import Fit, ImageTransform, Pixels
from gradloom.core.document.sources import Download, Origin, ReadOptions

if TYPE_CHECKING:
    from gradloom.core.data import Dataset, DataSummary

DATA_HELP = (
    "A table, a text, an array file, a folder or zip of pictures or recordings, or download:mnist "
    "or the like."
)

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SWITCHES = {
    "day_first": ("--month-first", "--day-first"),
    "match_case": ("--merge-case", "--match-case"),
}


def _reading(
    separator: Annotated[
        str | None, typer.Option(metavar="C", help="What parts the cells, such as ';' or tab.")
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(metavar="C", help="The decimal mark: '.' or ','.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1251.")] = None,
    header: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The line of names; 0 for none.")
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet.")] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Also means missing: -999, or age=-1. Repeatable."),
    ] = None,
    match_case: Annotated[
        bool | None, typer.Option("--match-case/--merge-case", help="Whether 'a' and 'A' differ.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table that labels a folder's files, or an array file's targets."
        ),
    ] = None,
    image_shape: Annotated[
        str | None, typer.Option(metavar="CxHxW", help="Such as 1x28x28, or 3x64x64 for colour.")
    ] = None,
    fit: Annotated[
        Fit | None, typer.Option(metavar="HOW", help="Whether to crop, pad or stretch pictures.")
    ] = None,
    pixels: Annotated[
        Pixels | None,
        typer.Option(metavar="SCALE", help="As a model takes them: 0..1, -1..1, 0..255, imagenet."),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        _SEPARATORS.get(separator or "", separator),
        decimal,
        encoding,
        header,
        day_first,
        sheet,
        tuple(missing or ()),
        match_case,
        labels and labels.absolute(),
        None if image_shape is None else _image_shape(image_shape),
        ImageTransform(fit or "crop").with_pixels(pixels) if fit or pixels else None,
    )


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offers an option for each field of the command's `reading` parameter."""
    own, shared = inspect.signature(command).parameters, inspect.signature(_reading).parameters

    @wraps(command)
    def run(**options: Any) -> None:
        reading = _reading(**{name: options.pop(name) for name in shared})
        command(reading=reading, **options)

    parameters = [p for p in (*own.values(), *shared.values()) if p.name != "reading"]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@contextmanager
def reading_data(advice: str = "Add one of these options") -> Iterator[ProgressView]:
    """Shows progress. Data that cannot be used is bad input, not a fault of the graph."""
    from gradloom.core.data import AmbiguityError
    from gradloom.core.data.readers.options import OptionError

    try:
        with progress_view() as view:
            yield view
    except AmbiguityError as doubt:
        lines = [
            f"\n  {_flag(doubt.option, value)}: {says}" for says, value in doubt.choices.items()
        ]
        raise UsageError(f"{doubt} {advice}:{''.join(lines)}") from None
    except OptionError as error:
        flag = _flag(error.option, error.value).split()[0]
        raise UsageError(f"{error} Leave out {flag}.") from None
    except DataError as error:
        raise UsageError(str(error)) from None


def dataset_of(document: Document, is_required: bool) -> "Dataset | None":
    from gradloom.core.data import load_dataset

    if document.data_source is None:
        return None
    try:
        return load_dataset(document)
    except GradloomError as error:
        if is_required:
            raise UsageError(str(error)) from None
        warn(f"{error} Going on without the data.")
        return None


def fetched(spec: str) -> Origin:
    """Download a public data set that is not here yet.

    Naming a public set on the command line is the request to download it.
    """
    from gradloom.core.data import origin_of

    origin = origin_of(spec)
    if isinstance(origin, Download):
        from gradloom.core.data.readers.downloads import download

        download(origin.name)
    return origin


def _flag(option: str, value: object) -> str:
    if option in _SWITCHES:
        return _SWITCHES[option][bool(value)]
    spelled = {"\t": "tab", " ": "space"}.get(str(value), str(value))
    return f"--{option.replace('_', '-')} {shlex.quote(spelled)}"


def _image_shape(text: str) -> tuple[int, int, int]:
    found = re.fullmatch(r"([13])[x×,]([1-9]\d{0,3})[x×,]([1-9]\d{0,3})", text.replace(" ", ""))
    if found is None:
        raise UsageError(f"--image-shape must be like 1x28x28 or 3x64x64, not {text!r:.80}.")
    return int(found[1]), int(found[2]), int(found[3])


def tell_notes(summary: "DataSummary") -> None:
    say(summary.split_method)
    for note in summary.notes:
        if note != summary.split_method:
            warn(note)
