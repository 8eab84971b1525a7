"""Importing data, and predicting for it."""

from typing import TYPE_CHECKING

from gradloom.app.actions.action import Action

if TYPE_CHECKING:
    pass


IMPORT = Action(
    "import",
    "Import Data…",
    lambda w: w.importing.import_file(),
    ("Ctrl+Shift+I",),
    "table-arrow-left",
    needs_document=False,
)
IMPORT_FOLDER = Action(
    "import_folder",
    "Import Picture Folder…",
    lambda w: w.importing.import_folder(),
    ("Ctrl+Shift+D",),
    needs_document=False,
)
IMPORT_OPTIONS = Action(
    "import_options",
    "Import Options…",
    lambda w: w.importing.reopen(),
    is_enabled=lambda w: w.importing.source is not None,
)
PREDICT = Action(
    "predict",
    "Predict on File…",
    lambda w: w.importing.predict(is_folder=False),
    ("Ctrl+P",),
    "lightbulb-on-outline",
    "Run the trained model on a new file or folder",
    lambda w: w.importing.can_predict,
)
PREDICT_FOLDER = Action(
    "predict_folder",
    "Predict on Folder…",
    lambda w: w.importing.predict(is_folder=True),
    is_enabled=lambda w: w.importing.can_predict,
)
