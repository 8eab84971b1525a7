"""A preview in words, for tooltips, screen readers and the enlarged preview's caption."""

import math
from typing import assert_never

import numpy as np

from gradloom.app.system.text import range_text
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted, number_text
from gradloom.core.previews.records import (
    AttentionMaps,
    Bars,
    ClassScores,
    DecisionMap,
    FeatureMaps,
    HeatMap,
    Lines,
    NamedValues,
    Pictures,
    Preview,
    Tokens,
    UnitPlanes,
)

_LISTED = 8


def is_empty(preview: Preview) -> bool:
    """Whether there is nothing to draw."""
    match preview:
        case Pictures(images):
            return not images or not all(image.size for image in images)
        case NamedValues(texts=words) | ClassScores(labels=words) | Tokens(pieces=words):
            return not words
        case DecisionMap(surface):
            return not surface.predicted.size
        case FeatureMaps(a) | Lines(a) | UnitPlanes(a) | Bars(a) | AttentionMaps(a) | HeatMap(a):
            return not a.size


def describe(preview: Preview) -> str:
    """What a preview shows, in a sentence or two of plain text."""
    if is_empty(preview):
        return "An empty tensor."
    match preview:
        case Pictures(extent=extent) if extent:
            return f"A spectrogram of {extent}. Time runs across, pitch rises, and bright is loud."
        case Pictures(images, captions):
            size = _size(images[0])
            if len(images) == 1:
                return f"A picture of {size} pixels."
            return f"Pictures of {size} pixels" + f": {', '.join(captions)}" * bool(captions) + "."
        case FeatureMaps(maps, channels):
            return (
                f"Feature maps of {_size(maps)} cells, one a channel ({channels:,} in all). "
                f"Values: {range_text(maps)}."
            )
        case NamedValues(names, texts, count):
            pairs = [f"{n}: {t}" if n else t for n, t in zip(names, texts[:_LISTED], strict=False)]
            return ", ".join(pairs) + f", and {count - len(pairs):,} more" * (count > len(pairs))
        case Tokens(pieces, _, count):
            shown = " ".join(pieces[: 4 * _LISTED]) + " …" * (count > 4 * _LISTED)
            return f"A text of {counted(count, 'token')}: {shown}"
        case Lines(values, names, caption):
            listed = ", ".join(filter(None, names[:_LISTED]))
            subject = f"Series ({listed})" if listed else "A series"
            known = values[~np.isnan(values)]
            said = caption or range_text(known)
            return f"{subject} over {counted(values.shape[1], 'step')}. Values: {said}."
        case UnitPlanes(_, units, _, is_dead):
            return (
                f"Each unit's response over the plane of the two features ({units:,} in all). "
                f"The dot is the example.{_dead(is_dead, units)}"
            )
        case DecisionMap(surface, _, answer):
            return (
                f"The prediction over the plane of {surface.x.name} and {surface.y.name}. "
                f"The large dot is the example: {answer}."
            )
        case Bars(values, units, is_dead):
            return (
                f"One bar a unit ({units:,} in all). "
                f"Values: {range_text(values)}.{_dead(is_dead, units)}"
            )
        case ClassScores(labels, _, actual, scores, caption):
            figures = zip(labels[:_LISTED], class_texts(preview), strict=False)
            listed = ", ".join(f"{label}: {text}" for label, text in figures)
            subject = ("Probabilities" if scores is None else "Scores") + f" at {caption}" * bool(
                caption
            )
            truth = "" if actual is None else f" The true class, ticked, is {labels[actual]}."
            return f"{subject}. {listed}.{truth}"
        case AttentionMaps(weights, heads=heads):
            return (
                f"The attention of {counted(heads or len(weights), 'head')}. "
                "Each row shows which steps along the top one step looks at."
            )
        case HeatMap(values):
            return f"A matrix of {_size(np.atleast_2d(values))}. Values: {range_text(values)}."
    assert_never(preview)


def class_texts(preview: ClassScores) -> list[str]:
    """The number that stands by each class."""
    if preview.scores is None:
        return [_percent_text(share) for share in preview.probabilities.tolist()]
    return [number_text(score) for score in preview.scores.tolist()]


def _percent_text(share: float) -> str:
    """A probability in whole percent, rounded to neither end unless it is very near."""
    if not math.isfinite(share):
        return "NaN"
    if 0.0005 <= share < 0.01 or 0.99 < share < 0.9995:
        return f"{share:.1%}"
    return f"{share:.0%}"


def _size(array: Array) -> str:
    return " × ".join(map(str, array.shape[-2:]))


def _dead(is_dead: Array, units: int) -> str:
    if not (dead := int(is_dead.sum())):
        return ""
    among = f" among the first {len(is_dead):,}" * (len(is_dead) < units)
    return f" A cross marks a dead unit: {dead:,}{among}."
