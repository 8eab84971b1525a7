"""Refuses the options that a user gives for data to which they do not apply.

Saved options are not checked: they also serve for new files, which may be of another kind.
"""

from dataclasses import fields
from pathlib import Path

from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.missing_marks import require_marked_columns
from gradloom.core.data.prose import is_prose
from gradloom.core.data.readers.files import Format, format_of, naming
from gradloom.core.data.readers.frames import Frame, Readable
from gradloom.core.data.table import Table
from gradloom.core.document.images import STRETCH, ImageTransform
from gradloom.core.document.sources import Download, FileData, ReadOptions

_ARRAY_FILES: set[Format] = {"npy", "npz", "idx"}
_TABLES: set[Format] = {"text", "workbook", "parquet"}
_FORMAT_NAMES: dict[Format, str] = {
    "text": "a text table",
    "workbook": "a workbook",
    "parquet": "a Parquet file",
    "npy": "an npy file",
    "npz": "an npz file",
    "idx": "an IDX file",
    "picture": "a picture",
    "recording": "a recording",
    "folder": "a folder",
}
_APPLIES_TO: dict[str, tuple[set[Format], str]] = {
    "separator": ({"text"}, "text tables"),
    "encoding": ({"text"}, "text tables"),
    "header": ({"text", "workbook"}, "text tables and workbooks"),
    "sheet": ({"workbook"}, "workbooks"),
    "decimal": (_TABLES, "tables"),
    "day_first": (_TABLES, "tables"),
    "missing": ({*_TABLES, *_ARRAY_FILES, "folder"}, "data with cells or labels"),
    "match_case": ({*_TABLES, *_ARRAY_FILES, "folder"}, "data with labels"),
    "labels": (
        {*_ARRAY_FILES, "folder"},
        "npy, npz and IDX files and folders of pictures or recordings",
    ),
    "image_shape": ({*_TABLES, *_ARRAY_FILES, "picture", "folder"}, "pictures"),
    "image_transform": ({*_TABLES, *_ARRAY_FILES, "picture", "folder"}, "pictures"),
}
_NOT_FOR_VALIDATION_FILES = ("labels", "sheet", "image_shape", "image_transform")


class OptionError(DataError):
    """An option that does not apply. `option` is its field, and `value` what it was set to."""

    def __init__(self, option: str, cause: str, value: object = None) -> None:
        super().__init__(f"The option '{option.replace('_', ' ')}' does not apply: {cause}.")
        self.option, self.value = option, value


def require_reading_applies(
    origin: Readable, reading: ReadOptions, validation_path: Path | None = None
) -> None:
    """Refuses options that suit neither file's format.

    An option may also be meant for the validation file alone.
    """
    for field in fields(reading):
        option, value = field.name, getattr(reading, field.name)
        if value == field.default:
            continue
        formats, purpose = _APPLIES_TO[option]
        other = None if option in _NOT_FOR_VALIDATION_FILES else validation_path
        found = _format(origin)
        is_labelled_already = option == "labels" and isinstance(origin, Download)
        if (found in formats and not is_labelled_already) or (other and _format(other) in formats):
            continue
        if found == "folder" and reading.labels and _format(reading.labels) in formats:
            continue
        what = "a public set" if isinstance(origin, Download) else _FORMAT_NAMES[found]
        option = _transform_option(value) if isinstance(value, ImageTransform) else option
        raise OptionError(option, f"it is for {purpose}, and '{origin.name}' is {what}", value)


def require_shape_applies(chosen: ReadOptions, table: Table) -> None:
    """Refuses an image shape or fit that the table did not take.

    Only reading shows whether arrays and tables hold images, and a model takes its own shape.
    """
    shapes = [column.values.shape[1:] for column in table.columns if column.kind == "image"]
    if chosen.image_shape is not None and chosen.image_shape not in shapes:
        taken = shapes and f"the model takes {'×'.join(map(str, shapes[0]))}"
        raise OptionError("image_shape", taken or "the data holds no pictures")
    if (asked := chosen.image_transform) is None:
        return
    used = next((c.image_transform or STRETCH for c in table.columns if c.is_image), None)
    if used is None:
        raise OptionError(_transform_option(asked), "the data holds no pictures")
    if asked.mean is not None and asked.pixels != used.pixels:
        raise OptionError("pixels", "the model has its own normalisation")
    if asked.fit != used.fit:
        raise OptionError(_transform_option(asked), f"the model's own fit is '{used.fit}'")


def _transform_option(transform: ImageTransform) -> str:
    return "fit" if transform.mean is None else "pixels"


def require_source_applies(source: FileData, table: Table, has_validation_share: bool) -> None:
    """Refuses split and target options that do not apply.

    Call it on the user's own choices, before the rest is proposed.
    """
    require_shape_applies(source.reading, table)
    for field in fields(ReadOptions) if is_prose(table) else ():
        if (
            field.name != "encoding"
            and (value := getattr(source.reading, field.name)) != field.default
        ):
            raise OptionError(field.name, "it is running text, which has no cells", value)
    with naming(source.origin):
        require_marked_columns(table, source.reading.missing)
    holdout = source.holdout
    is_validation_given = holdout.validation_path is not None or "validation" in table.parts
    if has_validation_share and is_validation_given:
        raise OptionError("validation", "the validation rows are given, so no share is drawn")
    if holdout.test and "test" in table.parts:
        raise OptionError("test", "the data has its own test rows, so no share is drawn")
    choices = {"ordered": holdout.ordered, "shuffle": holdout.ordered is False}
    for option in (name for name, is_set in {**choices, "group": holdout.group}.items() if is_set):
        if is_prose(table) and option != "ordered":
            raise OptionError(option, "running text always holds out its end")
        if source.is_series and option != "ordered":
            raise OptionError(option, "a series always holds out its last rows")
        if is_validation_given and not (holdout.test or source.is_series):
            raise OptionError(option, "the validation rows are given, so none are held out")
    if is_prose(table) and source.named("target"):
        raise OptionError("target", "it is running text, in which each token predicts the next")
    if not source.needs_target and (targets := source.named("target")):
        raise OptionError(
            "target", f"a reconstruction predicts its features, not {listed(targets)}"
        )


def _format(origin: Readable) -> Format:
    if isinstance(origin, Download):
        return "folder"
    if isinstance(origin, Frame):
        return "parquet"  # whose columns are typed too
    with naming(origin):
        return format_of(origin)
