"""The list of what a search has found: each section's title, over its page and an excerpt."""

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QPainter
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from gradloom.app.help import manual
from gradloom.app.system.help_addresses import GUIDE
from gradloom.app.widgets.basics import Index, named
from gradloom.app.widgets.theme import theme

_ADDRESS = Qt.ItemDataRole.UserRole
_TITLE = Qt.ItemDataRole.AccessibleTextRole
_EXCERPT = Qt.ItemDataRole.AccessibleDescriptionRole
_MOST_RESULTS = 50
_LINES = 4
_PADDING = 6


class SearchResults(QListWidget):
    chosen = Signal(str)
    """The address of a section."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "help_results", "Search results")
        self.setItemDelegate(_ResultDelegate(self))
        self.currentItemChanged.connect(self._choose)
        self.itemClicked.connect(self._choose)

    def search(self, query: str) -> None:
        self.setCurrentRow(-1)  # or clearing would choose each row in turn
        self.clear()
        for section in manual.search(query)[:_MOST_RESULTS]:
            page = "Guide" if section.page == GUIDE else manual.title_of(section.page)
            result = QListWidgetItem(self)
            result.setData(_ADDRESS, section.address)
            result.setData(_TITLE, section.title)
            result.setData(_EXCERPT, f"{page}: {section.excerpt(query.lower().split()[0])}")

    def choose_next(self) -> None:
        if self.count():
            self.setCurrentRow((self.currentRow() + 1) % self.count())

    def _choose(self, result: QListWidgetItem | None) -> None:
        if result is not None:
            self.chosen.emit(result.data(_ADDRESS))


class _ResultDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, _LINES * option.fontMetrics.height() + 2 * _PADDING)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        area: QRect = option.rect.adjusted(_PADDING, _PADDING, -_PADDING, -_PADDING)
        painter.save()
        painter.setPen(QColor(theme().muted))
        below_title = area.adjusted(0, option.fontMetrics.height(), 0, 0)
        painter.drawText(below_title, Qt.TextFlag.TextWordWrap, index.data(_EXCERPT))
        bold = painter.font()
        bold.setBold(True)
        painter.setFont(bold)
        painter.setPen(QColor(theme().text))
        title = QFontMetrics(bold).elidedText(
            index.data(_TITLE), Qt.TextElideMode.ElideRight, area.width()
        )
        painter.drawText(area, Qt.TextFlag.TextSingleLine, title)
        painter.restore()
