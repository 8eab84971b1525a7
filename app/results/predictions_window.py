"""The model's answers for a file of new rows or pictures."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtWidgets import (
    QCheckBox,
    QHBoxLayout,
    QPushButton,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.training.controller import TrainingController
from gradloom.app.system.picture_words import FIT_HELP, FITS, PIXELS, PIXELS_HELP
from gradloom.app.system.text import elided
from gradloom.app.widgets.activity import ProgressPage
from gradloom.app.widgets.basics import Dropdown, dialog_button, label, named
from gradloom.app.widgets.file_choosers import ask_where_to_save
from gradloom.app.widgets.text_table import Notes, TextTable
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.engine import EngineWorker
from gradloom.app.workers.import_choices import changed_reading
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
from gradloom.core.data.table import Column, cell_text
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.predictions import Columns, Predictions, predict_file
from gradloom.core.formats.spreadsheet import write_csv

_CSV_FILTER = "CSV tables (*.csv);;All files (*)"


class _InputCells(Sequence[str]):
    """A column of the file. Only the cells that come into view are put into words."""

    def __init__(self, column: Column) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column.values)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return [self[row] for row in range(len(self))[rows]]
        return cell_text(self._column, rows)

    def ranks(self) -> Array:
        return np.where(self._column.is_missing, np.nan, self._column.values)


class PredictionsWindow(ToolWindow):
    def __init__(
        self,
        parent: QWidget,
        training: TrainingController,
        engine: Worker[EngineWorker],
        reader: Worker[DataReader],
    ) -> None:
        super().__init__(parent, "predictions", "Predictions", QSize(820, 520))
        self._training, self._engine, self._reader = training, engine, reader
        self._asked = Path(), ReadOptions()
        self._found: Predictions | None = None
        self._request = Job(self)
        self._progress_page = ProgressPage(self._request, "predict")
        self._table = TextTable("predictions_table", "Predictions")
        self._table.horizontalHeader().setStretchLastSection(True)
        self._table.verticalHeader().hide()
        self._table.allow_sorting()
        self._switch = named(QCheckBox("Probabilities"), "show_probabilities", "Probabilities")
        self._switch.setToolTip("Show and save a column with each class's probability")
        self._warnings = Notes("prediction_warnings", "Warnings")
        self._note = named(label(role="muted", wrap=True), "predictions_note", "Note")
        self._save = named(QPushButton("Save as CSV…", default=True), "save_predictions", "Save")
        self._save.setToolTip("Save the answers in the order of the file, without the inputs")
        close = dialog_button("Close", "close_predictions")
        self._fit = named(Dropdown(FITS.values()), "picture_fit", "Fit", FIT_HELP)
        self._pixels = named(Dropdown(PIXELS.values()), "picture_pixels", "Pixels", PIXELS_HELP)
        self._preparation = QWidget()
        row = QHBoxLayout(self._preparation)
        row.setContentsMargins(0, 0, 0, 0)
        for caption, box in (("Fit", self._fit), ("Pixels", self._pixels)):
            row.addWidget(label(caption))
            row.addWidget(box)
            box.activated.connect(self._on_preparation)
        row.addStretch()
        self._pages = QStackedWidget()
        self._pages.addWidget(self._progress_page)
        self._pages.addWidget(self._table)
        buttons, column = QHBoxLayout(), QVBoxLayout(self)
        buttons.addWidget(self._note, 1)
        buttons.addWidget(self._switch)
        buttons.addWidget(close)
        buttons.addWidget(self._save)
        column.setContentsMargins(14, 14, 14, 12)
        column.setSpacing(10)
        column.addWidget(self._preparation)
        column.addWidget(self._pages, 1)
        column.addWidget(self._warnings)
        column.addLayout(buttons)
        self._switch.toggled.connect(self._on_switch)
        self._save.clicked.connect(self._ask_where_to_save)
        self._progress_page.chosen.connect(self._on_answer)
        for signal in (close.clicked, self._progress_page.activity.cancel_clicked):
            signal.connect(self.reject)
        training.workspace.opened.connect(self.reject)
        self.rejected.connect(self._request.cancel)

    def predict(
        self, path: Path, reading: ReadOptions | None = None, probabilities: bool = False
    ) -> None:
        asked = self._asked = path, reading or ReadOptions()

        def start() -> None:
            if self._asked is asked and self.isVisible():
                document = self._training.workspace.document.without_history()
                predict = partial(predict_file, probabilities=probabilities, is_for_viewing=True)
                reply = self._engine.run(predict, document, *asked)
                self._request.follow(reply, self._show, self._show, "Predicting…")

        self._request.cancel()
        self.setWindowTitle(f"Predictions – {elided(path.name, 80)}")
        self._show(None)
        self.bring_up()
        self._training.fetch_weights(start)

    def _on_answer(self, option: str, value: object) -> None:
        path, reading = self._asked
        self.predict(path, changed_reading(reading, option, value))

    def _on_preparation(self) -> None:
        transform = ImageTransform(list(FITS)[self._fit.currentIndex()])
        pixels = list(PIXELS)[self._pixels.currentIndex()]
        self._on_answer("image_transform", transform.with_pixels(pixels))

    def _show(self, outcome: Predictions | Failure | None) -> None:
        found = self._found = outcome if isinstance(outcome, Predictions) else None
        self._progress_page.explain(outcome if isinstance(outcome, Failure) else None)
        self._pages.setCurrentWidget(self._progress_page if found is None else self._table)
        self._switch.setVisible(found is not None and found.has_classes)
        if found is not None and not found.probabilities:
            self._switch.setChecked(False)
        assumed = None if found is None else found.assumed_transform
        self._preparation.setVisible(assumed is not None)
        if assumed is not None:
            self._fit.setCurrentText(FITS[assumed.fit])
            self._pixels.setCurrentText(PIXELS[assumed.pixels or "0..1"])
        self._fill_table()
        self._warnings.show_notes(() if found is None else found.warnings)
        self._save.setEnabled(found is not None)
        self._note.clear()
        if found is not None:
            answers = found.columns[found.answers[0]]
            count = sum(cell is not None for cell in answers)
            rule = f". By the threshold, {found.threshold}." if found.threshold else ""
            self._note.setText(counted(count, "prediction") + rule)
            self._save.setFocus()
            if answers and answers[0] is None:  # a series, whose forecast is at its end
                self._table.scrollToBottom()

    def _on_switch(self, is_on: bool) -> None:
        if is_on and self._found is not None and not self._found.probabilities:
            self.predict(
                *self._asked, probabilities=True
            )  # too many or too doubtful to come unasked
        else:
            self._fill_table()

    def _answers(self, found: Predictions) -> Columns:
        return found.with_probabilities if self._switch.isChecked() else found.columns

    def _fill_table(self) -> None:
        """The inputs come last, so that the answers are in view however many there are."""
        columns: dict[str, Sequence[object]] = {}
        if (found := self._found) is not None:
            columns |= self._answers(found)
            columns |= {name: _InputCells(column) for name, column in found.inputs.items()}
        self._table.show_columns(columns)

    def _ask_where_to_save(self) -> None:
        def save(path: Path) -> None:
            if self._found is not None:
                self._note.setText(f"Saving {path.name}…")
                self._reader.run(write_csv, self._answers(self._found), path).then(
                    lambda _: self._note.setText(f"Saved {path.name}."),
                    lambda failure: self._note.setText(failure.message),
                )

        data = self._asked[0]
        suggested = data.parent / f"{data.stem}-predictions.csv"
        ask_where_to_save(self, suggested, _CSV_FILTER, "csv", save)
