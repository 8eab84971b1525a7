"""A view under its heading, and how several of those share the room."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QRect, QSize
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from gradloom.app.widgets.basics import label, named, shrink_font
from gradloom.app.widgets.icons import icon

_LEAST_WIDTH = 15
"""In lines of text."""
_GAP = 8
_BUTTON = QSize(24, 24)
_LONG_AND_LOW = 2.4


class Page(QWidget):
    def __init__(
        self,
        title: str,
        view: QWidget,
        least_height: Callable[[int], int],
        greed: float = 1,
        help_text: str = "",
    ) -> None:
        """`least_height` is the view's, at a width. `greed` is its claim on what is left over."""
        super().__init__()
        self.title, self.view = title, view
        self.least_height, self.greed = least_height, greed
        view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        heading = named(shrink_font(label(title, "heading")), "", title, help_text)
        heading.setMinimumSize(1, _BUTTON.height())
        self.head = QHBoxLayout()
        self.head.addWidget(heading, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addLayout(self.head)
        column.addWidget(view, 1)
        self._column = column

    def add_controls(self, controls: Sequence[QWidget]) -> None:
        """Put them in a row under the heading, which has no room for several."""
        row = QHBoxLayout()
        for control in controls:
            row.addWidget(control)
        self._column.insertLayout(1, row)


def page_boxes(pages: Sequence[Page], whole: QRect, line: int) -> dict[Page, QRect]:
    """A row if the room is long and low, a column if narrow, else one large and a column.

    The first page always has a place, and the others if they fit.
    """
    across = min(len(pages), whole.width() // (_LEAST_WIDTH * line))
    if across < 2 or whole.width() < whole.height():
        return _column(pages, whole)
    is_row = whole.width() > _LONG_AND_LOW * whole.height()
    count = across if is_row else 2
    step = (whole.width() + 2 * _GAP) // count
    boxes = [QRect(n * step, whole.top(), step - 2 * _GAP, whole.height()) for n in range(count)]
    if is_row:
        return dict(zip(pages, boxes, strict=False))
    return {pages[0]: boxes[0]} | _column(pages[1:], boxes[1])


def _column(pages: Sequence[Page], box: QRect) -> dict[Page, QRect]:
    """The first page, and those others that fit under it. They share what is left over."""
    heights: dict[Page, int] = {}
    spare = box.height() + _GAP
    for page in pages:
        height = page.least_height(box.width()) + _BUTTON.height() + 2 + _GAP
        if height <= spare or not heights:
            heights[page], spare = height, spare - height
    greed = sum(page.greed for page in heights)
    boxes, top = {}, box.top()
    for page, height in heights.items():
        step = height + int(spare * page.greed / greed)
        boxes[page], top = QRect(box.left(), top, box.width(), step - _GAP), top + step
    return boxes


def tool_button(object_name: str, title: str, icon_name: str) -> QToolButton:
    button = named(QToolButton(), object_name, title, title)
    button.setIcon(icon(icon_name))
    button.setIconSize(QSize(16, 16))
    button.setFixedSize(_BUTTON)
    return button
