"""The import dialog: what a file holds and how it would be used, all open to change."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.data.import_contents import ImportContents
from gradloom.app.data.import_options import Edit, ImportOptions
from gradloom.app.data.import_start import StartChooser
from gradloom.app.session.data_source import title_of
from gradloom.app.system.text import elided
from gradloom.app.widgets.activity import Activity, ProgressPage
from gradloom.app.widgets.basics import IconLabel, dialog_button, label, named
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.theme import theme
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader, Inspection
from gradloom.app.workers.import_choices import ImportChoices
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.base.errors import DataError
from gradloom.core.data import DataSummary
from gradloom.core.data.readers import downloads

_PREFERRED_SIZE = QSize(1220, 800)
_SCREEN_MARGIN = QSize(40, 70)
_OPTIONS_WIDTH = 270
_FROM_SCRATCH = (
    "Build a Model and Train",
    "Open a new graph that is sized to this data, and start training it.",
)
_FINE_TUNE = "Fine-Tune", "Train the pretrained model on this data."


class ImportDialog(QDialog):
    train_requested = Signal(object, object, object)
    use_requested = Signal(object, object, object)
    """Each with the source, the training settings that split it, and its summary."""

    def __init__(
        self,
        parent: QWidget,
        reader: Worker[DataReader],
        choices: ImportChoices,
        start: StartChooser,
        *,
        has_graph: bool,
    ) -> None:
        super().__init__(parent)
        named(self, "import_dialog", "Import data")
        self.setWindowTitle(f"Import Data – {elided(title_of(choices.origin), 80)}")
        self._reader, self._start = reader, start
        self._choices = self._seen_choices = choices
        self._seen: Inspection | None = None
        self._seen_start = start.start, start.pretrained
        self._wanted: QPushButton | None = None
        self._start_again: Callable[[], object] = self.read
        self._request = Job(self)
        self._progress_page = ProgressPage(self._request, "import")
        self._contents = ImportContents(self._change, start)
        self._options = ImportOptions(self._change)
        self._pages = QStackedWidget()
        self._pages.addWidget(self._progress_page)
        self._pages.addWidget(self._contents)
        self._sign = IconLabel(18)
        self._verdict = named(label(wrap=True), "import_summary", "Summary")
        self._activity = Activity(self._request, "update_progress")
        self._use = named(
            QPushButton("Use with Current Graph", autoDefault=False),
            "use_data",
            "Use with the current graph",
            "Fit the open graph's Inputs to this data. It can be undone.",
        )
        self._train = QPushButton(default=True)
        self._lay_out()
        self._use.setVisible(has_graph)
        self._use.clicked.connect(lambda: self._go_on(self._use))
        self._train.clicked.connect(lambda: self._go_on(self._train))
        self._progress_page.chosen.connect(self._on_answer)
        self._progress_page.activity.cancel_clicked.connect(self._go_back)
        self._activity.cancel_clicked.connect(self._go_back)
        self._request.updated.connect(self._show_one_progress)
        start.chosen.connect(self._on_start_chosen)
        start.given_up.connect(self._on_start_given_up)
        start.request.updated.connect(self._name_train_button)
        self.finished.connect(self._clean_up)
        self.setSizeGripEnabled(True)
        self.resize(_PREFERRED_SIZE.boundedTo(parent.screen().availableSize() - _SCREEN_MARGIN))

    def read(self) -> None:
        self._progress_page.explain(None)
        activity = "Reading the data…" if self._seen is None else "Updating…"
        reply = self._reader.call(DataReader.inspect, self._choices)
        self._request.follow(reply, self._on_inspected, self._on_failed, activity)

    def download(self, name: str) -> None:
        self._start_again = lambda: self.download(name)
        self._progress_page.explain(None)
        reply = self._reader.run(downloads.download, name)
        self._request.follow(reply, lambda _: self.read(), self._on_failed, "Downloading…")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Let Return in a field end the typing, not the dialog."""
        is_typing = isinstance(self.focusWidget(), QLineEdit | QAbstractSpinBox)
        if not is_typing or event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)

    def _lay_out(self) -> None:
        self._side = QScrollArea(widgetResizable=True)
        self._side.setWidget(self._options)
        self._side.setFixedWidth(_OPTIONS_WIDTH)
        self._side.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        cancel = dialog_button("Cancel", "cancel_import")
        cancel.clicked.connect(self.reject)
        body, footer, column = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        body.setSpacing(18)
        body.addWidget(self._pages, 1)
        body.addWidget(self._side)
        footer.setSpacing(8)
        footer.addWidget(self._sign)
        footer.addWidget(self._verdict, 1)
        for widget in (self._activity, cancel, self._use, self._train):
            footer.addWidget(widget)
        column.setContentsMargins(16, 14, 14, 12)
        column.setSpacing(12)
        column.addLayout(body, 1)
        column.addLayout(footer)
        self._side.hide()
        self._show_verdict(None)

    def _change(self, edit: Edit) -> None:
        if self.isVisible() and (choices := edit(self._choices)) != self._choices:
            if (pretrained := self._start.pretrained) is not None:
                with suppress(DataError):  # the verdict says why it does not fit
                    choices = replace(choices, reading=pretrained.reading(choices.reading))
            self._choices = choices
            self.read()

    def _on_answer(self, option: str, value: object) -> None:
        self._choices = self._choices.with_reading(option, value)
        self.read()

    def _on_inspected(self, seen: Inspection) -> None:
        is_first = self._pages.currentWidget() is not self._contents
        self._start.serve(seen)
        if self._seen is None:
            self._start.suggest(self._choices.origin)
        self._seen, self._seen_choices = seen, self._choices
        self._seen_start = self._start.start, self._start.pretrained
        self._contents.refresh(seen)
        self._options.refresh(self._choices, seen)
        self._pages.setCurrentWidget(self._contents)
        self._side.show()
        self._show_verdict(self._outcome(seen))
        if is_first:
            self._contents.focus_target()
        wanted, self._wanted = self._wanted, None
        if wanted is not None:
            self._go_on(wanted)

    def _on_start_chosen(self) -> None:
        """Read pictures and texts as the model takes them, or as if none had been chosen."""
        reading = replace(self._choices.reading, image_shape=None, image_transform=None)
        if (pretrained := self._start.pretrained) is not None:
            reading = pretrained.reading(reading)
        tokenizer = pretrained.tokenizer if pretrained else None
        self._choices = replace(self._choices, reading=reading, tokenizer=tokenizer)
        self.read()

    def _on_start_given_up(self) -> None:
        self._wanted = None
        if self._seen is not None:
            self._show_verdict(self._outcome(self._seen))

    def _outcome(self, seen: Inspection) -> DataSummary | str:
        """The summary, or why the choices or the pretrained model cannot work."""
        if self._start.pretrained is not None and isinstance(seen.outcome, DataSummary):
            try:
                self._start.pretrained.require_fit(seen.outcome)
            except DataError as error:
                return str(error)
        return seen.outcome

    def _on_failed(self, failure: Failure) -> None:
        self._wanted = None
        self._progress_page.explain(replace(failure, message=self._cause(failure.message)))
        self._options.refresh(self._choices, self._seen)
        self._side.setVisible(isinstance(self._choices.origin, Path))
        self._pages.setCurrentWidget(self._progress_page)
        self._show_verdict(None)
        if failure.choices:
            return
        if self._seen is None:
            self._progress_page.offer("Try Again", self._start_again)
        else:
            self._progress_page.offer("Take Back the Change", self._go_back)

    def _go_back(self) -> None:
        """Return to the last choices that could be read."""
        self._request.cancel()
        self._choices, self._wanted = self._seen_choices, None
        self._start.go_back(*self._seen_start)
        if self._seen is None:
            self.reject()
        else:
            self._on_inspected(self._seen)

    def _show_one_progress(self) -> None:
        if self._pages.currentWidget() is self._progress_page:
            self._activity.hide()

    def _show_verdict(self, outcome: DataSummary | str | None) -> None:
        works = isinstance(outcome, DataSummary)
        sign = icon("check-circle", theme().series[2]) if works else severity_icon("warning")
        self._sign.show_icon(sign)
        self._sign.setVisible(outcome is not None)
        if isinstance(outcome, DataSummary):
            self._verdict.setText(_sentence(outcome))
        else:
            self._verdict.setText(elided(self._cause(outcome or ""), 400))
        pretrained = self._start.pretrained
        said: tuple[str, ...] = ()
        if pretrained is not None and isinstance(outcome, DataSummary):
            said = pretrained.description(outcome), *pretrained.notes_on(outcome)
        self._start.say(" ".join(said))
        self._use.setEnabled(works and (pretrained is None or self._start.is_open_model))
        self._train.setEnabled(works)
        self._name_train_button()

    def _name_train_button(self) -> None:
        caption, tip = _FINE_TUNE if self._start.is_pretrained else _FROM_SCRATCH
        self._train.setText(caption)
        named(self._train, "build_and_train", caption, tip)
        goes_on = self._start.is_already_tuned and not self._start.is_pretrained
        (self._use if goes_on else self._train).setDefault(True)

    def _cause(self, message: str) -> str:
        """The failure without the file's name, which the dialog's title already gives."""
        return message.split(f"'{self._choices.origin}'. ", 1)[-1]

    def _go_on(self, button: QPushButton) -> None:
        """Act on the button that was pressed.

        A press that comes while the last change is being worked out waits for it.
        """
        button.setFocus()  # commits a value that is still being typed
        seen = self._seen
        if self._request.is_waiting or self._start.request.is_waiting:
            self._wanted = button
        elif seen is not None and button.isEnabled() and isinstance(seen.outcome, DataSummary):
            signal = self.train_requested if button is self._train else self.use_requested
            signal.emit(seen.source, self._choices.settings_for(seen.source), seen.outcome)

    def _clean_up(self) -> None:
        self._request.cancel()
        self._start.request.cancel()
        self._reader.call(DataReader.forget)
        self.deleteLater()


def _sentence(summary: DataSummary) -> str:
    sizes = zip(
        summary.token_counts or summary.split_sizes, ("train", "validate", "test"), strict=True
    )
    split = ", ".join(f"{size:,} to {use}" for size, use in sizes if size)
    return f"{summary.description.removeprefix(f'{summary.title}: ')} · {split}"
