"""The data feature: importing data, choosing it, and asking for predictions on it."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from gradloom.app.data.banner import DataBanner
from gradloom.app.data.chooser import DataChooser
from gradloom.app.data.importing import Importing
from gradloom.app.data.toy_panel import ToyPanel
from gradloom.app.session.session import Session
from gradloom.app.widgets.basics import add_menu_entry
from gradloom.app.widgets.contributions import (
    Action,
    Contribution,
    Embedded,
    Menu,
    Panel,
    Place,
    Slot,
    Submenu,
)
from gradloom.core.data import bring_back_fix
from gradloom.core.data.readers.downloads import DOWNLOADS
from gradloom.core.document.sources import PAINTED, BundledData

_IMPORT = Menu("File", "2_import")
_PREDICT = Menu("Run", "5_predict")


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    importing = Importing(session, parent)
    public_data = QMenu("Import Public Data", parent)
    for name, public in DOWNLOADS.items():
        run = partial(importing.import_public, name)
        add_menu_entry(public_data, f"{public.title}…", "It is downloaded once, if you agree", run)

    def bring_back_rows() -> None:
        if (fix := bring_back_fix(session.workspace.document)) is not None:
            session.fixes.apply(fix)

    toys = ToyPanel(session)

    def paint() -> None:
        if toys.can_paint():
            toys.bring_up()
        else:
            chooser.pick(BundledData(PAINTED))

    chooser = DataChooser(session.workspace, session.data, importing, toys)
    session.painting_requested.connect(paint)
    yield Panel("Data", toys, Place.RIGHT, order=2, applies=toys.applies)
    yield Action(
        "paint_points",
        "Paint Points",
        paint,
        (_IMPORT,),
        icon="brush",
        help="Paint points of your own on the decision map, for the model to tell apart",
    )
    yield Embedded(DataBanner(session.data, importing), Slot.ABOVE_CANVAS)
    yield Embedded(chooser, Slot.DATA_SETTING)
    yield Action(
        "import",
        "Import Data…",
        importing.import_file,
        (
            _IMPORT,
            Menu("toolbar", "1_file"),
        ),
        ("Ctrl+Shift+I",),
        icon="table-arrow-left",
        help="Import a table or an array file to train on",
        needs_document=False,
    )
    yield Action(
        "import_folder",
        "Import Folder…",
        importing.import_folder,
        (_IMPORT,),
        ("Ctrl+Shift+D",),
        help="Import pictures or recordings, with a subfolder for each class",
        needs_document=False,
    )
    yield Submenu(public_data, _IMPORT)
    yield Action(
        "import_options",
        "Import Options…",
        importing.reopen,
        (_IMPORT,),
        help="Change how the imported data is read and prepared",
        is_enabled=lambda: importing.source is not None,
    )
    yield Action(
        "bring_back_rows",
        "Bring Back Left-Out Rows",
        bring_back_rows,
        (_IMPORT,),
        help="Use the rows again that were left out of training",
        is_enabled=lambda: bring_back_fix(session.workspace.document) is not None,
    )
    yield Action(
        "predict",
        "Predict on File…",
        lambda: importing.predict(is_folder=False),
        (
            _PREDICT,
            Menu("toolbar", "5_predict"),
        ),
        ("Ctrl+P",),
        icon="lightbulb-on-outline",
        help="Run the trained model on a new file or folder",
        is_enabled=lambda: importing.can_predict,
        caption="Predict",
        alternative="predict_folder",
    )
    yield Action(
        "predict_folder",
        "Predict on Folder…",
        lambda: importing.predict(is_folder=True),
        (_PREDICT,),
        help="Run the trained model on each picture in a folder",
        is_enabled=lambda: importing.can_predict,
    )
