"""Puts Gradloom in this user's menu of applications, and takes it out again."""

import os
import re
import sys
from pathlib import Path

from platformdirs import user_data_path

from gradloom import resources
from gradloom.core.base.errors import FileError
from gradloom.core.formats.disk import naming, replace_file

DESKTOP_NAME = "gradloom"
# -P, so that no file in the working folder is taken for a module.
EDITOR_COMMAND = (sys.executable, "-P", "-m", "gradloom.app.cli", "edit")

_ENTRY = """\
[Desktop Entry]
Type=Application
Name=Gradloom
GenericName=Neural Network Editor
Comment=Draw a neural network, train it at once, and see why it does not learn
Exec={command} %f
Icon={name}
Terminal=false
Categories=Science;ArtificialIntelligence;
Keywords=neural;network;machine learning;
StartupWMClass=Gradloom
"""


def is_offered() -> bool:
    return sys.platform not in ("win32", "darwin")


def is_installed() -> bool:
    return is_offered() and os.path.isfile(_paths()[0])  # noqa: PTH113 (never raises)


def install() -> Path:
    """Writes a desktop entry that starts the Python now running, and gives its path."""
    entry, icon = _paths()
    text = _ENTRY.format(command=" ".join(map(_quoted, EDITOR_COMMAND)), name=DESKTOP_NAME)
    image = (Path(resources.__file__).parent / "icon.svg").read_bytes()
    for path, contents in ((icon, image), (entry, text.encode(errors="surrogateescape"))):
        with naming("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, contents)
    return entry


def remove() -> None:
    for path in _paths():
        with naming("remove", path):
            path.unlink(missing_ok=True)


def _paths() -> tuple[Path, Path]:
    if not is_offered():
        raise FileError(
            "A launcher is offered on Linux only. Make a shortcut to the 'gradloom' command."
        )
    share = user_data_path()
    return (
        share / "applications" / f"{DESKTOP_NAME}.desktop",
        share / "icons/hicolor/scalable/apps" / f"{DESKTOP_NAME}.svg",
    )


def _quoted(word: str) -> str:
    """An argument quoted for a desktop entry, which is unescaped as a string and as a command."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    escaped = re.sub(r'["`$\\]', r"\\\g<0>", word).replace("\\", "\\\\")
    return '"' + escaped.replace("%", "%%").replace("\n", "\\n") + '"'
