"""Opening and saving, and undo."""

from typing import TYPE_CHECKING

from gradloom.app.session.action import Action, Groups
from gradloom.app.session.undo import step_through_edits
from gradloom.core.exchange.files import FORMATS

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def _recover(window: "MainWindow") -> None:
    if not window.recovery.offer():
        window.workspace.notify("info", "There is no unsaved work to recover.")


def _export(format_name: str, help_text: str) -> Action:
    return Action(
        f"export_{format_name}",
        f"Export as {FORMATS[format_name].title}…",
        lambda w: w.exchanging.export(format_name),
        help=help_text,
        submenu="Export",
    )


NEW = Action(
    "new",
    "New",
    lambda w: w.files.new(),
    ("Ctrl+N",),
    "file-outline",
    "Start an empty document",
    needs_document=False,
)
OPEN = Action(
    "open",
    "Open…",
    lambda w: w.files.open(),
    ("Ctrl+O",),
    "folder-open-outline",
    "Open a Gradloom, ONNX or NeuZephyr file",
    needs_document=False,
)
RECOVER = Action(
    "recover",
    "Recover Unsaved Work…",
    _recover,
    help="Bring back what was autosaved before a crash",
    needs_document=False,
)
SAVE = Action(
    "save",
    "Save",
    lambda w: w.files.save(),
    ("Ctrl+S",),
    "content-save-outline",
    "Save the graph with its weights and runs",
)
SAVE_AS = Action(
    "save_as",
    "Save As…",
    lambda w: w.files.save_as(),
    ("Ctrl+Shift+S",),
    help="Save under another name",
)
EXPORTS = (
    _export("onnx", "Write the model for other runtimes, and compare its results with these"),
    _export("pytorch", "Write an nn.Module with a training script, and its weights beside it"),
    _export("safetensors", "Write the weights alone, named as in the PyTorch module"),
    _export("neuzephyr", "Write the JSON that NeuZephyr loads"),
)
QUIT = Action(
    "quit",
    "Quit",
    lambda w: w.close(),
    ("Ctrl+Q",),
    help="Close this window, after asking about unsaved work",
    needs_document=False,
)
UNDO = Action(
    "undo",
    "Undo",
    lambda w: step_through_edits(w.training, is_undo=True),
    ("Ctrl+Z",),
    "undo",
    "Take back the last edit, keeping what was learned since",
    is_enabled=lambda w: w.workspace.undo_stack.canUndo(),
)
REDO = Action(
    "redo",
    "Redo",
    lambda w: step_through_edits(w.training, is_undo=False),
    ("Ctrl+Shift+Z", "Ctrl+Y"),
    "redo",
    "Make the edit that was undone again",
    is_enabled=lambda w: w.workspace.undo_stack.canRedo(),
)

OPENING: Groups = ((NEW, OPEN, RECOVER),)
SAVING: Groups = ((SAVE, SAVE_AS, *EXPORTS),)
