"""Writes the fitted preprocessing as constants, with the functions that apply it."""

from collections.abc import Mapping, Sequence

from gradloom.core.data.encoders import Encoder, SoundEncoder, Standardizer
from gradloom.core.data.encoders.calendar import DAYS_A_YEAR, LEAST_SLACK, TAIL_SLOPE, Calendar
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.transforms import Affine, Indices, OneHot
from gradloom.core.data.encoding import FEATURES, as_encoders, feature_arrays
from gradloom.core.data.missing_marks import marks_of
from gradloom.core.document.images import STRETCH
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.exchange.pytorch.spelling import INDENT, bracketed, literal
from gradloom.core.exchange.pytorch.texts import TEXT_BRANCH, TOKEN_IDS, TOKENIZER
from gradloom.core.exchange.sounds import sound_loader
from gradloom.core.graph.model import GraphModel

# As NaN and pandas' NaT and NA print, and as tables commonly spell an empty cell.
_MISSING = ("", "nan", "nat", "<na>", "na", "n/a", "null", "?", "-", ".")
_IS_LABEL = '''

def is_label(cell, label) -> bool:
    """Text matches exactly, and a number by its value."""
    try:
        return str(cell) == label or (not isinstance(cell, str) and float(label) == float(cell))
    except (TypeError, ValueError):
        return False'''
_CALENDAR = f'''

def as_days(cell) -> float:
    """Days since 1970, given those, a date, a time or their ISO text. A time zone is ignored."""
    text = str(cell).strip()
    if cell is None or text.lower() in MISSING:
        return np.nan
    if isinstance(cell, int | float | np.number):
        return float(cell)
    if ":" in text[:3]:  # a time of day
        text = "1970-01-01 " + text.zfill(5)
    written = datetime.fromisoformat(text).replace(tzinfo=None)
    return (written - datetime(1970, 1, 1)) / timedelta(days=1)


def calendar(cells, fitted) -> np.ndarray:
    """Each date's trend and the places of its parts. A missing date gives zeros."""
    days = np.array([as_days(cell) for cell in cells])
    is_known, days = np.isfinite(days), np.where(np.isfinite(days), days, 0)
    within = days.clip(*fitted["span"])
    beyond = (days - within) / fitted["deviation"]
    trend = (within - fitted["mean"]) / fitted["deviation"]
    trend += {TAIL_SLOPE} * np.sign(beyond) * np.log1p(np.abs(beyond))
    quarter_hour = np.floor(days * 96 + {LEAST_SLACK}).astype(int)
    day = quarter_hour // 96
    month = (day % 1461).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
    daily, yearly = 2 * np.pi * quarter_hour / 96, 2 * np.pi * day / {DAYS_A_YEAR}
    parts = {{
        "time of day": np.column_stack([np.sin(daily), np.cos(daily)]),
        "hour": np.eye(24)[quarter_hour // 4 % 24],
        "weekday": np.eye(7)[(day + 3) % 7],
        "season": np.column_stack([np.sin(yearly), np.cos(yearly)]),
        "month": np.eye(12)[month],
    }}
    rows = np.column_stack([trend, *(parts[name] for name in fitted["parts"])])
    rows[:, fitted["unused"]] = 0
    return rows * is_known[:, None]'''
_LOAD_PICTURE = '''

def load_picture(path) -> np.ndarray:
    """A picture file as `prepare` takes it: upright, on white, and {fitted} to size."""
    from PIL import Image, ImageOps

    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    {size}
    image = image.resize((width, height), Image.Resampling.{method}){crop}
    return np.atleast_3d(image{grey}).transpose(2, 0, 1){scale}'''
_CROP = """
    left, top = {whole}((width - {width}) / 2), {whole}((height - {height}) / 2)
    image = image.crop((left, top, left + {width}, top + {height}))"""
_PREPARE = '''

def prepare(columns, names=@names) -> Tensor:
    """Turns raw values, such as a dict of lists or a DataFrame, into what the model takes."""
    parts = []
    for name in names:
        fitted = FEATURES[name]
        if "labels" in fitted:  # one-hot; an unseen label is all zeros
            rows = []
            for cell in columns[name]:
                hot = [is_label(cell, label) for label in fitted["labels"]]
                is_missing = cell is None or (not any(hot) and str(cell).strip().lower() in MISSING)
                rows.append(fitted["missing"] if is_missing else hot)
            parts.append(np.array(rows, float))'''
_DATES = """\
        elif "parts" in fitted:
            parts.append(calendar(columns[name], fitted))"""
_INDICES = """\
        elif "dtype" in fitted:  # indices, such as tokens, go in as they are
            parts.append(np.asarray(columns[name], fitted["dtype"]))"""
