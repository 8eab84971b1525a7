"""What `train` and `sweep` do with their options before they start."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.output import say
from gradloom.app.cli.reading import reading_data, tell_notes
from gradloom.core.base.errors import GradloomError
from gradloom.core.data.bundled import BUNDLED
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData, FileData, moved
from gradloom.core.document.state import TrainingSettings

if TYPE_CHECKING:
    from gradloom.core.data import Dataset

NOT_GENERATED = "--noise and --rows are for a generated set, such as moons."


def settings_for(document: Document, seed: int | None, **overrides: object) -> TrainingSettings:
    """The document's training settings, with the options applied.

    The seed belongs to the weights, so the document keeps it. The rest is for this run.
    """
    given: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}
    try:
        if seed is not None:
            document.reseed(seed)
        return replace(document.training, **given)
    except GradloomError as error:
        raise UsageError(str(error)) from None


def move_data(document: Document, path: Path) -> None:
    from gradloom.core.data.starter.suiting import use_bundled

    if isinstance(document.data_source, FileData):
        document.data_source = moved(document.data_source, path.absolute())
    elif str(path) in BUNDLED:
        use_bundled(document, BundledData(str(path)))
    else:
        raise UsageError(
            "--data is for a graph made from a data file. 'gradloom new' makes one. "
            f"Any other graph takes a bundled set: {', '.join(BUNDLED)}."
        )


def vary_data(document: Document, noise: float | None, rows: int | None) -> None:
    if noise is None and rows is None:
        return
    if not isinstance(source := document.data_source, BundledData):
        raise UsageError(NOT_GENERATED)
    document.data_source = replace(
        source,
        noise=source.noise if noise is None else noise,
        rows=source.rows if rows is None else rows,
    )


def load_data(document: Document) -> "Dataset | None":
    from gradloom.core.data import load_dataset

    if document.data_source is None:
        return None
    with reading_data("Mend the file, or run 'gradloom new' on it with one of these options"):
        dataset = load_dataset(document)
    say(dataset.summary.description)
    tell_notes(dataset.summary)
    return dataset
