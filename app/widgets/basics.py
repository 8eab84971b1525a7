"""Labels, hints, and the names by which tests and screen readers find a widget."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QIcon, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QGridLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QMenu,
    QPushButton,
    QSpinBox,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QWidget,
)

from gradloom.app.system.text import literal, tooltip

Widget = TypeVar("Widget", bound=QWidget)

Index = QModelIndex | QPersistentModelIndex

SMALL_TEXT = 0.88
"""The size of a plot's labels, as a share of the usual."""
LARGEST_INT = 2**31 - 1
"""The most that Qt counts to, in a spin box or in the length of a field."""
_WIDEST_LIST = 480


def named(widget: Widget, object_name: str, spoken: str, help_text: str = "") -> Widget:
    widget.setObjectName(object_name)
    widget.setAccessibleName(spoken)
    if help_text:
        widget.setToolTip(tooltip(help_text))
        widget.setAccessibleDescription(help_text)
    return widget


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """A plain-text label. The style sheet gives each role its look."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    return widget


def dialog_button(text: str, object_name: str, help_text: str = "") -> QPushButton:
    """A named button that does not become its dialog's default when it has the focus."""
    return named(QPushButton(text, autoDefault=False), object_name, text.strip(), help_text)


def trigger_action(host: QWidget, action_id: str) -> None:
    """Run the action with this id, from among those that the window has given to `host`."""
    next(a for a in host.actions() if a.objectName() == f"action_{action_id}").trigger()


def placeholder(text: str) -> QLabel:
    """A label that says what will appear in an empty panel."""
    widget = label(text, "muted", wrap=True)
    widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
    widget.setMargin(16)
    return widget


def shrink_font(widget: Widget) -> Widget:
    font = widget.font()
    font.setPointSizeF(font.pointSizeF() * SMALL_TEXT)
    widget.setFont(font)
    return widget


def show_text(field: QLineEdit, text: str) -> None:
    """Set a field's text, but spare typing, and the cursor and selection in text that stays."""
    if not field.isModified() and text != field.text():
        field.setText(text)
        field.setCursorPosition(0)  # a long value shows its start


def clear(layout: QLayout) -> None:
    while (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()  # one of its own signals may have led here


def lay_out_cards(grid: QGridLayout, cards: Sequence[QWidget], columns: int) -> None:
    """Each takes two cells, so that a short last row can be centred."""
    for index, card in enumerate(cards):
        row, column = divmod(index, columns)
        indent = max(0, (row + 1) * columns - len(cards))
        grid.removeWidget(card)
        grid.addWidget(card, row, indent + 2 * column, 1, 2)


class IconLabel(QWidget):
    """An icon on its own. Unlike a label's pixmap, it follows the theme and the screen's scale."""

    def __init__(self, size: int, icon: QIcon | None = None) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self._icon = icon or QIcon()

    def show_icon(self, icon: QIcon) -> None:
        self._icon = icon
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())


class Dropdown(QComboBox):
    """A combo box. Listen to `activated`, which only the user causes."""

    def __init__(self, options: Iterable[str] = ()) -> None:
        super().__init__()
        self.addItems(list(options))
        self.setItemDelegate(QStyledItemDelegate(self))  # the default ignores the style sheet
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMaxVisibleItems(16)

    def show_options(self, options: Sequence[str], index: int) -> None:
        """Replace the entries and the choice, unless the user has the list open."""
        if not self.view().isVisible():
            if list(options) != [self.itemText(place) for place in range(self.count())]:
                self.clear()
                self.addItems(options)
            self.setCurrentIndex(index)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling a panel must not edit the document

    def showPopup(self) -> None:
        """Open the list as wide as its entries, however narrow the box."""
        view = self.view()
        wanted = view.sizeHintForColumn(0) + view.verticalScrollBar().sizeHint().width()
        view.setMinimumWidth(min(wanted, _WIDEST_LIST))
        super().showPopup()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Elide a long entry, which Qt would cut off in the middle of a letter."""
        if self.isEditable() or self.currentIndex() < 0:
            super().paintEvent(event)
            return
        option, box = QStyleOptionComboBox(), QStyle.ComplexControl.CC_ComboBox
        self.initStyleOption(option)
        field = self.style().subControlRect(
            box, option, QStyle.SubControl.SC_ComboBoxEditField, self
        )
        option.currentText = self.fontMetrics().elidedText(
            option.currentText, Qt.TextElideMode.ElideRight, field.width()
        )
        with (painter := QStylePainter(self)):
            painter.drawComplexControl(box, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class Counter(QSpinBox):
    """An integer spin box. `valueChanged` comes from the user alone if `show_value` sets it."""

    def __init__(self, minimum: int | None = None, maximum: int = LARGEST_INT) -> None:
        super().__init__()
        self.setKeyboardTracking(False)
        self.setAccelerated(True)
        self._limits = -LARGEST_INT if minimum is None else minimum, maximum
        self.setRange(*self._limits)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def show_value(self, value: int) -> None:
        """Show a value, even a file's outside the limits, which must be seen to be fixed."""
        value = min(max(value, -LARGEST_INT), LARGEST_INT)
        if value != self.value():
            self.blockSignals(True)
            self.setRange(min(value, self._limits[0]), max(value, self._limits[1]))
            self.setValue(value)
            self.blockSignals(False)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()


def add_menu_entry(menu: QMenu, title: str, help_text: str, run: Callable[[], object]) -> None:
    """Add an entry that is no declared action, such as a recent file."""
    entry = menu.addAction(literal(title))
    entry.setWhatsThis(help_text)
    entry.setMenuRole(entry.MenuRole.NoRole)  # or macOS would move a file named 'about'
    entry.triggered.connect(lambda: run())
