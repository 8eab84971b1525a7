"""The data source and the fitted preprocessing, as a graph file holds them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, fields, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from msgspec import UNSET, UnsetType, field, structs

from gradloom.core.base.errors import FileError
from gradloom.core.data.encoders import ENCODERS
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.packed import packed_reference, referenced_path
from gradloom.core.document.preprocessing import Preprocessing, SavedEncoder
from gradloom.core.document.sources import (
    Augmentation,
    BundledData,
    ColumnUse,
    DataSource,
    Download,
    FileData,
    Holdout,
    LeftOutRows,
    PaintedPoint,
    PretrainedTokenizer,
    ReadOptions,
)
from gradloom.core.document.value_ranges import Ranges, ValueRange
from gradloom.core.formats.graph_file.structs import Count, Entry, mirror
from gradloom.core.tasks import TaskName


def stored_path(path: Path, folder: Path) -> str:
    if reference := packed_reference(path):
        return reference
    real = path.parent.resolve() / path.name
    try:
        return Path(os.path.relpath(real, folder.resolve())).as_posix()
    except ValueError:  # Windows has no relative path between two drives
        return real.as_posix()


def absolute_path(stored: str, folder: Path) -> Path:
    if not stored or "\0" in stored:
        raise FileError(f"{stored!r:.80} is not a file's path.")
    if packed := referenced_path(stored):
        return packed
    # Merely looking at such a path makes Windows sign in to the other machine.
    if stored.replace("\\", "/").startswith(("//", "/??/")) or "://" in stored:
        raise FileError(
            f"The data path {stored!r:.200} is on a network. Copy the data beside the graph file."
        )
    return Path(os.path.normpath(folder.resolve() / stored))


_PATHS: dict[Any, Any] = {Path | None: str | None}

ColumnEntry: Any = mirror(ColumnUse, {}, omit_defaults=True)
ImageTransformEntry: Any = mirror(ImageTransform, {}, omit_defaults=True)
_TRANSFORMS = {ImageTransform | None: ImageTransformEntry | None}
ReadOptionsEntry: Any = mirror(ReadOptions, _PATHS | _TRANSFORMS, omit_defaults=True)
LeftOutEntry: Any = mirror(LeftOutRows, {})
HoldoutEntry: Any = mirror(
    Holdout, {**_PATHS, tuple[LeftOutRows, ...]: tuple[LeftOutEntry, ...]}, omit_defaults=True
)
AugmentationEntry: Any = mirror(Augmentation, {}, omit_defaults=True)
RangeEntry: Any = mirror(ValueRange, {int: Count})
_ENCODER_FIELDS = {Ranges: tuple[RangeEntry, ...], tuple[int, ...]: tuple[Count, ...], int: Count}
_ENCODER_ENTRIES: dict[type[SavedEncoder], Any] = {
    kind: mirror(kind, _ENCODER_FIELDS | _TRANSFORMS, tag=kind.tag, omit_defaults=True)
    for kind in dict.fromkeys(ENCODERS.values())
}
_ENCODER_TYPES = {entry: kind for kind, entry in _ENCODER_ENTRIES.items()}
EncoderEntry: Any = reduce(or_, _ENCODER_TYPES)
PreprocessingEntry: Any = mirror(
    Preprocessing,
    {
        tuple[SavedEncoder, ...]: tuple[EncoderEntry, ...],
        int: Count,
        ReadOptions: ReadOptionsEntry,
    },
)


class BundledEntry(Entry, tag="bundled"):
    """A data set that comes with Gradloom. Each painted point is its x, y, class and rank."""

    name: str
    noise: float | UnsetType = UNSET
    rows: Count | UnsetType = UNSET
    points: tuple[tuple[float, float, Count, float], ...] | UnsetType = UNSET


class PretrainedTokenizerEntry(Entry, kw_only=True, omit_defaults=True):
    """A pretrained model's tokenizer. Without a `definition`, it is that of the preprocessing."""

    definition: str | UnsetType = UNSET
    padding: Count
    longest: Count
    is_fixed: bool = False


class FileEntry(Entry, tag="file", kw_only=True):
    """A `path` relative to the graph file, or the name of a public set to `download`."""

    path: str | UnsetType = UNSET
    download: str | UnsetType = UNSET
    task: TaskName | None = None
    window: Count = 0
    horizon: Count = 0
    series_id: str | None = None
    known_ahead: tuple[str, ...] | None = None
    clock: str | None = None
    reading: ReadOptionsEntry = field(default_factory=ReadOptionsEntry)
    holdout: HoldoutEntry = field(default_factory=HoldoutEntry)
    augmentation: AugmentationEntry = field(default_factory=AugmentationEntry)
    columns: list[ColumnEntry] = []
    tokenizer: PretrainedTokenizerEntry | UnsetType = UNSET


SourceEntry = BundledEntry | FileEntry


def source_entry(
    source: DataSource | None, folder: Path, fitted: Preprocessing | None
) -> SourceEntry | None:
    if source is None:
        return None
    if isinstance(source, BundledData):
        noise = UNSET if source.noise is None else source.noise
        return BundledEntry(source.name, noise, source.rows or UNSET, source.points or UNSET)

    def stored(settings: Any) -> dict[str, Any]:
        members = _converted(vars(settings)).items()
        return {k: stored_path(v, folder) if isinstance(v, Path) else v for k, v in members}

    origin = source.origin
    left_out = tuple(LeftOutEntry(**asdict(rows)) for rows in source.holdout.left_out)
    return FileEntry(
        path=stored_path(origin, folder) if isinstance(origin, Path) else UNSET,
        download=origin.name if isinstance(origin, Download) else UNSET,
        task=source.task,
        window=source.window,
        horizon=source.horizon,
        series_id=source.series_id,
        known_ahead=source.known_ahead,
        clock=source.clock,
        reading=ReadOptionsEntry(**stored(source.reading)),
        holdout=HoldoutEntry(**stored(source.holdout) | {"left_out": left_out}),
        augmentation=AugmentationEntry(**asdict(source.augmentation)),
        columns=[ColumnEntry(**asdict(use)) for use in source.columns],
        tokenizer=_tokenizer_entry(source.tokenizer, fitted),
    )


