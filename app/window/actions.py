"""The window's own actions: closing, undo, themes, the layout and help."""

from collections.abc import Iterator
from functools import cache

from PySide6.QtWidgets import QMainWindow

from gradloom.app.session.session import Session
from gradloom.app.system import launcher
from gradloom.app.widgets.contributions import (
    Action,
    ActionHost,
    Contribution,
    Menu,
    Submenu,
)
from gradloom.app.widgets.theme import ThemeChoice, chosen_theme
from gradloom.app.window import desktop
from gradloom.app.window.about import AboutWindow
from gradloom.app.window.command_palette import CommandPalette
from gradloom.app.window.pages import Pages
from gradloom.app.window.presentation import Presentation
from gradloom.app.window.shortcuts_window import ShortcutsWindow
from gradloom.app.window.window_layout import WindowLayout

_WINDOW = Menu("File", "4_window")
_UNDO = Menu("Edit", "1_undo"), Menu("toolbar", "2_edit")
_LOOK = Menu("View", "5_look")
_HELP = Menu("Help", "1_help")
_ABOUT = Menu("Help", "2_about")


def window_actions(
    session: Session,
    window: QMainWindow,
    pages: Pages,
    layout: WindowLayout,
    presentation: Presentation,
) -> Iterator[Contribution]:
    workspace, stack = session.workspace, session.workspace.undo_stack
    # These are made only when they are first wanted.
    shortcuts_window = cache(lambda: ShortcutsWindow(window))
    about_window = cache(lambda: AboutWindow(window))

    def offer_commands() -> None:
        CommandPalette(session, window, pages.canvas if session.has_document else pages).open()

    yield ActionHost(pages.welcome, ("import", "import_folder", "new", "open", "guide"))
    yield Action(
        "new_window",
        "New Window",
        lambda: desktop.open_new_window(workspace),
        (_WINDOW,),
        ("Ctrl+Shift+N",),
        help="Open another editor, which trains apart from this one",
        needs_document=False,
    )
    yield Action(
        "close",
        "Close",
        lambda: session.close_document() if session.has_document else window.close(),
        (_WINDOW,),
        ("Ctrl+W",),
        help="Close the graph; with none open, close the window",
        needs_document=False,
    )
    yield Action(
        "quit",
        "Quit",
        window.close,
        (_WINDOW,),
        ("Ctrl+Q",),
        help="Close this window, after asking about unsaved work",
        needs_document=False,
    )
    yield Action(
        "undo",
        "Undo",
        session.undo,
        _UNDO,
        ("Ctrl+Z",),
        icon="undo",
        help="Take back the last edit, keeping what was learned since",
        is_enabled=stack.canUndo,
        detail=stack.undoText,
    )
    yield Action(
        "redo",
        "Redo",
        session.redo,
        _UNDO,
        ("Ctrl+Shift+Z", "Ctrl+Y"),
        icon="redo",
        help="Make the edit that was undone again",
        is_enabled=stack.canRedo,
        detail=stack.redoText,
    )
    yield _theme("system", "Follow the System", "Be light or dark as the desktop is")
    yield _theme("light", "Light", "Always use the light theme")
    yield _theme("dark", "Dark", "Always use the dark theme")
    yield Submenu(layout.docks.menu(), _LOOK)
    yield Action(
        "reset_layout",
        "Reset Layout",
        layout.reset,
        (_LOOK,),
        help="Show every panel in its usual place",
        is_enabled=lambda: not presentation.is_on,
    )
    yield Action(
        "present",
        "Presentation Mode",
        presentation.toggle,
        (_LOOK,),
        ("F11",),
        help="Fill the screen with the canvas and one panel, in large text. Esc leaves it.",
        is_checked=lambda: presentation.is_on,
    )
    yield Action(
        "commands",
        "Commands…",
        offer_commands,
        (_HELP,),
        ("Ctrl+Shift+P",),
        help="Find and run any command, example, recent file or panel",
        needs_document=False,
    )
    yield Action(
        "shortcuts",
        "Shortcuts and Gestures",
        lambda: shortcuts_window().bring_up(),
        (_HELP,),
        ("Ctrl+/",),
        help="List every key and mouse gesture",
        needs_document=False,
    )
    if launcher.is_offered():
        yield Action(
            "launcher",
            "Show in the Applications Menu",
            lambda: desktop.toggle_launcher(workspace),
            (_ABOUT,),
            help="Add a launcher for Gradloom to your desktop's menu, or take it out",
            needs_document=False,
            is_checked=launcher.is_installed,
        )
    yield Action(
        "about",
        "About Gradloom",
        lambda: about_window().bring_up(),
        (_ABOUT,),
        help="Show the version, and what Gradloom runs on",
        needs_document=False,
    )


def _theme(choice: ThemeChoice, title: str, help_text: str) -> Action:
    return Action(
        f"theme_{choice}",
        title,
        lambda: desktop.switch_theme(choice),
        (_LOOK,),
        help=help_text,
        needs_document=False,
        is_checked=lambda: chosen_theme() == choice,
        submenu="Theme",
    )
