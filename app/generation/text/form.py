"""The prompt, and the settings by which its continuation is drawn."""

from PySide6.QtCore import QLocale, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QDoubleSpinBox,
    QGridLayout,
    QPlainTextEdit,
    QSizePolicy,
    QWidget,
)

from gradloom.app.widgets.basics import Counter, label, named, shrink_font
from gradloom.core.generation.decoding import DEFAULT_LENGTH, DEFAULT_TEMPERATURE, Decoding

_LONGEST, _HOTTEST = 5000, 10
_PROMPT_LINES = 2


class PromptField(QPlainTextEdit):
    """Enter submits, and Shift+Enter begins a new line."""

    submitted = Signal()

    def __init__(self) -> None:
        super().__init__(tabChangesFocus=True, placeholderText="Begin a text, and press Enter")
        self.setProperty("role", "prose")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        margin = round(self.document().documentMargin()) + self.frameWidth()
        return QSize(100, _PROMPT_LINES * self.fontMetrics().lineSpacing() + 2 * margin + 2)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
        else:
            self.submitted.emit()


class DecodingForm(QWidget):
    retuned = Signal(float, int)
    """The temperature and top-k."""

    def __init__(self) -> None:
        super().__init__()
        self._temperature = QDoubleSpinBox(
            maximum=_HOTTEST, singleStep=0.1, value=DEFAULT_TEMPERATURE
        )
        self._temperature.setKeyboardTracking(False)
        self._temperature.setLocale(QLocale.c())
        self._top_k, self._length, self._seed = Counter(0), Counter(1, _LONGEST), Counter(-1)
        self._top_k.setSpecialValueText("all")
        self._length.setValue(DEFAULT_LENGTH)
        self._seed.setSpecialValueText("any")
        self._seed.setValue(-1)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        fields: list[tuple[QAbstractSpinBox, str, str]] = [
            (self._temperature, "Temperature", "Higher is more varied. 0 takes the likeliest."),
            (self._top_k, "Top-k", "Draw only from so many of the likeliest tokens."),
            (self._length, "Length", "The most tokens to add."),
            (self._seed, "Seed", "The same seed gives the same text."),
        ]
        for column, (field, title, help_text) in enumerate(fields):
            named(field, f"write_{title.lower().replace('-', '_')}", title, help_text)
            field.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            grid.addWidget(shrink_font(label(title, "muted")), 0, column)
            grid.addWidget(field, 1, column)
            grid.setColumnStretch(column, 1)
        self._temperature.valueChanged.connect(self._retune)
        self._top_k.valueChanged.connect(self._retune)

    def decoding(self) -> Decoding:
        """The settings, with any that is still being typed."""
        for field in (self._temperature, self._top_k, self._length, self._seed):
            field.interpretText()
        seed = None if self._seed.value() < 0 else self._seed.value()
        return Decoding(self._length.value(), self._temperature.value(), self._top_k.value(), seed)

    def _retune(self) -> None:
        self.retuned.emit(self._temperature.value(), self._top_k.value())
