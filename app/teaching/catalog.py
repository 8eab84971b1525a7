"""The lessons that ship with Gradloom, as cards and as a menu, with the finished ones marked."""

from functools import partial

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QMenu, QPushButton, QSizePolicy, QVBoxLayout, QWidget

from gradloom.app.session.session import Session
from gradloom.app.system.preferences import preferences, recall_switch
from gradloom.app.system.text import literal
from gradloom.app.widgets.basics import add_menu_entry, label, lay_out_cards, named
from gradloom.app.widgets.icons import icon, tone_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.document.lesson import Lesson
from gradloom.core.formats.lessons import LESSON_PREFIX, LessonInfo, list_lessons

_MOST_COLUMNS = 5
_GAP = 12
_CARD_LINES = 18
"""A card's width, in heights of a line."""


class Catalog(QObject):
    """The lessons in their order, and which of them this user has finished."""

    updated = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.lessons = list_lessons()

    def entry_of(self, lesson: Lesson) -> LessonInfo | None:
        """The shipped lesson that a document began as, under whatever name it was saved."""
        same = (entry for entry in self.lessons if entry.title == lesson.title)
        return next(same, None) if lesson.kind == "lesson" else None

    def after(self, entry: LessonInfo) -> LessonInfo | None:
        return next(iter(self.lessons[self.lessons.index(entry) + 1 :]), None)

    def is_finished(self, entry: LessonInfo) -> bool:
        return recall_switch(f"finished_lessons/{entry.name}", default=False)

    def mark_finished(self, entry: LessonInfo) -> None:
        if not self.is_finished(entry):
            preferences().setValue(f"finished_lessons/{entry.name}", True)
            self.updated.emit()

    def open(self, entry: LessonInfo) -> None:
        self._session.open_requested.emit(LESSON_PREFIX + entry.name)


def lessons_menu(catalog: Catalog, parent: QWidget) -> QMenu:
    menu = QMenu("Lessons", parent)

    def fill() -> None:
        menu.clear()
        for number, entry in enumerate(catalog.lessons, 1):
            title = f"{number}. {entry.title}" + "  ✓" * catalog.is_finished(entry)
            add_menu_entry(menu, title, entry.summary, partial(catalog.open, entry))

    fill()
    menu.aboutToShow.connect(fill)  # one may have been finished in another window
    return menu


class LessonCards(QWidget):
    """The welcome view's list of lessons. The first that is not finished stands out."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        self._catalog = catalog
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._heading = label(role="heading")
        self._cards = [self._card(entry) for entry in catalog.lessons]
        self._grid = QGridLayout()
        self._grid.setSpacing(_GAP)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(10)
        column.addWidget(self._heading, alignment=Qt.AlignmentFlag.AlignHCenter)
        column.addLayout(self._grid)
        lay_out_cards(self._grid, self._cards, _MOST_COLUMNS)

    def showEvent(self, event: QShowEvent) -> None:
        finished = [self._catalog.is_finished(entry) for entry in self._catalog.lessons]
        count = f"{sum(finished)} of {len(finished)} finished"
        self._heading.setText(
            f"Lessons: {count}" if any(finished) else "New to this? Take a lesson"
        )
        for place, (card, is_finished) in enumerate(zip(self._cards, finished, strict=True)):
            is_next = not is_finished and all(finished[:place])
            sign = "play-circle" if is_next else "circle-outline"
            color = theme().accent if is_next else theme().faint
            card.setIcon(tone_icon("good") if is_finished else icon(sign, color))
            title = f"{place + 1}. {self._catalog.lessons[place].title}"
            card.setText(literal(f" {title}"))
            card.setAccessibleName(f"Lesson {title}" + ", finished" * is_finished)
        widest = max((card.sizeHint().width() for card in self._cards), default=0)
        for card in self._cards:
            card.setFixedWidth(max(widest, self.fontMetrics().height() * _CARD_LINES))
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        if self._cards:
            fitting = (self.width() + _GAP) // (self._cards[0].width() + _GAP)
            rows = -(-len(self._cards) // min(max(fitting, 1), _MOST_COLUMNS))
            columns = -(-len(self._cards) // rows)  # so that the rows are about equally long
            lay_out_cards(self._grid, self._cards, columns)

    def _card(self, entry: LessonInfo) -> QPushButton:
        card = named(QPushButton(), f"lesson_{entry.name}", entry.title, entry.summary)
        card.setProperty("role", "lesson")
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        card.clicked.connect(lambda: self._catalog.open(entry))
        return card
