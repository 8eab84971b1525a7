"""The import dialog's options: the split, a series, images, and how the file is read."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gradloom.app.data.option_form import (
    OptionForm,
    PathPicker,
    Picker,
    TickList,
    counter,
    switch,
    words,
    words_text,
)
from gradloom.app.session.data_source import is_there
from gradloom.app.system.picture_words import FIT_HELP, FITS, PIXELS, PIXELS_HELP
from gradloom.app.workers.data import Inspection
from gradloom.app.workers.import_choices import ImportChoices
from gradloom.core.document.images import STRETCH, Fit, ImageTransform, Pixels
from gradloom.core.document.sources import SHAPED_KINDS, FileData, Holdout, Origin, ReadOptions

Edit = Callable[[ImportChoices], ImportChoices]

_SEPARATORS = {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Spaces"}
_DECIMALS = {".": "Point, 1.5", ",": "Comma, 1,5"}
_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "cp932": "Shift JIS",
    "gb18030": "GB 18030",
    "mac_roman": "Mac Roman",
}
_FORMS = {False: "Table", True: "Text"}
_DATES = {True: "Day first", False: "Month first"}
_CASES = {False: "Ignored", True: "Matters"}
_HEADERS = {0: "None"} | {line: f"Line {line}" for line in range(1, 201)}
_PICKED = {
    "sheet": ("Sheet", "The workbook's sheet that holds the table."),
    "separator": ("Separator", "What stands between two cells."),
    "decimal": ("Decimal mark", "The other mark is taken to group thousands."),
    "encoding": ("Encoding", "Try another if accented letters look wrong."),
    "header": ("Header", "The line that names the columns."),
    "day_first": ("Dates", "Whether 01/02/2024 is in February or in January."),
    "match_case": ("Label case", "Whether labels such as a and A are the same."),
}
_LONGEST_SIDE = 1024
_MOST_ROWS = 10_000


class ImportOptions(OptionForm):
    def __init__(self, change: Callable[[Edit], object]) -> None:
        super().__init__()
        self._change = change
        self._shape = (3, 32, 32)
        self._transform: ImageTransform | None = None
        self._add_labels()
        self._add_split()
        self._add_series()
        self._add_text()
        self._add_images()
        self._add_augmentation()
        self._add_reading()

    def refresh(self, choices: ImportChoices, seen: Inspection | None) -> None:
        """Show the options that apply.

        `seen` is the last reading that worked. Without one, only the reading can be changed.
        """
        source = seen.source if seen else FileData(choices.origin)
        found = seen.overview.reading if seen else ReadOptions()
        near = choices.origin if isinstance(choices.origin, Path) else Path.cwd()
        holdout, chosen = source.holdout, choices.reading
        self._validation.show_value(round(choices.settings_for(source).validation * 100))
        self._test.show_value(round(holdout.test * 100))
        sample = "Stratified" if source.predicts_classes else "At random"
        orders = {False: sample, True: "The last rows"}
        order = None if choices.holdout.ordered is not None else orders[bool(holdout.ordered)]
        self._order.offer({None: _automatic(order), **orders}, choices.holdout.ordered)
        self._offer_groups(choices.holdout, source)
        self._validation_path.show_path(holdout.validation_path, near)
        self._show_series(choices, source)
        self._show_text(choices, seen)

        self._show_images(choices, found)

        sheets = seen.overview.sheets if seen else ()
        offered: dict[str, Mapping[Any, str]] = {
            "sheet": {name: name for name in sheets},
            "separator": _SEPARATORS,
            "decimal": _DECIMALS,
            "encoding": _ENCODINGS,
            "header": _HEADERS,
            "day_first": _DATES,
            "match_case": _CASES,
        }
        for option, captions in offered.items():
            value, guess = getattr(chosen, option), getattr(found, option)
            automatic = _automatic(None if value is not None else captions.get(guess, guess))
            self._pickers[option].offer({None: automatic, **captions}, value)
        if not self._missing.hasFocus():
            self._missing.setText(words_text(chosen.missing))
        noticed = f"Auto ({found.labels.name})" if found.labels and not chosen.labels else "Auto"
        self._labels.show_path(chosen.labels, near, noticed)
        self.show_only(_applying(choices, seen))

    def _offer_groups(self, chosen: Holdout, source: FileData) -> None:
        found = (source.holdout.group or "Equal rows") if chosen.group is None else None
        groups: dict[object, str] = {None: _automatic(found), "": "Equal rows", False: "Nothing"}
        for use in source.columns:
            if use.role != "target" and use.kind not in SHAPED_KINDS:
                groups[use.name] = f"Same {use.name}"
        self._group.offer(groups, chosen.group if chosen.groups_copies else False)

    def _add_labels(self) -> None:
        self._labels = PathPicker("Auto", partial(self._read, "labels"), takes_folders=False)
        self.add_heading("Labels")
        self.add(
            "labels",
            "Labels file",
            self._labels,
            "A table with each picture's file name and its label, or an array file's targets.",
        )

    def _add_split(self) -> None:
        def share(percent: int) -> None:
            self._change(lambda choices: choices.with_share(percent / 100))

        self._validation = counter(0, 90, "%", share, "None")
        self._test = counter(0, 90, "%", lambda percent: self._hold("test", percent / 100), "None")
        self._order = Picker(lambda ordered: self._change(lambda c: c.with_order(ordered)))
        self._group = Picker(lambda group: self._change(lambda c: c.with_group(group)))
        self._validation_path = PathPicker("This data", partial(self._hold, "validation_path"))
        self.add_heading("Split")
        self.add("validation", "Validation", self._validation, "The share that measures progress.")
        self.add("validation_path", "Validate on", self._validation_path, "Or on a separate file.")
        self.add("test", "Test", self._test, "A further share, which training never sees.")
        self.add("ordered", "Held out", self._order, "The last rows suit data that drifts.")
        self.add("group", "Keep together", self._group, "Rows that stay on one side of the split.")

    def _add_series(self) -> None:
        def choose(option: str, value: Any) -> None:
            self._change(lambda choices: replace(choices, **{option: value}))

        def resize(rows: int) -> None:
            self._change(lambda choices: choices.with_window(rows))

        self._window = counter(0, _MOST_ROWS, " rows", resize, "None")
        self._horizon = counter(0, _MOST_ROWS, " rows", partial(choose, "horizon"), "None")
        self._series_id = Picker(partial(choose, "series_id"))
        self._known_ahead = TickList(partial(choose, "known_ahead"))
        self.add_heading("Series")
        self.add("window", "Window", self._window, "Predict each row from this many before it.")
        self.add("horizon", "Horizon", self._horizon, "Forecast this many rows at once.")
        self.add("series_id", "Series id", self._series_id, "It tells several series apart.")
        self.add(
            "known_ahead",
            "Known ahead",
            self._known_ahead,
            "Tick what is planned, such as a promotion: a forecast then sees it for the rows that "
            "it forecasts. Never tick what is measured along with the target.",
        )

    def _show_series(self, choices: ImportChoices, source: FileData) -> None:
        self._window.show_value(source.window)
        self._horizon.show_value(choices.horizon)
        found = source.series_id if choices.series_id is None else None
        offered: dict[object, str] = {None: _automatic(found), "": "One series"}
        for use in source.columns:
            if use.role != "target" and use.kind not in (*SHAPED_KINDS, "date"):
                offered[use.name] = use.name
        self._series_id.offer(offered, choices.series_id)
        self._known_ahead.offer(_plannable(source), source.known_ahead or ())

    def _add_text(self) -> None:
        self._context = counter(
            1, _MOST_ROWS, " tokens", lambda tokens: self._change(lambda c: c.with_window(tokens))
        )
        self.add_heading("Text")
        self.add("context", "Window", self._context, "How much text the model sees at once.")

    def _show_text(self, choices: ImportChoices, seen: Inspection | None) -> None:
        is_text = seen is not None and seen.source.is_language
        if seen is not None and is_text:
            self._context.show_value(seen.source.window)
        chosen = True if choices.is_text else False if choices.is_table else None
        found = _FORMS[is_text] if seen is not None and chosen is None else None
        self._form_picker.offer({None: _automatic(found), **_FORMS}, chosen)

    def _add_images(self) -> None:
        def reshape(axis: int, length: int) -> None:
            shape = (*self._shape[:axis], length, *self._shape[axis + 1 :])
            transform = self._transform
            if transform is not None and axis:  # the short side suited the old size
                transform = replace(transform, short_side=None)
            self._change(lambda choices: choices.with_image_shape(shape, transform))

        def refit(fit: Fit) -> None:
            self._read("image_transform", replace(self._transform or STRETCH, fit=fit))

        def rescale(pixels: Pixels | None) -> None:
            if pixels is None or pixels in PIXELS:
                self._read("image_transform", (self._transform or STRETCH).with_pixels(pixels))

        self._color = Picker(partial(reshape, 0))
        self._height = counter(1, _LONGEST_SIDE, " px", partial(reshape, 1))
        self._width = counter(1, _LONGEST_SIDE, " px", partial(reshape, 2))
        self._fit, self._pixels = Picker(refit), Picker(rescale)
        self.add_heading("Pictures")
        self.add("width", "Width", self._width, "Every picture is brought to this size.")
        self.add("height", "Height", self._height, "Every picture is brought to this size.")
        self.add("fit", "Fit", self._fit, FIT_HELP)
        self.add("color", "Colour", self._color, "Grey has one channel, colour three.")
        self.add("pixels", "Pixels", self._pixels, PIXELS_HELP)

    def _add_augmentation(self) -> None:
        def augment(**fields: Any) -> None:
            self._change(lambda c: replace(c, augmentation=replace(c.augmentation, **fields)))

        self._flip = switch(lambda flip: augment(flip=flip))
        self._shift = counter(0, 64, " px", lambda shift: augment(shift=shift), "None")
        self._crop = counter(0, 90, "%", lambda percent: augment(crop=percent / 100), "None")
        self._rotate = counter(0, 180, "°", lambda angle: augment(rotate=float(angle)), "None")
        self._jitter = counter(0, 100, "%", lambda percent: augment(colour=percent / 100), "None")
        for box in (self._crop, self._rotate, self._jitter):
            box.setSingleStep(5)
        self.add_heading("Augmentation")
        self.add("flip", "Flip", self._flip, "Mirror half of the pictures while training.")
        self.add("shift", "Shift", self._shift, "Move each by up to this much while training.")
        self.add(
            "crop", "Crop", self._crop, "Cut up to this much off each while training. Try 25%."
        )
        self.add("rotate", "Rotate", self._rotate, "Turn each by up to this much while training.")
        self.add(
            "jitter",
            "Vary colour",
            self._jitter,
            "Change brightness, contrast and saturation by this much while training. Try 20%.",
        )

    def _show_images(self, choices: ImportChoices, found: ReadOptions) -> None:
        chosen, augmentation = choices.reading, choices.augmentation
        self._shape = chosen.image_shape or found.image_shape or self._shape
        self._transform = chosen.image_transform or found.image_transform
        self._color.offer({1: "Grey", 3: "Colour"}, self._shape[0])
        self._height.show_value(self._shape[1])
        self._width.show_value(self._shape[2])
        transform = self._transform or STRETCH
        self._fit.offer(FITS, transform.fit)
        is_unusual = transform.mean is not None and transform.pixels is None
        scale = "The model's own" if is_unusual else transform.pixels
        self._pixels.offer({None: "Auto", **PIXELS}, scale)
        self._flip.setChecked(augmentation.flip)
        self._shift.show_value(augmentation.shift)
        self._crop.show_value(round(augmentation.crop * 100))
        self._rotate.show_value(round(augmentation.rotate))
        self._jitter.show_value(round(augmentation.colour * 100))

    def _add_reading(self) -> None:
        self.add_heading("Reading")
        self._form_picker = Picker(lambda is_text: self._change(lambda c: c.read_as(is_text)))
        self.add("form", "Read as", self._form_picker, "Running text trains a language model.")
        self._pickers = {option: Picker(partial(self._read, option)) for option in _PICKED}
        for option, (caption, help_text) in _PICKED.items():
            self.add(option, caption, self._pickers[option], help_text)
        self._missing = words("such as -999", partial(self._read, "missing"))
        self.add(
            "missing",
            "Also missing",
            self._missing,
            "More words for an empty cell. age=-1 holds for one column.",
        )

    def _read(self, option: str, value: object) -> None:
        self._change(lambda choices: choices.with_reading(option, value))

    def _hold(self, option: str, value: object) -> None:
        self._change(lambda choices: choices.with_holdout(option, value))


def _automatic(found: object) -> str:
    return f"Auto ({str(found).partition(',')[0]})" if found else "Auto"


def _plannable(source: FileData) -> list[str]:
    """The features that may be known ahead. A series' own name and dates always are."""
    placing = source.time, source.clock, source.series_id
    return [name for name in source.named("feature") if name not in placing]


