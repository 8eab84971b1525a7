"""The light and the dark theme. Each is a file in resources/themes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal

import msgspec
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from gradloom import resources
from gradloom.core.analysis.findings import Severity
from gradloom.core.nodes import Family

_THEMES = Path(resources.__file__).parent / "themes"

ThemeName = Literal["light", "dark"]
ThemeChoice = Literal["system"] | ThemeName
THEME_NAMES: tuple[ThemeName, ...] = ("light", "dark")


class Theme(msgspec.Struct, frozen=True):
    name: ThemeName
    canvas: str
    grid: str
    panel: str
    field: str
    raised: str
    hover: str
    selected: str
    border: str
    text: str
    muted: str
    faint: str
    """For outlines and what is disabled. It is too weak for text that must be read."""
    accent: str
    on_accent: str
    edge: str
    error: str
    warning: str
    info: str
    frozen: str
    """The header of a layer or block that training leaves alone."""
    families: dict[str, str]
    series: list[str]
    gradient_ramp: list[str]

    def of_family(self, family: Family | None) -> str:
        return self.families.get(family.name if family else "", self.border)

    def of_severity(self, severity: Severity) -> str:
        return {"error": self.error, "warning": self.warning, "info": self.info}[severity]

    def matching(self, color: str) -> str:
        """What this theme has in place of a colour that was taken from either theme."""
        return _counterparts(self.name).get(color, color)

    def tint(self, ground: str) -> str:
        """The hue of a node's header, strong enough for an icon on a panel."""
        color = QColor(ground)
        if self.name == "dark":
            return color.lighter(195).name()
        return QColor.fromHslF(color.hslHueF(), color.hslSaturationF(), 0.38).name()

    def colors(self) -> list[str]:
        """All its colours, in an order that the themes share."""
        plain = [value for value in msgspec.structs.astuple(self)[1:] if isinstance(value, str)]
        grounds = [self.of_family(family) for family in (*Family, None)]
        tints = map(self.tint, grounds)
        return [*plain, *grounds, *tints, *self.series, *self.gradient_ramp]


class ThemeEvents(QObject):
    changed = Signal()
    """Every widget repaints by itself. This is for whatever has kept a colour or a picture."""


class _Selection:
    def __init__(self) -> None:
        self.choice: ThemeChoice = "system"
        self.current = load_theme(_forced_name() or "dark")
        self.application: QApplication | None = None


@cache
def load_theme(name: ThemeName) -> Theme:
    return msgspec.json.decode((_THEMES / f"{name}.json").read_bytes(), type=Theme)


def theme() -> Theme:
    return _selection().current


@cache
def theme_events() -> ThemeEvents:
    return ThemeEvents()


def chosen_theme() -> ThemeChoice:
    return _selection().choice


def choose_theme(choice: ThemeChoice) -> None:
    """Switch the theme at once, unless GRADLOOM_THEME names one."""
    _selection().choice = choice
    _refresh()


def apply_theme(application: QApplication) -> None:
    """Dress the application, now and whenever the choice or the system's scheme changes."""
    if _selection().application is not application:
        _selection().application = application
        application.setStyle("Fusion")
        application.styleHints().colorSchemeChanged.connect(_refresh)
        _selection().current = load_theme(_wanted_name(application))
        _dress(application)


@contextmanager
def style_sheet_deferred() -> Iterator[None]:
    """Style the widgets that are built meanwhile once, at the end.

    Under a style sheet, Qt restyles a widget with all its children each time it gets a new parent.
    """
    application = _selection().application
    if application is None:
        yield
        return
    sheet = application.styleSheet()
    application.setStyleSheet("")
    try:
        yield
    finally:
        application.setStyleSheet(sheet)


@contextmanager
def drawing_on_paper() -> Iterator[None]:
    """Use the light theme on white, for an image that is drawn at once. Windows keep theirs."""
    paper = msgspec.structs.replace(load_theme("light"), panel="#ffffff")
    shown, _selection().current = theme(), paper
    try:
        yield
    finally:
        _selection().current = shown


@cache
def _selection() -> _Selection:
    return _Selection()


@cache
def _counterparts(name: ThemeName) -> dict[str, str]:
    return {
        color: counterpart
        for other in THEME_NAMES
        for color, counterpart in zip(
            load_theme(other).colors(), load_theme(name).colors(), strict=True
        )
    }


def _forced_name() -> ThemeName | None:
    return next((name for name in THEME_NAMES if name == os.environ.get("GRADLOOM_THEME")), None)


def _wanted_name(application: QApplication) -> ThemeName:
    choice = _forced_name() or chosen_theme()
    if choice != "system":
        return choice
    return "light" if application.styleHints().colorScheme() == Qt.ColorScheme.Light else "dark"


def _refresh() -> None:
    application = _selection().application
    if application is not None and (name := _wanted_name(application)) != theme().name:
        _selection().current = load_theme(name)
        _dress(application)
        theme_events().changed.emit()


def _dress(application: QApplication) -> None:
    colors, role = theme(), QPalette.ColorRole
    palette = QPalette(QColor(colors.raised), QColor(colors.panel))
    for roles, color in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), colors.text),
        ((role.Base, role.AlternateBase), colors.field),
        ((role.Highlight, role.Accent, role.Link), colors.accent),
        ((role.HighlightedText,), colors.on_accent),
        ((role.PlaceholderText,), colors.muted),
    ):
        for member in roles:
            palette.setColor(member, QColor(color))
    for member in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, member, QColor(colors.faint))
    application.setPalette(palette)
    sheet = Template((_THEMES / "widgets.qss").read_text(encoding="utf-8"))
    veil = f"#e0{colors.canvas[1:]}"
    application.setStyleSheet(
        sheet.substitute(msgspec.structs.asdict(colors), veil=veil, folder=_THEMES.as_posix())
    )