_SOUND = """\
        elif fitted.get("sound"):  # each cell is a recording's path, or its spectrogram
            levels = [c if np.ndim(c) == 2 else load_sound(c) for c in columns[name]]
            parts.append((np.array(levels) - fitted["mean"]) / fitted["deviation"])"""
_AFFINE = """\
        else:  # a missing number counts as the mean
            scaled = (np.asarray(columns[name], float) - fitted["mean"]) / fitted["deviation"]
            parts.append(np.where(np.isfinite(scaled), scaled, 0))"""
_UNMARKED = """\
        elif "marks" in fitted:  # these numbers mean missing
            numbers = np.asarray(columns[name], float)
            scaled = (numbers - fitted["mean"]) / fitted["deviation"]
            is_mark = np.isin(numbers.astype("float32"), np.float32(fitted["marks"]))
            parts.append(np.where(np.isfinite(scaled) & ~is_mark, scaled, 0))"""
_ROWS = """\
    if len(parts) > 1 or parts[0].ndim == 1:
        parts = [part.reshape(len(part), -1) for part in parts]
    return torch.tensor(np.concatenate(parts, axis=1), dtype=torch.float32)"""
_WINDOWS = """\
    rows = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    return torch.tensor(rows, dtype=torch.float32).unfold(0, WINDOW, 1).transpose(1, 2)"""
_WINDOWS_AHEAD = """\
    rows = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    windows = torch.tensor(rows, dtype=torch.float32).unfold(0, WINDOW + AHEAD, 1).transpose(1, 2)
    is_known = np.repeat([name in KNOWN_AHEAD for name in names], [p[0].size for p in parts])
    return windows * torch.tensor((np.arange(WINDOW + AHEAD) < WINDOW)[:, None] | is_known)"""
_RESTORE = '''

def restore(prediction: Tensor) -> dict[str, np.ndarray]:
    """Turns the model's prediction into each target's own units."""
    rows, start, restored = prediction.numpy(force=True).reshape(len(prediction), -1), 0, {}
    for name, fitted in TARGETS.items():
        shape = fitted.get("shape", ())
        stop = start + int(np.prod(shape))
        scaled = rows[:, start:stop].reshape(len(rows), *shape).astype(float)
        restored[name], start = scaled * fitted["deviation"] + fitted["mean"], stop
    return restored'''


def preparation(fitted: Preprocessing, graph: GraphModel) -> list[str]:
    transforms = {type(feature.transform) for feature in as_encoders(fitted.features)}
    lines = ["", "", "# What was learned from the training rows."]
    features, missing = as_encoders(fitted.features), fitted.reading.missing
    marks = {e.name: marks_of(e.name, missing) for e in features if e.kind == "number"}
    lines += _table("FEATURES", features, marks)
    if transforms & {OneHot, Calendar}:
        chosen = (text.rpartition("=")[2].lower() for text in missing)
        spellings = dict.fromkeys([*_MISSING, *chosen])
        lines += bracketed("MISSING = {", [literal(text) for text in spellings], "}")
    if fitted.labels:
        lines += ["# The classes, in the order of the model's scores."]
        lines += bracketed("LABELS = [", [literal(label) for label in fitted.labels], "]")
    elif fitted.targets:
        lines += _table("TARGETS", as_encoders(fitted.targets), {})
    if fitted.window:
        lines += [f"WINDOW = {fitted.window}  # rows in a row, oldest first, make one example"]
    if fitted.rows_ahead:
        known = [literal(e.name) for e in fitted.features if fitted.is_known_ahead(e.name)]
        lines += [f"AHEAD = {fitted.rows_ahead}  # rows to forecast follow; of them it reads:"]
        lines += bracketed("KNOWN_AHEAD = [", known, "]")
    if fitted.horizon > 1:
        lines += [f"HORIZON = {fitted.horizon}  # steps are forecast at once"]
    if bound := [node for node in graph.of_type("Input") if node.settings["columns"]]:
        lines += ["# The `names` for the Inputs that take only some of the columns.", "COLUMNS = {"]
        for node in bound:
            lines += _entry(
                node.name, [literal(name) for name in node.settings["columns"]], "[]", 1
            )
        lines += ["}"]
    if OneHot in transforms:
        lines += _IS_LABEL.split("\n")
    if Calendar in transforms:
        lines += _CALENDAR.split("\n")
    if texts := sum(isinstance(encoder, TextEncoder) for encoder in features):
        lines += [*TOKENIZER.split("\n"), *TOKEN_IDS.split("\n")]
    if len(features) == 1 and isinstance(lone := features[0], Standardizer) and lone.is_image:
        lines += _picture_loader(lone).split("\n")
    if loader := sound_loader(features):
        lines += ["", "", "# From a recording to its spectrogram.", *loader.splitlines()]
    names, ending = "FEATURES", _WINDOWS if fitted.window else _ROWS
    ending = _WINDOWS_AHEAD if fitted.rows_ahead else ending
    if Indices in transforms:
        names = "FIRST_COLUMNS"
        first = [literal(encoder.name) for encoder in feature_arrays(fitted.features)[FEATURES]]
        lines += ["", "", "# Those that an Input takes if it names none."]
        lines += bracketed(f"{names} = [", first, "]")
        ending = ending.replace("torch.float32", 'None if "dtype" in fitted else torch.float32')
    branches = [_DATES] * (Calendar in transforms) + [TEXT_BRANCH] * bool(texts)
    branches += [_INDICES] * (sum(isinstance(e.transform, Indices) for e in features) > texts)
    branches += [_SOUND] * bool(loader)
    branches += [_UNMARKED] * any(marks.values())
    pieces = [_PREPARE.replace("@names", names), *branches, _AFFINE]
    lines += "\n".join([*pieces, ending]).split("\n")
    restore = _RESTORE
    if fitted.horizon > 1:
        restore = restore.replace("(len(prediction), -1)", "(len(prediction) * HORIZON, -1)")
        restore = restore.replace("(len(rows), *shape)", "(-1, HORIZON, *shape)")
    return lines + restore.split("\n") * bool(fitted.targets and not fitted.labels)


