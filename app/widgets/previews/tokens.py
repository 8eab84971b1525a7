"""The preview of a text: its tokens, one after another like words."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QRectF

from gradloom.app.system.text import is_right_to_left
from gradloom.app.widgets.previews.sheet import Sheet
from gradloom.app.widgets.theme import theme
from gradloom.core.previews.records import Tokens


def paint_tokens(sheet: Sheet, rect: QRectF, preview: Tokens) -> None:
    boxes = token_boxes(sheet, rect, preview.pieces)
    if (shown := len(boxes)) < preview.count:
        shown -= 1
        sheet.write(boxes[shown], "…", theme().muted)
    for step, (piece, box) in enumerate(zip(preview.pieces[:shown], boxes, strict=False)):
        sheet.pill(box, theme().selected)
        sheet.write(box, piece, theme().text)
        sheet.explain(box, (1, 1), partial(_token_text, preview, step))


def token_boxes(sheet: Sheet, rect: QRectF, pieces: Sequence[str]) -> list[QRectF]:
    """The places of as many tokens as fit, and at least of the first."""
    gap, boxes = sheet.gap / 2 + 0.5, list[QRectF]()
    left, top = rect.left(), rect.top()
    for piece in pieces:
        width = min(sheet.width_of([piece]) + 2 * gap, rect.width())
        if left + width > rect.right() and boxes:
            left, top = rect.left(), top + sheet.line + gap
        if top + sheet.line > rect.bottom() and boxes:
            break
        boxes.append(QRectF(left, top, width, sheet.line))
        left += width + gap
    if is_right_to_left("".join(piece for piece in pieces if not piece.startswith(("[", "<")))):
        for box in boxes:
            box.moveRight(rect.right() - (box.left() - rect.left()))
    return boxes


def _token_text(preview: Tokens, step: int, row: int, column: int) -> str:
    return f"Step {step}: {preview.pieces[step]} is token {preview.ids[step]:,}"