def source_of(
    entry: SourceEntry | None, folder: Path, fitted: Preprocessing | None
) -> DataSource | None:
    if entry is None:
        return None
    if isinstance(entry, BundledEntry):
        return BundledData(
            entry.name,
            None if entry.noise is UNSET else entry.noise,
            None if entry.rows is UNSET else entry.rows,
            tuple(map(PaintedPoint._make, entry.points or ())),
        )

    def located(stored: str | None) -> Path | None:
        return None if stored is None else absolute_path(stored, folder)

    origin: Path | Download
    if entry.path is not UNSET and entry.download is UNSET:
        origin = absolute_path(entry.path, folder)
    elif entry.download is not UNSET and entry.path is UNSET:
        origin = Download(entry.download)
    else:
        raise FileError("The data needs exactly one of 'path' and 'download'.")
    reading = _reading_of(entry.reading)
    left_out = tuple(LeftOutRows(**structs.asdict(rows)) for rows in entry.holdout.left_out)
    holdout = replace(Holdout(**structs.asdict(entry.holdout)), left_out=left_out)
    return FileData(
        origin,
        tuple(ColumnUse(**structs.asdict(use)) for use in entry.columns),
        entry.task,
        entry.window,
        replace(reading, labels=located(entry.reading.labels)),
        replace(holdout, validation_path=located(entry.holdout.validation_path)),
        Augmentation(**structs.asdict(entry.augmentation)),
        entry.horizon,
        entry.series_id,
        entry.known_ahead,
        entry.clock,
        _tokenizer_of(entry.tokenizer, fitted),
    )


def _tokenizer_entry(
    given: PretrainedTokenizer | None, fitted: Preprocessing | None
) -> PretrainedTokenizerEntry | UnsetType:
    if given is None:
        return UNSET
    entry = PretrainedTokenizerEntry(**vars(given))
    is_saved = given.definition == _definition_in(fitted)
    return structs.replace(entry, definition=UNSET) if is_saved else entry


def _tokenizer_of(
    entry: PretrainedTokenizerEntry | UnsetType, fitted: Preprocessing | None
) -> PretrainedTokenizer | None:
    if entry is UNSET:
        return None
    definition = _definition_in(fitted) if entry.definition is UNSET else entry.definition
    if definition is None:
        raise FileError("The tokenizer has no 'definition', and the preprocessing has none either.")
    return PretrainedTokenizer(definition, entry.padding, entry.longest, entry.is_fixed)


def _definition_in(fitted: Preprocessing | None) -> str | None:
    features = fitted.features if fitted else ()
    texts = (e for e in features if isinstance(e, TextEncoder | ProseEncoder))
    return next((text.tokenizer.definition for text in texts), None)


def preprocessing_entry(fitted: Preprocessing | None) -> Any:
    if fitted is None:
        return None
    features, targets = (
        tuple(map(_encoder_entry, group)) for group in (fitted.features, fitted.targets)
    )
    reading = (
        UNSET
        if fitted.reading == ReadOptions()
        else ReadOptionsEntry(**_converted(vars(fitted.reading)))
    )
    parts = {"features": features, "targets": targets, "reading": reading}
    return PreprocessingEntry(**vars(fitted) | parts)


def preprocessing_of(entry: Any) -> Preprocessing | None:
    if entry is None:
        return None
    features, targets = (
        tuple(map(_encoder_of, group)) for group in (entry.features, entry.targets)
    )
    reading = ReadOptions() if entry.reading is UNSET else _reading_of(entry.reading)
    parts: dict[str, Any] = {"features": features, "targets": targets, "reading": reading}
    return Preprocessing(**structs.asdict(entry) | parts)


def range_entries(ranges: Ranges) -> tuple[Any, ...]:
    return tuple(RangeEntry(**vars(known)) for known in ranges)


def ranges_of(entries: Iterable[Any]) -> Ranges:
    return tuple(ValueRange(**structs.asdict(entry)) for entry in entries)


def _encoder_entry(encoder: SavedEncoder) -> Any:
    return _ENCODER_ENTRIES[type(encoder)](**_members(type(encoder), encoder, range_entries))


def _encoder_of(entry: Any) -> SavedEncoder:
    kind = _ENCODER_TYPES[type(entry)]
    return kind(**_members(kind, entry, ranges_of))


def _members(kind: type[SavedEncoder], holder: object, convert: Callable[[Any], Any]) -> Any:
    """An encoder's fields, read from it or from its entry. Ranges and transforms differ."""
    values = ((member, getattr(holder, member.name)) for member in fields(kind))
    return _converted({m.name: convert(v) if m.type == Ranges else v for m, v in values})


def _reading_of(entry: Any) -> ReadOptions:
    return ReadOptions(**_converted(structs.asdict(entry)))


def _converted(members: dict[str, Any]) -> dict[str, Any]:
    """The members with an image transform as its entry, or with such an entry as the transform."""
    held = members.get("image_transform")
    if isinstance(held, ImageTransform):
        return members | {"image_transform": ImageTransformEntry(**asdict(held))}
    if held is not None:
        return members | {"image_transform": ImageTransform(**structs.asdict(held))}
    return members
