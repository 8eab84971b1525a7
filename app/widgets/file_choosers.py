"""File dialogs. Each returns at once, and calls back only if a file or folder is chosen."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QLineEdit, QListView, QToolButton, QWidget

from gradloom.app.widgets.icons import icon

DATA_FILTER = (
    "Data (*.csv *.tsv *.txt *.md *.dat *.data *.xlsx *.xlsm *.xls *.ods *.parquet *.npy *.npz "
    "*.gz *.idx *ubyte *.png *.jpg *.jpeg *.wav *.flac *.ogg *.opus *.mp3 *.zip);;All files (*)"
)
# Where the system has no file dialog, Qt's own has black arrows that a dark theme would hide.
_FILE_DIALOG_ICONS = {
    "backButton": "arrow-left",
    "forwardButton": "arrow-right",
    "toParentButton": "arrow-up",
    "newFolderButton": "folder-plus-outline",
    "listModeButton": "view-grid-outline",
    "detailModeButton": "view-list-outline",
}


def ask_for_file(
    parent: QWidget, title: str, folder: Path, name_filter: str, then: Callable[[Path], object]
) -> None:
    dialog = QFileDialog(parent, title, str(folder), name_filter)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    _open_chooser(dialog, then)


def ask_for_files(
    parent: QWidget,
    title: str,
    folder: Path,
    name_filter: str,
    then: Callable[[list[Path]], object],
) -> None:
    dialog = QFileDialog(parent, title, str(folder), name_filter)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.filesSelected.connect(lambda names: then([Path(name) for name in names]))
    _open_chooser(dialog, lambda _: None)


def ask_for_folder(
    parent: QWidget, title: str, folder: Path, then: Callable[[Path], object]
) -> None:
    dialog = QFileDialog(parent, title, str(folder))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    _open_chooser(dialog, then)


def ask_where_to_save(
    parent: QWidget,
    suggested: Path,
    name_filter: str,
    suffix: str,
    then: Callable[[Path], object],
    title: str = "Save As",
) -> None:
    """Ask for a path to write. A name without a suffix gets this one."""
    dialog = QFileDialog(parent, title, str(suggested.parent), name_filter)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(suggested.name)
    _open_chooser(dialog, then)


def _open_chooser(dialog: QFileDialog, then: Callable[[Path], object]) -> None:
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    for object_name, icon_name in _FILE_DIALOG_ICONS.items():
        if (button := dialog.findChild(QToolButton, object_name)) is not None:
            button.setIcon(icon(icon_name))
    _prefer_typed_path(dialog)


def _prefer_typed_path(dialog: QFileDialog) -> None:
    """Make Return take the path that was typed.

    Qt's own dialog selects each folder of a path as it is typed, and never lets go of the one that
    it shows. Return would then enter that folder instead of taking the file.
    """
    field, view = (
        dialog.findChild(QLineEdit, "fileNameEdit"),
        dialog.findChild(QListView, "listView"),
    )
    if field is not None and view is not None:
        field.textEdited.connect(view.selectionModel().clearSelection)
