"""The results feature: what the trained model gets right and wrong, and its predictions."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from gradloom.app.results.panel import ResultsPanel
from gradloom.app.results.predictions_window import PredictionsWindow
from gradloom.app.results.reports import FileReportWindow, FoldsWindow
from gradloom.app.session.data_source import is_there
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Action, Contribution, Menu, Panel, Place
from gradloom.app.widgets.dock import dock_of
from gradloom.app.widgets.file_choosers import DATA_FILTER, ask_for_file, ask_for_folder
from gradloom.core.document.sources import FileData

_EVALUATE = Menu("Run", "5_predict_and_evaluate")


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    workspace, results = session.workspace, ResultsPanel(session)
    predictions = PredictionsWindow(parent, session.training, session.engine, session.reader)
    session.predict_requested.connect(predictions.predict)
    # Each has a board of its own, which the editor's start need not wait for.
    file_window = cache(partial(FileReportWindow, session, parent))
    folds_window = cache(partial(FoldsWindow, session, parent))

    def evaluate(path: Path) -> None:
        file_window().evaluate(path)

    def ask_for_data() -> None:
        """Ask for what the model was trained on: a folder of pictures, or else a file."""
        source = workspace.document.data_source
        origin = source.origin if isinstance(source, FileData) else None
        folder = workspace.folder
        if isinstance(origin, Path) and is_there(origin.parent):
            folder = origin.parent
        if isinstance(origin, Path) and is_there(origin) and origin.is_dir():
            ask_for_folder(parent, "Evaluate on a Folder", folder, evaluate)
        else:
            ask_for_file(parent, "Evaluate on a File", folder, DATA_FILTER, evaluate)

    def open_threshold() -> None:
        dock_of(results).bring_up()
        results.board.pages.open_section("Threshold")

    def is_trained() -> bool:
        return bool(session.training.progress.step) or workspace.document.is_trained

    def can_fold() -> bool:
        data = workspace.data
        return data is not None and workspace.answers_rows and not data.token_counts

    evaluations = (
        Action(
            "evaluate_file",
            "Evaluate on New Data…",
            ask_for_data,
            (_EVALUATE,),
            help="Score the trained model on a file or folder that has the right answers",
            is_enabled=lambda: is_trained() and workspace.answers_rows,
            caption="Evaluate new data…",
        ),
        Action(
            "cross_validate",
            "Cross-Validate…",
            lambda: folds_window().bring_up(),
            (_EVALUATE,),
            help="Train the graph afresh on several splits of the data, and score each",
            is_enabled=can_fold,
            caption="Cross-validate…",
        ),
    )
    session.threshold_requested.connect(open_threshold)
    results.add_links(evaluations)
    yield Panel("Results", results, Place.RIGHT, order=2, applies=lambda: workspace.answers_rows)
    yield from evaluations
    yield Action(
        "choose_threshold",
        "Choose Threshold",
        open_threshold,
        (_EVALUATE,),
        help="Trade missed rows against false alarms, for a model of two classes",
        is_enabled=lambda: workspace.data is not None and workspace.data.classes == 2,
    )
