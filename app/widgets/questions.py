"""Message boxes. Each returns at once, so training goes on, and calls back if it is answered."""

from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlsplit

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QInputDialog,
    QMessageBox,
    QWidget,
)

from gradloom.app.widgets.basics import named
from gradloom.app.widgets.icons import icon, severity_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.base.limits import format_bytes
from gradloom.core.data.readers.downloads import DOWNLOADS, mirrors_of
from gradloom.core.exchange.hub.names import HUB_PREFIX, repository_name

Answer = Callable[[], object]


def ask_about_changes(parent: QWidget, name: str, save: Answer, discard: Answer) -> None:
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


def ask_to_download(parent: QWidget, name: str, then: Answer) -> None:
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


def ask_to_download_model(parent: QWidget, spec: str, size: int, then: Answer) -> None:
    _ask(
        parent,
        "Download Model",
        f"Download {repository_name(spec)}?",
        f"It takes {format_bytes(size)}, comes from the Hugging Face Hub, and is kept on this "
        "computer for next time.",
        {"Download": then},
    )


def ask_for_model_name(parent: QWidget, then: Callable[[str], object]) -> None:
    """Ask for a model of the Hub. `then` gets 'hf:' and what was typed."""
    dialog = named(QInputDialog(parent), "model_name", "Model name")
    dialog.setWindowTitle("Pretrained Model")
    dialog.setLabelText("The model's name on the Hugging Face Hub, such as timm/resnet18.a1_in1k:")
    dialog.textValueSelected.connect(
        lambda text: then(HUB_PREFIX + text.strip().removeprefix(HUB_PREFIX))
    )
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def ask_what_for(parent: QWidget, name: str, predict: Answer, train: Answer) -> None:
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


def ask_to_replace(parent: QWidget, names: Sequence[str], replace: Answer) -> None:
    _ask(
        parent,
        "Replace Files",
        f"Replace {' and '.join(names)}?",
        "A PyTorch export is a script with its weights beside it. What is there now would be lost.",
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
    """Open a question whose first answer is the default."""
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


def _open(box: QMessageBox) -> None:
    box.finished.connect(box.deleteLater)
    box.open()
