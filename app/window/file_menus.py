"""The lists in the File menu: recent files, examples and public data."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from gradloom.app.files.recent import folder_text, forget_files, recent_files
from gradloom.app.system.text import elided, literal
from gradloom.core.data.readers.downloads import DOWNLOADS
from gradloom.core.formats.examples import EXAMPLES

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


def recent_menu(window: "MainWindow", parent: QMenu) -> QMenu:
    menu = QMenu("Open Recent", parent)

    def clear() -> None:
        forget_files()
        window.welcome.show_recent()

    def fill() -> None:
        menu.clear()
        paths = recent_files()
        names = [path.name for path in paths]
        for path in paths:
            place = f" – {folder_text(path)}" if names.count(path.name) > 1 else ""
            title = elided(path.name + place, 90)
            _add(menu, title, str(path), partial(window.files.open_path, path))
        menu.addSeparator()
        _add(menu, "Clear the List", "Forget the recent files", clear)
        menu.actions()[-1].setEnabled(bool(paths))

    fill()
    menu.aboutToShow.connect(fill)  # another window may have added to it
    return menu


def examples_menu(window: "MainWindow", parent: QMenu) -> QMenu:
    menu = QMenu("Open Example", parent)
    for name, example in EXAMPLES.items():
        _add(menu, example.title, example.summary, partial(window.files.open_example, name))
    return menu


def public_data_menu(window: "MainWindow", parent: QMenu) -> QMenu:
    menu = QMenu("Import Public Data", parent)
    for name, public in DOWNLOADS.items():
        run = partial(window.importing.import_public, name)
        _add(menu, f"{public.title}…", "It is downloaded once, if you agree", run)
    return menu


def _add(menu: QMenu, title: str, help_text: str, run: Callable[[], object]) -> None:
    entry = menu.addAction(literal(title))
    entry.setWhatsThis(help_text)
    entry.setMenuRole(entry.MenuRole.NoRole)  # or macOS would move a file named 'about'
    entry.triggered.connect(lambda: run())
