"""Spreads the live redraws over turns of the event loop, so that their times never add up."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

# Long enough for what was redrawn to be painted before the next one begins.
_REST_MILLISECONDS = 12
_THROTTLE_MILLISECONDS = 300


class Pacer(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._waiting: dict[Callable[[], object], None] = {}
        self._rest = QTimer(self, singleShot=True, interval=_REST_MILLISECONDS)
        self._rest.timeout.connect(self._run_next)

    def request(self, *redraws: Callable[[], object]) -> None:
        """Queue redraws. One that is already waiting keeps its place, and runs once."""
        self._waiting.update(dict.fromkeys(redraws))
        if not self._rest.isActive():
            self._rest.start()

    def _run_next(self) -> None:
        redraw = next(iter(self._waiting))
        del self._waiting[redraw]
        try:
            redraw()
        finally:
            if self._waiting:
                self._rest.start()


class Throttle(QTimer):
    """A timer that redraws a moment after the first request, however many come meanwhile."""

    def __init__(
        self,
        parent: QObject,
        redraw: Callable[[], object],
        milliseconds: int = _THROTTLE_MILLISECONDS,
    ) -> None:
        super().__init__(parent, singleShot=True, interval=milliseconds)
        self.timeout.connect(redraw)

    def request(self) -> None:
        if not self.isActive():
            self.start()