def _picture_loader(encoder: Standardizer) -> str:
    (channels, height, width), transform = encoder.shape, encoder.image_transform or STRETCH
    if transform.fit == "stretch":
        size = [f"width, height = {width}, {height}"]
    elif transform.fit == "crop" and transform.short_side:
        size = [
            f"width, height = ({transform.short_side} * n // min(image.size) for n in image.size)"
        ]
    else:
        choose = "max" if transform.fit == "crop" else "min"
        size = [
            f"scale = {choose}({width} / image.width, {height} / image.height)",
            "width, height = (max(round(n * scale), 1) for n in image.size)",
        ]
    whole = "round" if transform.rounds_offset and transform.fit == "crop" else "int"
    return _LOAD_PICTURE.format(
        fitted={"crop": "cropped", "pad": "padded", "stretch": "stretched"}[transform.fit],
        size=f"\n{INDENT}".join(size),
        method=transform.interpolation.upper(),
        crop=_CROP.format(whole=whole, width=width, height=height) * (transform.fit != "stretch"),
        grey='.convert("L")' * (channels == 1),
        scale=" / 255" * (encoder.pixel_span == (0, 1)),
    )


def _table(name: str, encoders: Sequence[Encoder], marks: Mapping[str, list[float]]) -> list[str]:
    columns = (_column(encoder, marks.get(encoder.name)) for encoder in encoders)
    return [f"{name} = {{", *(line for column in columns for line in column), "}"]


def _constants(encoder: Encoder) -> dict[str, object]:
    match encoder.transform:
        case OneHot(labels, missing_row):
            return {"labels": labels, "missing": missing_row}
        case Affine(mean) if isinstance(encoder, SoundEncoder):
            return {"sound": True, "mean": mean.tolist(), "deviation": encoder.deviation}
        case Affine(mean, deviation) if encoder.shape:
            return {"mean": mean.tolist(), "deviation": deviation.tolist(), "shape": encoder.shape}
        case Affine(mean, deviation):
            return {"mean": mean.item(), "deviation": deviation.item()}
        case Calendar(mean=centre, deviation=spread, first=first, last=last, parts=parts):
            is_used = [True, *(used for places in parts.values() for used in places)]
            unused = [place for place, used in enumerate(is_used) if not used]
            trend = {"mean": centre, "deviation": spread, "span": [first, last]}
            return {**trend, "parts": list(parts), "unused": unused}
        case Indices() if isinstance(encoder, TextEncoder):
            return {"tokens": encoder.length, "dtype": Indices.dtype}
        case Indices():
            return {"dtype": Indices.dtype, "shape": encoder.shape}


def _column(encoder: Encoder, marks: list[float] | None) -> list[str]:
    fields = _constants(encoder) | ({"marks": marks} if marks else {})
    members = [f'"{key}": {literal(value)}' for key, value in fields.items()]
    if len(lines := _entry(encoder.name, members, "{}", 1)) == 1:
        return lines
    inner = [
        _entry(key, list(map(literal, value)), "[]", 2)
        if isinstance(value, list)
        else [f"{INDENT * 2}{member},"]
        for member, (key, value) in zip(members, fields.items(), strict=True)
    ]
    return [lines[0], *(line for entry in inner for line in entry), lines[-1]]


def _entry(key: str, members: Sequence[str], brackets: str, depth: int) -> list[str]:
    lines = bracketed(f"{literal(key)}: {brackets[0]}", members, f"{brackets[1]},", depth)
    return [INDENT * depth + line for line in lines]
