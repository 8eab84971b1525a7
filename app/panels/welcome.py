"""The first view: bring data, start empty, open a graph, or try an example."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
)

from gradloom.app.panels.widgets import label, named
from gradloom.app.theme import application_icon, icon, theme
from gradloom.core.formats.examples import EXAMPLES, Example

_MOST_COLUMNS = 5
_GAP = 12
_ICONS = {
    "digits": "numeric",
    "spirals": "weather-hurricane",
    "xor": "gate-xor",
    "broken": "wrench-outline",
    "vanishing": "trending-down",
    "unstable": "flash-alert-outline",
    "cnn": "grid",
    "resnet": "debug-step-over",
    "autoencoder": "arrow-collapse-horizontal",
    "vae": "dice-multiple-outline",
    "lstm": "sine-wave",
    "transformer": "eye-outline",
    "newton": "square-root",
}


class Welcome(QScrollArea):
    """It scrolls, so that its cards set no least size for the window."""

    example_chosen = Signal(str)

    def __init__(
        self, import_data: QAction, import_folder: QAction, new: QAction, open_file: QAction
    ) -> None:
        super().__init__(widgetResizable=True)
        page = named(QFrame(), "welcome", "Welcome")
        logo = QLabel()
        logo.setPixmap(application_icon().pixmap(64, 64))
        start = _button("Train on your own data…", "welcome_import", import_data)
        start.setProperty("primary", True)
        buttons = QHBoxLayout()
        buttons.addStretch()
        buttons.addWidget(start)
        buttons.addWidget(_button("Train on a picture folder…", "welcome_folder", import_folder))
        buttons.addWidget(_button("Start with an empty canvas", "welcome_new", new))
        buttons.addWidget(_button("Open a graph…", "welcome_open", open_file))
        buttons.addStretch()
        self._cards = [self._card(example) for example in EXAMPLES.values()]
        self._grid = QGridLayout()
        self._grid.setSpacing(_GAP)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignHCenter)

        center = Qt.AlignmentFlag.AlignHCenter
        tagline = "Draw a neural network, train it at once, and see why it does not learn."
        column = QVBoxLayout(page)
        column.setSpacing(10)
        column.addStretch(2)
        for widget in (logo, label("Gradloom", "title"), label(tagline, "muted")):
            column.addWidget(widget, alignment=center)
        column.addSpacing(14)
        column.addLayout(buttons)
        hint = "You can also drop a table, a folder of pictures or a graph anywhere on this window."
        column.addWidget(label(hint, "muted"), alignment=center)
        column.addSpacing(20)
        column.addWidget(label("Or try an example", "heading"), alignment=center)
        column.addLayout(self._grid)
        column.addStretch(3)
        self._arrange(_MOST_COLUMNS)
        self.setWidget(page)

    def resizeEvent(self, event: QResizeEvent) -> None:
        fitting = (self.width() - 3 * _GAP) // (self._cards[0].width() + _GAP)
        self._arrange(min(max(fitting, 1), _MOST_COLUMNS))
        super().resizeEvent(event)

    def _arrange(self, columns: int) -> None:
        """Each card spans two cells, so that a short last row can be centred."""
        for index, card in enumerate(self._cards):
            row, column = divmod(index, columns)
            indent = max(0, (row + 1) * columns - len(self._cards))
            self._grid.removeWidget(card)
            self._grid.addWidget(card, row, indent + 2 * column, 1, 2)

    def _card(self, example: Example) -> QPushButton:
        card = named(QPushButton(), f"example_{example.name}", example.title)
        card.setAccessibleDescription(example.summary)
        card.setProperty("role", "card")
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        card.setFixedSize(self.fontMetrics().height() * 18, self.fontMetrics().height() * 6)
        picture = QLabel()
        picture.setPixmap(
            icon(_ICONS.get(example.name, "graph-outline"), theme().accent).pixmap(22, 22)
        )
        grid = QGridLayout(card)
        grid.setContentsMargins(14, 12, 12, 6)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(2)
        grid.addWidget(picture, 0, 0)
        grid.addWidget(label(example.title, "strong"), 0, 1)
        summary = label(example.summary, "muted", wrap=True)
        summary.setAlignment(Qt.AlignmentFlag.AlignTop)
        grid.addWidget(summary, 1, 1)
        grid.setColumnStretch(1, 1)
        grid.setRowStretch(1, 1)
        card.clicked.connect(lambda: self.example_chosen.emit(example.name))
        return card


def _button(text: str, object_name: str, action: QAction) -> QPushButton:
    button = named(QPushButton(text), object_name, text)
    button.setProperty("role", "large")
    button.clicked.connect(action.trigger)
    return button
