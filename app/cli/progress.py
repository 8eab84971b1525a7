"""Shows long work on stderr: as bars in a terminal, and as a few lines elsewhere."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from gradloom.app.cli.output import messages, say, warn
from gradloom.app.system.compiling import CompileProgress

_LINES_PER_ACTIVITY = 10


class ProgressView(logging.Handler):
    """The progress display, and the log handler that feeds it the core's progress and warnings."""

    def __init__(self, bars: Progress) -> None:
        super().__init__(logging.INFO)
        self._bars = bars
        self._task = bars.add_task("Preparing", total=None)
        self._last_printed: tuple[str, int] | None = None
        self._compiling = CompileProgress()
        self._compiling_stage: int | None = None

    def show(self, activity: str, text: str, done: int, total: int) -> None:
        stage = activity, _LINES_PER_ACTIVITY * done // max(total, 1)
        if messages.is_interactive:
            self._bars.update(self._task, description=text, completed=done, total=total)
        elif stage != self._last_printed:
            self._last_printed = stage
            say(text)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        elif (progress := getattr(record, "progress", None)) is not None:
            done, total = progress
            activity = record.getMessage()
            if getattr(record, "is_compiling", False):
                self._show_compiling(activity, done, total)
            else:
                text = f"{activity} ({done / max(total, 1):.0%})"
                self.show(activity.split()[0], text, done, total)

    def _show_compiling(self, activity: str, done: int, total: int) -> None:
        self._compiling.update(done, total)
        percent = self._compiling.percent
        stage = _LINES_PER_ACTIVITY * percent // 100
        if messages.is_interactive:
            self.show("compile", activity, percent, 100)
        elif stage != self._compiling_stage:  # even if other lines came between
            self._compiling_stage = stage
            say(f"{activity} ({percent}%)")


@contextmanager
def progress_view(shows_compiling: bool = True) -> Iterator[ProgressView]:
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=messages,
        transient=True,
        redirect_stdout=False,
        disable=not messages.is_interactive,
    )
    view = ProgressView(bars)
    logger = logging.getLogger("gradloom")
    level = logger.level
    logger.setLevel(logging.INFO if shows_compiling else logging.WARNING)
    logger.addHandler(view)
    try:
        with bars:
            yield view
    finally:
        logger.removeHandler(view)
        logger.setLevel(level)
