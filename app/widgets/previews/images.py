"""The previews that are grids of images: pictures, feature maps, unit planes and heat maps."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QRectF

from gradloom.app.widgets.images import image_of_channels
from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT
from gradloom.app.widgets.previews.scales import numbers, peak, shaded_image, shades
from gradloom.app.widgets.previews.sheet import Sheet, place_in, tiles
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import number_text
from gradloom.core.previews.records import AttentionMaps, FeatureMaps, HeatMap, Pictures, UnitPlanes

# On a node, in canvas units: maps are left out until the others are this wide.
_SMALLEST_MAP = 30
# A longer image is squeezed, so that it does not shrink to a line.
_LONGEST_ASPECT = 6
_SPECTROGRAM_ASPECT = 1.7
_SMALLEST_TOKEN = 7
_LARGEST_CELL = 56
# A matrix says less at a glance than its neighbours do, so on a node it is paler than they are.
_MATRIX_HEADROOM = 1.7
# A response peaks in the plane's corners, far from the data. This keeps the middle from fading.
_PLANE_GAMMA = 0.6
_HEADS_ON_A_NODE = 4
# Their share of the width, where only the first head has tokens.
_OTHER_HEADS = 0.28
# In multiples of an even share: the least attention that can have the strongest colour.
_FOCUSED = 4


def paint_pictures(sheet: Sheet, rect: QRectF, preview: Pictures) -> None:
    images, below = preview.images, sheet.line * bool(preview.captions)
    aspect = _SPECTROGRAM_ASPECT if preview.extent else _aspect(images[0])
    boxes = tiles(rect, len(images), aspect, 2 * sheet.gap, below=below)
    for image, box in zip(images, boxes, strict=True):
        sheet.image(box, image_of_channels(image))
        if not preview.extent:
            sheet.explain(box, image.shape, partial(_pixel_text, image))
    for caption, box in zip(preview.captions, boxes, strict=False):
        spare = sheet.gap if len(boxes) > 1 else (rect.width() - box.width()) / 2
        under = QRectF(box.left() - spare, box.bottom() + 1, box.width() + 2 * spare, below)
        sheet.write(under, caption, theme().muted)


def paint_feature_maps(sheet: Sheet, rect: QRectF, preview: FeatureMaps) -> None:
    _paint_maps(sheet, rect, numbers(preview.maps), "Channel")


def paint_filters(sheet: Sheet, rect: QRectF, filters: Array) -> None:
    """A convolution's weights: on the scale for one input channel, in colour for three."""
    filters = numbers(filters)
    if filters.shape[1] != 3:
        _paint_maps(sheet, rect, filters[:, 0], "Filter")
        return
    boxes = _numbered_tiles(sheet, rect, len(filters), _aspect(filters))
    for index, (weights, box) in enumerate(zip(filters, boxes, strict=False)):
        shares = np.nan_to_num(weights / (peak(weights) or 1)).clip(-1, 1)
        sheet.image(box, image_of_channels(127.5 * (shares + 1)))
        sheet.explain(box, weights.shape, partial(_cell_text, f"Filter {index}, ", weights))
    sheet.flag_non_finite(rect, filters)


def paint_unit_planes(sheet: Sheet, rect: QRectF, preview: UnitPlanes) -> None:
    boxes = _numbered_tiles(sheet, rect, len(preview.planes), 1)
    planes = numbers(preview.planes[: len(boxes), ::-1])
    boosted = np.sign(planes) * np.abs(planes) ** _PLANE_GAMMA
    for index, (places, box) in enumerate(zip(shades(boosted), boxes, strict=True)):
        sheet.image(box, shaded_image(places), is_smooth=True)
        is_dead = bool(preview.is_dead[index])
        if is_dead:
            sheet.cross_out([box.center()], box.width() / 5)
        else:
            sheet.mark_example(place_in(box, preview.point), min(1 + box.width() / 30, 5))
        name = f"Unit {index}" + " (dead)" * is_dead
        sheet.explain(box, places.shape, partial(_response_text, name, planes[index]))
    sheet.flag_non_finite(rect, planes)


def paint_heat_map(sheet: Sheet, rect: QRectF, preview: HeatMap) -> None:
    values = np.atleast_2d(numbers(preview.values))
    rows, columns = values.shape
    cell = _LARGEST_CELL if sheet.is_large else _LARGEST_CELL / 2
    box = QRectF(0, 0, min(rect.width(), columns * cell), min(rect.height(), rows * cell))
    box.moveCenter(rect.center())
    top = peak(values) * (1 if sheet.is_large else _MATRIX_HEADROOM)
    sheet.image(box, shaded_image(shades(values[None], top)[0]))
    sheet.explain(box, values.shape, partial(_cell_text, "", values))
    sheet.flag_non_finite(box, values)


