"""Windows, the look of the editor, and help."""

from gradloom.app.session.action import Action, Groups
from gradloom.app.system import launcher
from gradloom.app.widgets.theme import ThemeChoice, chosen_theme
from gradloom.app.window import desktop
from gradloom.app.window.about import AboutWindow
from gradloom.app.window.command_palette import CommandPalette
from gradloom.app.window.shortcuts_window import ShortcutsWindow


def _theme(choice: ThemeChoice, title: str, help_text: str) -> Action:
    return Action(
        f"theme_{choice}",
        title,
        lambda _: desktop.switch_theme(choice),
        help=help_text,
        needs_document=False,
        is_checked=lambda _: chosen_theme() == choice,
        submenu="Theme",
    )


NEW_WINDOW = Action(
    "new_window",
    "New Window",
    lambda w: desktop.open_new_window(w.workspace),
    ("Ctrl+Shift+N",),
    help="Open another editor, which trains apart from this one",
    needs_document=False,
)
CLOSE = Action(
    "close",
    "Close",
    lambda w: w.close_document() if w.has_document else w.close(),
    ("Ctrl+W",),
    help="Close the graph; with none open, close the window",
    needs_document=False,
)
SUMMARY = Action(
    "summary",
    "Model Summary",
    lambda w: w.summary_window.bring_up(),
    ("Ctrl+Shift+M",),
    help="Count the parameters, operations and memory of each node",
)
THEMES = (
    _theme("system", "Follow the System", "Be light or dark as the desktop is"),
    _theme("light", "Light", "Always use the light theme"),
    _theme("dark", "Dark", "Always use the dark theme"),
)
RESET_LAYOUT = Action(
    "reset_layout",
    "Reset Layout",
    lambda w: w.window_layout.reset(),
    help="Show every panel in its usual place",
)
COMMANDS = Action(
    "commands",
    "Commands…",
    lambda w: CommandPalette(w).open(),
    ("Ctrl+Shift+P",),
    help="Find and run any command, example, recent file or panel",
    needs_document=False,
)
SHORTCUTS = Action(
    "shortcuts",
    "Shortcuts and Gestures",
    lambda w: w.show_once(ShortcutsWindow),
    ("F1", "Ctrl+/"),
    help="List every key and mouse gesture",
    needs_document=False,
)
LAUNCHER = Action(
    "launcher",
    "Show in the Applications Menu",
    lambda w: desktop.toggle_launcher(w.workspace),
    help="Add a launcher for Gradloom to your desktop's menu, or take it out",
    needs_document=False,
    is_checked=lambda _: launcher.is_installed(),
)
ABOUT = Action(
    "about",
    "About Gradloom",
    lambda w: w.show_once(AboutWindow),
    help="Show the version, and what Gradloom runs on",
    needs_document=False,
)

HELP_MENU: Groups = (
    (COMMANDS, SHORTCUTS),
    (LAUNCHER, ABOUT) if launcher.is_offered() else (ABOUT,),
)
