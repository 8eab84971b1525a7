"""The dialog that asks which pretrained model to open."""

from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import (
    QDialogButtonBox,
    QFormLayout,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.file_choosers import ask_for_folder
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.core.base.errors import FileError
from gradloom.core.exchange.hub.names import CONFIG, HUB_PREFIX, model_folder, repository_name

SUGGESTED = {
    "timm/resnet18.a1_in1k": ("ResNet-18", "Names what a photo shows. Small and quick."),
    "timm/resnet50.a1_in1k": ("ResNet-50", "The same, more accurately."),
    "google/vit-base-patch16-224": ("ViT base", "The same, with a transformer."),
    "facebook/dinov2-small": ("DINOv2 small", "Turns a photo into features to learn from."),
    "sentence-transformers/all-MiniLM-L6-v2": (
        "MiniLM",
        "Turns a text into features to learn from.",
    ),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        "DistilBERT SST-2",
        "Says whether a sentence is positive or negative.",
    ),
    "distilbert/distilgpt2": ("DistilGPT-2", "Continues a text."),
}
_HINT = (
    "Any ResNet, ViT, DINOv2, BERT, DistilBERT or GPT-2 on the Hugging Face Hub. "
    "You see its size before it is downloaded."
)
_NAME = Qt.ItemDataRole.UserRole


class PretrainedDialog(ToolWindow):
    """The dialog that asks for a model. It keeps the name, so that a misspelt one can be mended."""

    chosen = Signal(object)
    """'hf:OWNER/NAME', or the path of a model's folder."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "pretrained_dialog", "Open Pretrained Model", QSize(560, 340))
        self._list = named(QTreeWidget(), "pretrained_list", "Suggested models")
        self._list.setHeaderLabels(["Model", "What it does"])
        self._list.setRootIsDecorated(False)
        self._list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        for name, texts in SUGGESTED.items():
            QTreeWidgetItem(self._list, list(texts)).setData(0, _NAME, name)
        self._name = named(QLineEdit(placeholderText="OWNER/NAME"), "pretrained_name", "Name")
        self._hint = named(label(_HINT, "muted", wrap=True), "pretrained_hint", "About the name")
        standard = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard.Open | standard.Cancel)
        self._open = named(buttons.button(standard.Open), "pretrained_open", "Open")
        folder = QPushButton("From a Folder…", autoDefault=False)
        named(folder, "pretrained_folder", "From a folder", f"One with {CONFIG} and safetensors.")
        buttons.addButton(folder, QDialogButtonBox.ButtonRole.ResetRole)
        form = QFormLayout()
        form.addRow("Name", self._name)
        column = QVBoxLayout(self)
        column.setContentsMargins(14, 14, 14, 12)
        column.setSpacing(10)
        column.addWidget(self._list, 1)
        column.addLayout(form)
        column.addWidget(self._hint)
        column.addWidget(buttons)
        self._list.itemSelectionChanged.connect(self._take_suggestion)
        self._list.itemDoubleClicked.connect(self._open_name)
        self._name.textEdited.connect(self._list.clearSelection)
        self._name.textChanged.connect(self._refresh)
        buttons.accepted.connect(self._open_name)
        buttons.rejected.connect(self.reject)
        folder.clicked.connect(
            lambda: ask_for_folder(self, "Choose a Model's Folder", Path.cwd(), self._open_folder)
        )
        self._list.setCurrentIndex(self._list.model().index(0, 0))

    def _take_suggestion(self) -> None:
        for item in self._list.selectedItems():
            self._name.setText(item.data(0, _NAME))

    def _refresh(self) -> None:
        self._open.setEnabled(bool(self._name.text().strip()))
        self._hint.setText(_HINT)

    def _open_name(self) -> None:
        try:
            name = repository_name(self._name.text())
        except FileError as error:
            self._hint.setText(str(error))
        else:
            self.accept()
            self.chosen.emit(HUB_PREFIX + name)

    def _open_folder(self, folder: Path) -> None:
        if model_folder(folder) is None:
            self._hint.setText(f"'{folder.name}' does not hold a model's {CONFIG} and weights.")
        else:
            self.accept()
            self.chosen.emit(folder)
