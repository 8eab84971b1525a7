"""Messages that float at the foot of the canvas and never ask for an answer."""

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer
from PySide6.QtWidgets import QFrame, QHBoxLayout, QToolButton, QWidget

from gradloom.app.widgets.basics import IconLabel, label, named
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.core.analysis.findings import Severity

_WIDEST = 640
_MARGIN = 12
_MILLISECONDS = {"info": 4_000, "warning": 10_000}


class Notice(QFrame):
    """The latest message. An error stays until it is closed or the user moves on."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        named(self, "notice", "Notice")
        self._host = parent
        self._clearance = 0
        self._icon = IconLabel(18)
        self._text = label(wrap=True)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        close = named(QToolButton(), "close_notice", "Close the notice")
        close.setIcon(icon("close"))
        close.clicked.connect(self.hide)
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 6, 6, 6)
        row.addWidget(self._icon)
        row.addWidget(self._text, 1)
        row.addWidget(close)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.hide)
        parent.installEventFilter(self)
        self.hide()

    @property
    def message(self) -> str:
        return "" if self.isHidden() else self._text.text()

    def announce(self, severity: Severity, message: str) -> None:
        self._icon.show_icon(severity_icon(severity))
        self._text.setText(message)
        self.setAccessibleDescription(message)
        self.setProperty("severity", severity)
        self.style().polish(self)
        self._timer.stop()
        if severity in _MILLISECONDS:
            self._timer.start(_MILLISECONDS[severity])
        self.show()
        self.raise_()
        self._place()

    def keep_above(self, height: int) -> None:
        self._clearance = height
        self._place()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _place(self) -> None:
        one_line = self.fontMetrics().horizontalAdvance(self._text.text()) + 90
        width = min(one_line, _WIDEST, self._host.width() - 2 * _MARGIN)
        left = (self._host.width() - width) // 2
        height = self.heightForWidth(width)
        top = self._host.height() - self._clearance - height - _MARGIN // 3
        self.setGeometry(left, top, width, height)


class Callout(QFrame):
    """A label that follows the mouse with the reason why a gesture cannot end there."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        named(self, "callout", "Why not")
        self._host = parent
        self.text = label(wrap=True)
        row = QHBoxLayout(self)
        row.setContentsMargins(8, 5, 8, 5)
        row.addWidget(self.text)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_at(self, point: QPoint, text: str | None) -> None:
        self.setVisible(text is not None)
        if text is not None:
            self.text.setText(text)
            width = min(self.fontMetrics().horizontalAdvance(text) + 24, _WIDEST // 2)
            height = self.heightForWidth(width)
            left = min(point.x() + _MARGIN, self._host.width() - width)
            top = min(point.y() + 2 * _MARGIN, self._host.height() - height)
            self.setGeometry(max(0, left), max(0, top), width, height)
