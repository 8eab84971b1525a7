"""Autosave, and the recovery of unsaved work after a crash."""

import time
from functools import partial
from itertools import product
from pathlib import Path

from PySide6.QtCore import QEventLoop, QObject, QTimer

from gradloom.app.files.autosaves import AutosaveOrigin, Autosaves, abandoned
from gradloom.app.files.files import Files
from gradloom.app.session.session import Session
from gradloom.app.session.writing import revision_of, write_in_background, write_now
from gradloom.app.widgets.questions import ask_to_recover
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import LessonProgress
from gradloom.core.formats.disk import stamp_of
from gradloom.core.formats.document_file import load_document, read_document

_CHECK_MILLISECONDS = 2_000
_LAST_WEIGHTS_MILLISECONDS = 2_000
_RETRY_SECONDS = 10
_LONGEST_REST_SECONDS = 60
# A large model rests this many times as long as it took to write, to leave the machine to training.
_REST_FACTOR = 4

_State = tuple[int, LessonProgress]


def _state_of(document: Document) -> _State:
    """It changes whenever there is something new to keep. No journal holds a lesson's progress."""
    return revision_of(document), document.lesson_progress


class Recovery(QObject):
    is_writing: bool

    def __init__(self, session: Session, files: Files) -> None:
        super().__init__(files)
        self._workspace, self._training, self._files = session.workspace, session.training, files
        self._is_asking = False
        self.is_failing = False
        self._start(Autosaves())
        self._timer = QTimer(self, interval=_CHECK_MILLISECONDS)
        self._timer.timeout.connect(partial(self._workspace.pacer.request, self._check))
        self._timer.start()
        self._workspace.opened.connect(self._forget)
        self._workspace.undo_stack.cleanChanged.connect(self._forget_soon_if_saved)
        files.loaded.connect(self.offer)
        files.used.connect(self._outdate)
        session.closed.connect(self._timer.stop)
        session.closed.connect(self._forget)

    def autosave(self) -> None:
        if not self.is_writing and (path := self._next_path()) is not None:
            autosaves, document = self._autosaves, self._workspace.document
            written = partial(self._on_written, autosaves, _state_of(document), time.monotonic())
            write_in_background(
                document, path, written, partial(self._on_failed, autosaves), is_shared=True
            )
            self.is_writing = True

    def autosave_now(self) -> None:
        """Autosave before the process ends, after waiting a moment for the latest weights."""
        if self._training.is_ahead:
            waiting = QEventLoop()
            QTimer.singleShot(_LAST_WEIGHTS_MILLISECONDS, waiting, waiting.quit)
            self._training.fetch_weights(waiting.quit)
            waiting.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        if (path := self._next_path()) is not None:
            failed = partial(self._on_failed, self._autosaves)
            write_now(self._workspace.document, path, lambda _: None, failed, is_shared=True)

    def offer(self, file: Path | None = None) -> bool:
        """Ask about the newest work that a dead window left, of this file or of any."""
        if self._is_asking:
            return True
        for autosaves in abandoned():
            path = autosaves.origin.path
            is_wanted = file is None or (path is not None and path.resolve() == file.resolve())
            if is_wanted and autosaves.claim():
                self._ask(autosaves, file)
                return True
        return False

    def _start(self, autosaves: Autosaves) -> None:
        self._autosaves = autosaves
        self._written_revision: _State | None = None
        self._rest_until = 0.0
        self.is_writing = False

    def _forget(self) -> None:
        self._autosaves.discard()
        self._start(Autosaves())

    def _outdate(self) -> None:
        """Force a new autosave: it says which file it belongs to, and a save has changed that."""
        self._written_revision = None

    def _forget_soon_if_saved(self, is_clean: bool) -> None:
        if is_clean:  # not at once: a save that was overtaken by an edit is clean for an instant
            QTimer.singleShot(0, self, self._forget_if_saved)

    def _forget_if_saved(self) -> None:
        if not self._workspace.is_modified:
            self._forget()

    def _check(self) -> None:
        is_open = self._timer.isActive()  # the window may have closed while this awaited its turn
        if is_open and time.monotonic() >= self._rest_until:
            self.autosave()

    def _next_path(self) -> Path | None:
        """The next autosave's path, or None with nothing new to keep or nowhere to keep it."""
        workspace = self._workspace
        if not workspace.is_modified or _state_of(workspace.document) == self._written_revision:
            return None
        file = None if workspace.path is None else str(workspace.path)
        try:
            return self._autosaves.next_path(
                AutosaveOrigin(workspace.name, file, self._files.stamp)
            )
        except GradloomError as error:
            self._on_failed(self._autosaves, str(error))
            return None

    def _on_written(
        self, autosaves: Autosaves, revision: _State, started: float, _: object
    ) -> None:
        if autosaves is self._autosaves:
            now = time.monotonic()
            # The first write also waits for the writing process to start.
            rest = 0 if self._written_revision is None else _REST_FACTOR * (now - started)
            self._rest_until = now + min(rest, _LONGEST_REST_SECONDS)
            self._written_revision, self.is_writing, self.is_failing = revision, False, False
            autosaves.prune()

    def _on_failed(self, autosaves: Autosaves, message: str) -> None:
        if autosaves is self._autosaves:
            self.is_writing, self._rest_until = False, time.monotonic() + _RETRY_SECONDS
            if not self.is_failing:
                self.is_failing = True
                self._workspace.notify(
                    "warning", f"Autosave is failing, so save your work yourself. {message}"
                )

    def _ask(self, autosaves: Autosaves, file: Path | None) -> None:
        files, origin = self._files, autosaves.origin

        def later() -> None:
            self._is_asking = False
            autosaves.release()

        def recover() -> None:
            later()  # the next question may be cancelled
            files.when_safe(partial(self._recover, autosaves))

        def discard() -> None:
            self._is_asking = False
            autosaves.discard()
            self.offer(file)

        details = (
            "Gradloom ended before it was saved. It was last autosaved, with its weights, on "
            f"{autosaves.written_at:%d %B %Y at %H:%M}."
        )
        if origin.path is not None and stamp_of(origin.path) not in (None, origin.stamp):
            details += " The file has changed since."
        ask_to_recover(files.front, origin.name, details, recover, discard, later)
        self._is_asking = True

    def _recover(self, autosaves: Autosaves) -> None:
        workspace, origin, errors = self._workspace, autosaves.origin, []
        if not autosaves.claim() or not autosaves.newest_first():
            workspace.notify("warning", "Another window has taken over that work.")
            return
        # If no autosave has its weights, the graph alone is better than nothing.
        for needs_weights, path in product((True, False), autosaves.newest_first()):
            try:
                document = load_document(path) if needs_weights else read_document(path)
            except OSError:
                continue
            except GradloomError as error:
                errors.append(str(error))
                continue
            file = None if document.lacks_weights else origin.path  # or Save would lose its weights
            self._files.show(document, origin.name, file, origin.stamp)
            self._start(autosaves)
            workspace.mark_modified()
            message = f"Recovered {origin.name}. Save it to keep it."
            if abandoned():
                message += " More is waiting under Recover Unsaved Work in the File menu."
            if document.lacks_weights:
                message = f"Recovered {origin.name}, but not its weights, whose file is damaged."
            elif errors:
                message = f"The latest autosave is damaged, so an older one was used. {message}"
            workspace.notify("warning" if errors else "info", message)
            return
        autosaves.release()
        workspace.notify("error", f"The autosave of {origin.name} is damaged. {errors[0]}")
