"""The first view: bring data, start empty, open a graph, take a lesson, or try an example."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.files.recent import recent_files
from gradloom.app.session.session import Session
from gradloom.app.system.text import elided, literal
from gradloom.app.widgets.basics import (
    IconLabel,
    clear,
    label,
    lay_out_cards,
    named,
    trigger_action,
)
from gradloom.app.widgets.icons import application_icon, icon
from gradloom.app.widgets.theme import theme
from gradloom.core.formats.examples import EXAMPLE_PREFIX, EXAMPLES, Example

TAGLINE = "Draw a neural network, train it at once, and see why it does not learn."

_MOST_COLUMNS = 5
_MOST_RECENT = 5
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
    "gpt": "feather",
    "text": "message-text-outline",
    "newton": "square-root",
}


class Welcome(QScrollArea):
    """The welcome view. It scrolls, so that its cards set no least size for the window."""

    def __init__(self, session: Session, sections: Sequence[QWidget]) -> None:
        super().__init__(widgetResizable=True)
        self._session = session
        session.recent_files_cleared.connect(self.show_recent)
        page = named(QFrame(), "welcome", "Welcome")
        named(self, "welcome_view", "Welcome")
        logo = IconLabel(64, application_icon())
        start = self._button("Train on your own data…", "welcome_import", "import")
        start.setProperty("primary", True)
        buttons = QHBoxLayout()
        buttons.addStretch()
        buttons.addWidget(start)
        buttons.addWidget(
            self._button("Train on pictures or sounds…", "welcome_folder", "import_folder")
        )
        buttons.addWidget(self._button("Start with an empty canvas", "welcome_new", "new"))
        buttons.addWidget(self._button("Open a graph…", "welcome_open", "open"))
        buttons.addWidget(self._button("Read the guide", "welcome_guide", "guide"))
        buttons.addStretch()
        self._cards = [self._card(example) for example in EXAMPLES.values()]
        self._grid = QGridLayout()
        self._grid.setSpacing(_GAP)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignHCenter)

        center = Qt.AlignmentFlag.AlignHCenter
        column = QVBoxLayout(page)
        column.setSpacing(10)
        column.addStretch(2)
        for widget in (logo, label("Gradloom", "title"), label(TAGLINE, "muted")):
            column.addWidget(widget, alignment=center)
        column.addSpacing(14)
        column.addLayout(buttons)
        hint = "You can also drop a table, a text, a folder, a graph or an ONNX model here."
        column.addWidget(label(hint, "muted"), alignment=center)
        self._recent = QHBoxLayout()
        column.addLayout(self._recent)
        column.addSpacing(10)
        for section in sections:
            column.addWidget(section)
            column.addSpacing(10)
        column.addWidget(label("Or try an example", "heading"), alignment=center)
        column.addLayout(self._grid)
        column.addStretch(3)
        lay_out_cards(self._grid, self._cards, _MOST_COLUMNS)
        self.setWidget(page)

    def show_recent(self) -> None:
        clear(self._recent)
        if paths := recent_files()[:_MOST_RECENT]:
            self._recent.addStretch()
            self._recent.addWidget(label("Recent", "heading"))
            for place, path in enumerate(paths):
                self._recent.addWidget(self._link(path, f"recent_{place}"))
            self._recent.addStretch()

    def showEvent(self, event: QShowEvent) -> None:
        self.show_recent()

    def resizeEvent(self, event: QResizeEvent) -> None:
        fitting = (self.width() - 3 * _GAP) // (self._cards[0].width() + _GAP)
        lay_out_cards(self._grid, self._cards, min(max(fitting, 1), _MOST_COLUMNS))
        super().resizeEvent(event)

    def _link(self, path: Path, object_name: str) -> QToolButton:
        link = named(QToolButton(), object_name, f"Open {path.name}", str(path))
        link.setText(literal(elided(path.name.removesuffix(".gradloom.json"), 26)))
        link.setProperty("role", "link")
        link.setCursor(Qt.CursorShape.PointingHandCursor)
        link.clicked.connect(lambda: self._session.open_requested.emit(path))
        return link

    def _card(self, example: Example) -> QPushButton:
        card = named(QPushButton(), f"example_{example.name}", example.title)
        card.setAccessibleDescription(example.summary)
        card.setProperty("role", "card")
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        card.setFixedSize(self.fontMetrics().height() * 18, self.fontMetrics().height() * 6)
        image = IconLabel(22, icon(_ICONS.get(example.name, "graph-outline"), theme().accent))
        grid = QGridLayout(card)
        grid.setContentsMargins(14, 12, 12, 6)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(2)
        grid.addWidget(image, 0, 0)
        grid.addWidget(label(example.title, "strong"), 0, 1)
        summary = label(example.summary, "muted", wrap=True)
        summary.setAlignment(Qt.AlignmentFlag.AlignTop)
        grid.addWidget(summary, 1, 1)
        grid.setColumnStretch(1, 1)
        grid.setRowStretch(1, 1)
        card.clicked.connect(lambda: self._session.open(EXAMPLE_PREFIX + example.name))
        return card

    def _button(self, text: str, object_name: str, action_id: str) -> QPushButton:
        def trigger() -> None:
            trigger_action(self, action_id)

        button = named(QPushButton(text), object_name, text)
        button.setProperty("role", "large")
        button.clicked.connect(trigger)
        return button
