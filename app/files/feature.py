"""The files feature: opening, saving, recovering and exporting, and the Code panel."""

from collections.abc import Iterator
from functools import cache, partial

from PySide6.QtWidgets import QMenu, QWidget

from gradloom.app.files.code_panel import CodePanel
from gradloom.app.files.exchanging import Exchanging
from gradloom.app.files.files import Files
from gradloom.app.files.pretrained_dialog import PretrainedDialog
from gradloom.app.files.recent import folder_text, forget_files, recent_files, remember_file
from gradloom.app.files.recovery import Recovery
from gradloom.app.session.session import Session
from gradloom.app.system.text import elided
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
from gradloom.core.exchange.files import FORMATS
from gradloom.core.formats.examples import EXAMPLE_PREFIX, EXAMPLES

_OPEN = Menu("File", "1_open")
_SAVE = Menu("File", "3_save")
_EXPORTS = {
    "onnx": "Write the model for other runtimes, and compare its results with these",
    "pytorch": "Write an nn.Module with a training script, and its weights beside it",
    "safetensors": "Write the weights alone, named as in the PyTorch module",
    "neuzephyr": "Write the JSON that NeuZephyr loads",
}
_CODE_WIDTH = 760


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    files = session.guard = Files(parent, session.workspace, session.training)
    recovery = Recovery(session, files)
    exchanging = Exchanging(session, parent, files)
    session.open_requested.connect(files.open_path)
    files.used.connect(remember_file)
    files.imported.connect(remember_file)

    def recover() -> None:
        if not recovery.offer():
            session.workspace.notify("info", "There is no unsaved work to recover.")

    @cache
    def pretrained_dialog() -> PretrainedDialog:
        dialog = PretrainedDialog(parent)
        dialog.chosen.connect(files.open_path)
        return dialog

    code = CodePanel(session.workspace, session.analyst)
    yield Panel("Code", code, Place.RIGHT, order=6, width=_CODE_WIDTH)
    for bar in exchanging.bars:
        yield Embedded(bar, Slot.OVERLAY)
    yield Action(
        "new",
        "New",
        files.new,
        (
            _OPEN,
            Menu("toolbar", "1_file"),
        ),
        ("Ctrl+N",),
        icon="file-outline",
        help="Start an empty document",
        needs_document=False,
    )
    yield Action(
        "open",
        "Open…",
        files.open,
        (
            _OPEN,
            Menu("toolbar", "1_file"),
        ),
        ("Ctrl+O",),
        icon="folder-open-outline",
        help="Open a Gradloom, ONNX or NeuZephyr file",
        needs_document=False,
    )
    yield Action(
        "open_pretrained",
        "Open Pretrained Model…",
        lambda: pretrained_dialog().open(),
        (_OPEN,),
        help="Open a ResNet, ViT, BERT or GPT-2 from the Hugging Face Hub, or from a folder",
        needs_document=False,
    )
    yield Submenu(_recent_menu(session, parent), _OPEN)
    yield Submenu(_examples_menu(session, parent), _OPEN)
    yield Action(
        "recover",
        "Recover Unsaved Work…",
        recover,
        (_OPEN,),
        help="Bring back what was autosaved before a crash",
        needs_document=False,
    )
    yield Action(
        "save",
        "Save",
        files.save,
        (
            _SAVE,
            Menu("toolbar", "1_file", order=1),
        ),
        ("Ctrl+S",),
        icon="content-save-outline",
        help="Save the graph with its weights and runs",
    )
    yield Action(
        "save_as",
        "Save As…",
        files.save_as,
        (_SAVE,),
        ("Ctrl+Shift+S",),
        help="Save under another name",
    )
    for name, help_text in _EXPORTS.items():
        yield Action(
            f"export_{name}",
            f"Export as {FORMATS[name].title}…",
            partial(exchanging.export, name),
            (_SAVE,),
            help=help_text,
            submenu="Export",
        )
    for name in ("onnx", "pytorch"):
        yield Action(
            f"export_generator_{name}",
            f"Export Generator as {FORMATS[name].title}…",
            partial(exchanging.export, name, generator_only=True),
            (_SAVE,),
            help="Write only a VAE's decoder or a GAN's generator, which takes noise",
            is_enabled=lambda: session.workspace.generator is not None,
            submenu="Export",
        )


def _recent_menu(session: Session, parent: QWidget) -> QMenu:
    menu = QMenu("Open Recent", parent)

    def clear() -> None:
        forget_files()
        session.recent_files_cleared.emit()

    def fill() -> None:
        menu.clear()
        paths = recent_files()
        names = [path.name for path in paths]
        for path in paths:
            place = f" – {folder_text(path)}" if names.count(path.name) > 1 else ""
            title = elided(path.name + place, 90)
            add_menu_entry(menu, title, str(path), partial(session.open_requested.emit, path))
        menu.addSeparator()
        add_menu_entry(menu, "Clear the List", "Forget the recent files", clear)
        menu.actions()[-1].setEnabled(bool(paths))

    fill()
    menu.aboutToShow.connect(fill)  # another window may have added to it
    return menu


def _examples_menu(session: Session, parent: QWidget) -> QMenu:
    menu = QMenu("Open Example", parent)
    for name, example in EXAMPLES.items():
        run = partial(session.open_requested.emit, EXAMPLE_PREFIX + name)
        add_menu_entry(menu, example.title, example.summary, run)
    return menu
