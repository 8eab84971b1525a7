"""Each question returns at once, and calls back only if it is answered. Training goes on."""

from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QFileDialog,
    QLineEdit,
    QListView,
    QMessageBox,
    QToolButton,
    QWidget,
)

from gradloom.app.theme import icon, severity_icon, theme
from gradloom.app.widgets.basics import named
from gradloom.core.data.downloads import DOWNLOADS, mirrors_of
from gradloom.core.limits import format_bytes

Answer = Callable[[], object]

DATA_FILTER = (
    "Data (*.csv *.tsv *.txt *.dat *.data *.xlsx *.xlsm *.xls *.ods *.parquet *.npy *.npz *.gz "
    "*.idx *ubyte *.png *.jpg *.jpeg);;All files (*)"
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
    """A name without a suffix gets this one."""
    dialog = QFileDialog(parent, title, str(suggested.parent), name_filter)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(suggested.name)
    _open_chooser(dialog, then)


def ask_about_changes(
    parent: QWidget, name: str, save: Callable[[], object], discard: Callable[[], object]
) -> None:
    button = QMessageBox.StandardButton
    box = _message_box(
        parent,
        "Unsaved Changes",
        f"Save the changes to {name}?",
        "Edits and trained weights that are not saved will be lost.",
        is_warning=True,
    )
    box.setStandardButtons(button.Save | button.Discard | button.Cancel)
    box.setDefaultButton(button.Save)

    def answer(result: int) -> None:
        if result == button.Save:
            save()
        elif result == button.Discard:
            discard()

    box.finished.connect(answer)
    _open(box)


def ask_to_download(parent: QWidget, name: str, then: Callable[[], object]) -> None:
    public = DOWNLOADS[name]
    hosts = " or ".join(urlsplit(mirror).netloc for mirror in mirrors_of(name))
    _ask(
        parent,
        "Download Data",
        f"Download {public.title}?",
        f"{public.summary}\n\nIt takes {format_bytes(public.size)}, comes from {hosts}, "
        "and is kept on this computer for next time.",
        {"Download": then},
    )


def ask_what_for(
    parent: QWidget, name: str, predict: Callable[[], object], train: Callable[[], object]
) -> None:
    _ask(
        parent,
        "Predict or Import",
        f"What should be done with {name}?",
        "The trained model can predict on it, or it can be imported as data to train on.",
        {"Predict": predict, "Import…": train},
    )


def ask_about_newer_file(
    parent: QWidget, name: str, save_as: Answer, overwrite: Answer, reload: Answer
) -> None:
    _ask(
        parent,
        "File Changed",
        f"{name} has changed on disk since you opened or saved it.",
        "Save As keeps both versions. Overwrite loses the one on disk, and Reload loses yours.",
        {"Save As…": save_as, "Overwrite": overwrite, "Reload": reload},
        is_warning=True,
    )


def ask_to_save_elsewhere(parent: QWidget, name: str, reason: str, save_as: Answer) -> None:
    _ask(
        parent,
        "Not Saved",
        f"{name} could not be saved.",
        f"{reason}\n\nNothing on disk has changed, and your work is still open.",
        {"Save As…": save_as},
        is_warning=True,
    )


def ask_to_replace_weights(parent: QWidget, name: str, replace: Answer) -> None:
    _ask(
        parent,
        "Replace Weights",
        f"Replace {name}?",
        "The module's weights are written beside it under that name, and such a file exists.",
        {"Replace": replace},
        is_warning=True,
    )


def ask_to_recover(
    parent: QWidget, name: str, details: str, recover: Answer, discard: Answer, later: Answer
) -> None:
    box = _ask(
        parent,
        "Recover Unsaved Work",
        f"Recover the unsaved work on {name}?",
        details,
        {"Recover": recover, "Discard": discard},
        otherwise=later,
    )
    box.button(QMessageBox.StandardButton.Cancel).setText("Later")


def _ask(
    parent: QWidget,
    title: str,
    question: str,
    details: str,
    answers: Mapping[str, Answer],
    otherwise: Answer = lambda: None,
    is_warning: bool = False,
) -> QMessageBox:
    """The first answer is the default."""
    box = _message_box(parent, title, question, details, is_warning)
    buttons = {text: box.addButton(text, QMessageBox.ButtonRole.AcceptRole) for text in answers}
    box.addButton(QMessageBox.StandardButton.Cancel)
    box.setDefaultButton(next(iter(buttons.values())))

    def answer() -> None:
        chosen = (answers[t] for t, button in buttons.items() if button is box.clickedButton())
        next(chosen, otherwise)()

    box.finished.connect(answer)
    _open(box)
    return box


def _message_box(
    parent: QWidget, title: str, question: str, details: str, is_warning: bool
) -> QMessageBox:
    box = named(QMessageBox(parent), "question", title)
    box.setWindowTitle(title)
    sign = severity_icon("warning") if is_warning else icon("help-circle", theme().accent)
    box.setIconPixmap(sign.pixmap(36, 36))
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(question)
    box.setInformativeText(details)
    return box


def _open_chooser(dialog: QFileDialog, then: Callable[[Path], object]) -> None:
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    _open(dialog)
    for object_name, icon_name in _FILE_DIALOG_ICONS.items():
        if (button := dialog.findChild(QToolButton, object_name)) is not None:
            button.setIcon(icon(icon_name))
    _prefer_typed_path(dialog)


def _prefer_typed_path(dialog: QFileDialog) -> None:
    """Qt's own dialog selects each folder of a path as it is typed, and never lets go of the one
    that it shows. Return would then enter that folder instead of taking the file."""
    field, view = (
        dialog.findChild(QLineEdit, "fileNameEdit"),
        dialog.findChild(QListView, "listView"),
    )
    if field is not None and view is not None:
        field.textEdited.connect(view.selectionModel().clearSelection)


def _open(dialog: QDialog) -> None:
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
