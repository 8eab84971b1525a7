"""Writes the fitted preprocessing as constants, with the functions that apply it."""

from collections.abc import Sequence

from gradloom.core.document.preprocessing import Encoding, Labels, Preprocessing
from gradloom.core.exchange.pytorch.spelling import INDENT, bracketed, literal
from gradloom.core.graph.model import GraphModel

# As NaN and pandas' NA print, and as tables commonly spell an empty cell.
_MISSING = ("", "nan", "<na>", "na", "n/a", "null", "?", "-", ".")
_IS_LABEL = '''

def is_label(cell, label) -> bool:
    """Text matches exactly, and a number by its value."""
    try:
        return str(cell) == label or (not isinstance(cell, str) and float(label) == float(cell))
    except (TypeError, ValueError):
        return False'''
_PREPARE = '''

def prepare(columns, names=FEATURES) -> Tensor:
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
            parts.append(np.array(rows, float))
        else:  # a missing number counts as the mean
            scaled = (np.asarray(columns[name], float) - fitted["mean"]) / fitted["deviation"]
            parts.append(np.where(np.isfinite(scaled), scaled, 0))'''
_ROWS = """\
    if len(parts) > 1 or parts[0].ndim == 1:
        parts = [part.reshape(len(part), -1) for part in parts]
    return torch.tensor(np.concatenate(parts, axis=1), dtype=torch.float32)"""
_WINDOWS = """\
    rows = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    return torch.tensor(rows, dtype=torch.float32).unfold(0, WINDOW, 1).transpose(1, 2)"""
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
    lines = ["", "", "# What was learned from the training rows."]
    lines += _table("FEATURES", fitted.features)
    if any(isinstance(feature, Labels) for feature in fitted.features):
        lines += bracketed("MISSING = {", [literal(text) for text in _MISSING], "}")
    if fitted.labels:
        lines += ["# The classes, in the order of the model's scores."]
        lines += bracketed("LABELS = [", [literal(label) for label in fitted.labels], "]")
    elif fitted.targets:
        lines += _table("TARGETS", fitted.targets)
    if fitted.window:
        lines += [f"WINDOW = {fitted.window}  # rows in a row, oldest first, make one example"]
    if bound := [node for node in graph.of_type("Input") if node.settings["columns"]]:
        lines += ["# The `names` for the Inputs that take only some of the columns.", "COLUMNS = {"]
        for node in bound:
            lines += _entry(
                node.name, [literal(name) for name in node.settings["columns"]], "[]", 1
            )
        lines += ["}"]
    if any(isinstance(feature, Labels) for feature in fitted.features):
        lines += _IS_LABEL.split("\n")
    lines += [*_PREPARE.split("\n"), *(_WINDOWS if fitted.window else _ROWS).split("\n")]
    return lines + _RESTORE.split("\n") * (fitted.task == "regression")


def _table(name: str, encodings: Sequence[Encoding]) -> list[str]:
    return [f"{name} = {{", *(line for each in encodings for line in _encoding(each)), "}"]


def _encoding(encoding: Encoding) -> list[str]:
    fields: dict[str, object]
    if isinstance(encoding, Labels):
        counted = list(zip(encoding.labels, encoding.counts, strict=True))
        fields = {
            "labels": [label if count else None for label, count in counted],
            "missing": encoding.missing_row,
        }
    else:
        fields = {
            key: [[[x]] for x in figures] if encoding.kind == "image" else list(figures)
            for key, figures in (("mean", encoding.mean), ("deviation", encoding.deviation))
        }
        if encoding.shape:
            fields["shape"] = encoding.shape
        else:
            fields = {"mean": encoding.mean[0], "deviation": encoding.deviation[0]}
    members = [f'"{key}": {literal(value)}' for key, value in fields.items()]
    if len(lines := _entry(encoding.name, members, "{}", 1)) == 1:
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