def _is_file(origin: Origin) -> bool:
    return isinstance(origin, Path) and is_there(origin) and origin.is_file()


def _applying(choices: ImportChoices, seen: Inspection | None) -> dict[str, bool]:
    is_read = seen is not None
    kinds = {column.kind for column in seen.overview.columns} if seen else set()
    found = seen.overview.reading if seen else ReadOptions()
    parts = seen.overview.parts if seen else {}
    is_local = isinstance(choices.origin, Path)
    may_be_text = not is_read and _is_file(choices.origin)
    is_text = may_be_text or found.separator is not None
    has_sheets = bool(seen and seen.overview.sheets)
    has_cells = is_text or (is_read and kinds.isdisjoint(SHAPED_KINDS))
    is_split = seen is not None and seen.source.holdout.validation_path is None
    applies = {
        "validation": is_split and "validation" not in parts,
        "validation_path": is_read and is_local,
        "test": is_read and "test" not in parts,
        "ordered": seen is not None and not seen.source.window,
        "group": seen is not None and (not seen.source.window or bool(choices.holdout.group)),
        **dict.fromkeys(("window", "horizon"), is_read and has_cells and "image" not in kinds),
        "series_id": bool(choices.series_id or (seen and seen.source.window)),
        "known_ahead": bool(seen and seen.source.window and _plannable(seen.source)),
        **dict.fromkeys(
            ("width", "height", "fit", "color", "pixels"), found.image_shape is not None
        ),
        **dict.fromkeys(("flip", "shift", "crop", "rotate", "jitter"), "image" in kinds),
        "sheet": seen is not None and len(seen.overview.sheets) > 1,
        **dict.fromkeys(("separator", "encoding"), is_text),
        **dict.fromkeys(("decimal", "header"), is_text or has_sheets),
        "day_first": "date" in kinds and (is_text or has_sheets),
        **dict.fromkeys(("missing", "match_case"), has_cells),
        "labels": seen.takes_labels if seen else is_local and not may_be_text,
        "form": is_text,
        "context": False,
    }
    if seen is not None and seen.source.is_language:
        split = {name: applies[name] for name in ("validation", "validation_path", "test")}
        own = dict.fromkeys(("form", "context", "encoding"), True)
        return dict.fromkeys(applies, False) | split | own
    # Whatever has been set stays in reach, so that it can be taken back.
    is_set = {k for k, value in vars(choices.reading).items() if value != getattr(ReadOptions(), k)}
    return {name: does or name in is_set for name, does in applies.items()}
