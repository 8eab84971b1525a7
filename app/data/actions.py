"""Importing data, and predicting for it."""

from gradloom.app.session.action import Action

IMPORT = Action(
    "import",
    "Import Data…",
    lambda w: w.importing.import_file(),
    ("Ctrl+Shift+I",),
    "table-arrow-left",
    "Import a table or an array file to train on",
    needs_document=False,
)
IMPORT_FOLDER = Action(
    "import_folder",
    "Import Picture Folder…",
    lambda w: w.importing.import_folder(),
    ("Ctrl+Shift+D",),
    help="Import pictures, with a subfolder for each class",
    needs_document=False,
)
IMPORT_OPTIONS = Action(
    "import_options",
    "Import Options…",
    lambda w: w.importing.reopen(),
    help="Change how the imported data is read and prepared",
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
    help="Run the trained model on each picture in a folder",
    is_enabled=lambda w: w.importing.can_predict,
)