def paint_attention(sheet: Sheet, rect: QRectF, preview: AttentionMaps) -> None:
    weights = numbers(preview.weights if sheet.is_large else preview.weights[:_HEADS_ON_A_NODE])
    boxes, size = _attention_tiles(sheet, rect, preview, len(weights))
    labelled = len(boxes) if size else 0
    if not size and not sheet.is_large and len(weights) > 1:
        # The first head may have room for the tokens, with the others small beside it.
        rest = rect.adjusted((1 - _OTHER_HEADS) * rect.width(), 0, 0, 0)
        room = rect.adjusted(0, 0, -rest.width() - sheet.gap, 0)
        first, size = _attention_tiles(sheet, room, preview, 1)
        if size:
            rest.setTop(first[0].top())
            rest.setBottom(first[0].bottom())
            boxes, labelled = first + tiles(rest, len(weights) - 1, _aspect(weights), sheet.gap), 1
    side = _token_room(sheet, rect.width() / 4, preview.queries, size)
    top = _token_room(sheet, rect.height() / 3, preview.keys, size)
    all_places = shades(weights, attention_top(weights))
    for head, (places, box) in enumerate(zip(all_places, boxes, strict=True)):
        sheet.image(box, shaded_image(places))
        sheet.explain(box, places.shape, partial(_attention_text, preview, head))
        if sheet.is_large:
            under = QRectF(box.left(), box.bottom() + 3, box.width(), sheet.line)
            sheet.write(under, f"Head {head + 1}", theme().text)
    for box in boxes[:labelled]:
        _write_keys(sheet, box, preview.keys, size, top)
        step = box.height() / weights.shape[1]
        for row, token in enumerate(preview.queries if box.left() == boxes[0].left() else ()):
            beside = QRectF(box.left() - side - 2, box.top() + row * step, side, step)
            sheet.write(beside, token, theme().muted, RIGHT, size=size)
    sheet.flag_non_finite(rect, weights)


def attention_top(weights: Array) -> float:
    """The end of the scale that the heads share. Attention that is spread evenly looks pale."""
    return max(peak(weights), min(_FOCUSED / int(weights.shape[-1]), 1))


def _attention_tiles(
    sheet: Sheet, rect: QRectF, preview: AttentionMaps, heads: int
) -> tuple[list[QRectF], int]:
    """Each head's place, and the largest size of text at which the tokens fit, or else 0."""
    aspect, below = _aspect(preview.weights), (sheet.line + 3) * sheet.is_large
    _, queries, keys = preview.weights.shape
    sizes = range(sheet.text_size, _SMALLEST_TOKEN - 1, -1) if preview.keys else ()
    for size in sizes:
        side = _token_room(sheet, rect.width() / 4, preview.queries, size) + 2
        above = max(_token_room(sheet, rect.height() / 3, preview.keys, size), size) + 2
        room = rect.adjusted(side, 0, 0, 0)
        boxes = tiles(room, heads, aspect, 2 * sheet.gap, above=above, below=below)
        if min(boxes[0].width() / keys, boxes[0].height() / queries) >= 0.9 * size:
            return boxes, size
    return tiles(rect, heads, aspect, 2 * sheet.gap, below=below), 0


def _token_room(sheet: Sheet, most: float, tokens: Sequence[str], size: int) -> float:
    return min(sheet.width_of(tokens, size=size), most) if size else 0


def _write_keys(sheet: Sheet, box: QRectF, keys: Sequence[str], size: int, room: float) -> None:
    step = box.width() / len(keys)
    for column, token in enumerate(keys):
        left = box.left() + column * step
        if room <= step:
            over = QRectF(left, box.top() - size - 2, step, size)
            sheet.write(over, token, theme().muted, size=size)
        else:
            over = QRectF(left, box.top() - room - 2, step, room)
            sheet.write_upward(over, token, theme().muted, LEFT, size)


def _paint_maps(sheet: Sheet, rect: QRectF, maps: Array, noun: str) -> None:
    boxes = _numbered_tiles(sheet, rect, len(maps), _aspect(maps))
    maps = maps[: len(boxes)]
    for index, (places, box) in enumerate(zip(shades(maps), boxes, strict=True)):
        sheet.image(box, shaded_image(places))
        sheet.explain(box, places.shape, partial(_cell_text, f"{noun} {index}, ", maps[index]))
    sheet.flag_non_finite(rect, maps)


def _numbered_tiles(sheet: Sheet, rect: QRectF, count: int, aspect: float) -> list[QRectF]:
    """Places for all the maps with their numbers, or on a node for as many as can be made out."""
    if not sheet.is_large:
        return tiles(rect, _fitting(rect, count, aspect, sheet.gap), aspect, sheet.gap)
    boxes = tiles(rect, count, aspect, sheet.gap, below=sheet.line)
    for index, box in enumerate(boxes):
        under = QRectF(box.left(), box.bottom() + 1, box.width(), sheet.line)
        sheet.write(under, str(index), theme().muted)
    return boxes


def _fitting(rect: QRectF, count: int, aspect: float, gap: float) -> int:
    """How many maps fit without being too small."""
    width = _SMALLEST_MAP * math.sqrt(aspect)
    across = max(int((rect.width() + gap) / (width + gap)), 1)
    down = max(int((rect.height() + gap) / (width / aspect + gap)), 1)
    return min(count, across * down)


def _aspect(images: Array) -> float:
    height, width = images.shape[-2:]
    return float(min(max(width / height, 1 / _LONGEST_ASPECT), _LONGEST_ASPECT))


def _cell_text(prefix: str, values: Array, row: int, column: int) -> str:
    texts = (number_text(value, 4) for value in values[..., row, column].ravel().tolist())
    return f"{prefix}row {row}, column {column}: ".capitalize() + ", ".join(texts)


def _pixel_text(image: Array, row: int, column: int) -> str:
    return _cell_text("", image, row, column) + " of 255"


def _response_text(name: str, plane: Array, row: int, column: int) -> str:
    return f"{name} gives {number_text(plane[row, column].item(), 4)} here"


def _attention_text(preview: AttentionMaps, head: int, query: int, key: int) -> str:
    def step(tokens: Sequence[str], index: int) -> str:
        return f"step {index}" + (f" ({tokens[index]})" if index < len(tokens) else "")

    share = float(preview.weights[head, query, key])
    return (
        f"Head {head + 1}: {step(preview.queries, query)} gives {share:.0%} of its attention "
        f"to {step(preview.keys, key)}"
    )
