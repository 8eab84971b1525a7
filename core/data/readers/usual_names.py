"""What names such as x_train, t10k-labels-idx1-ubyte.gz and Validation say of their content."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from gradloom.core.data.table import Part

SplitName = Literal["training"] | Part
Side = Literal["features", "target", "feature names", "class names"]

SPLITS: tuple[SplitName, ...] = ("training", "validation", "test")

_SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "training"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}
_SIDE_WORDS: dict[str, Side] = {
    **dict.fromkeys(("x", "xs", "data", "feature", "features", "input", "inputs"), "features"),
    **dict.fromkeys(("image", "images", "img", "imgs", "pictures"), "features"),
    **dict.fromkeys(("audio", "recordings", "sounds", "wavs", "clips"), "features"),
    **dict.fromkeys(("y", "ys", "target", "targets", "output", "outputs"), "target"),
    **dict.fromkeys(("label", "labels", "class", "classes"), "target"),
}
_WORD = re.compile(r"[tT]10[kK]|[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+")
_GLUED = re.compile(rf"([xy]?)({'|'.join(_SPLIT_WORDS)})([xy]?|set)", re.IGNORECASE)
_FILE_ENDING = re.compile(r"([-._]idx\d(-\w+)?|\.idx|\.npy)?(\.gz)?$", re.IGNORECASE)


class ParsedName(NamedTuple):
    """What an array's, file's or folder's name says of its split and its role."""

    stem: str
    """The name without the word for its split."""
    split: SplitName | None
    side: Side | None
    rest: tuple[str, ...]
    """The words that say neither, which files that belong together share."""


def parse_name(name: str) -> ParsedName:
    words: list[str] = []
    for word in _WORD.findall(name):
        glued = _GLUED.fullmatch(word)
        words += filter(None, glued.groups()) if glued else [word]
    split = next((_SPLIT_WORDS[w.lower()] for w in words if w.lower() in _SPLIT_WORDS), None)
    words = [word for word in words if word.lower() not in _SPLIT_WORDS]
    sides = {_SIDE_WORDS.get(word.lower()) for word in words}
    rest = tuple(word.lower() for word in words if word.lower() not in _SIDE_WORDS)
    side: Side | None = None
    if "target" in sides:  # image_labels and y_data are targets
        side = "class names" if rest == ("names",) else "target"
    elif "features" in sides:
        side = "feature names" if rest == ("names",) else "features"
    return ParsedName("_".join(words) if split else name, split, side, rest)


def bare_name(path: Path) -> str:
    """An array file's name without what tells its format."""
    return _FILE_ENDING.sub("", path.name, count=1)


def natural_key(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts 'class 2' before 'class 10'."""
    pieces = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], text
