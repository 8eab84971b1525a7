"""The records by which a feature adds actions, panels and other widgets to the window.

A feature is a module with a function `contribute(session, parent)` that yields them. `parent` is
the widget to parent its dialogs to.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

from PySide6.QtWidgets import QMenu, QWidget

MenuName = Literal[
    "File", "Edit", "Node", "Arrange", "View", "Run", "Learn", "Help", "toolbar", "canvas"
]
"""The menu bar's menus in their order, then the toolbar and the canvas's context menu."""


class Menu(NamedTuple):
    """A place in a menu. Groups sort by name, like '2_save', with separators between them."""

    name: MenuName
    group: str
    order: int = 0
    """Within the group. Equals stay in the order in which they were contributed."""


@dataclass(frozen=True, eq=False)
class Action:
    """A command. Its menu entries, toolbar button, shortcuts and help all derive from this."""

    id: str
    title: str
    run: Callable[[], object]
    menus: tuple[Menu, ...]
    shortcuts: tuple[str, ...] = ()
    _: KW_ONLY
    help: str
    icon: str = ""
    is_enabled: Callable[[], bool] = lambda: True
    """Asked again whenever the session's state changes, as are `is_checked` and `detail`."""
    is_checked: Callable[[], bool] | None = None
    detail: Callable[[], str] | None = None
    """Follows the title, as in 'Undo Move'."""
    needs_document: bool = True
    canvas_only: bool = False
    """Its shortcuts work only while the canvas has the focus."""
    submenu: str = ""
    """A title to gather it under."""
    caption: str = ""
    """The text beside the icon on its button."""
    is_primary: bool = False
    """Its button has the accent colour."""
    alternative: str = ""
    """The id of an action that its button offers too, in a drop-down."""


@dataclass(frozen=True)
class Submenu:
    """A menu that its feature fills itself, such as the recent files."""

    menu: QMenu
    place: Menu


@dataclass(frozen=True)
class ActionHost:
    """A widget that is given actions by id: a floating window needs them for their shortcuts."""

    widget: QWidget
    ids: tuple[str, ...]


class Place(Enum):
    """Where a panel docks. Panels that share a place become tabs."""

    UPPER_LEFT = auto()
    """Above the palette, in a column that is wider while the panel is open."""
    LEFT = auto()
    RIGHT = auto()
    LOWER_RIGHT = auto()


@dataclass(frozen=True)
class Panel:
    """A docked widget, which View > Panels shows and hides. Its window title retitles its dock."""

    title: str
    widget: QWidget
    place: Place
    _: KW_ONLY
    order: int = 100
    """Among the tabs of its place."""
    width: int | None = None
    """For a panel at the right that needs more room than the others while it is in view."""
    applies: Callable[[], bool] = lambda: True
    """Whether it has a use for the open document. While it has none, it has no tab either."""
    leads: bool = False
    """It comes to the front when it begins to apply, and in place of Results as training starts."""


class Slot(Enum):
    """A fixed position in the window. Widgets that share one are stacked from the top down."""

    ABOVE_CANVAS = auto()
    CANVAS = auto()
    LEGEND = auto()
    BELOW_CANVAS = auto()
    """For controls, which a notice must not cover."""
    OVERLAY = auto()
    """Floats over the canvas and the welcome view. The widget places and shows itself."""
    DATA_SETTING = auto()
    """The first field of the settings bar."""
    WELCOME = auto()
    """On the welcome view, above the examples."""


@dataclass(frozen=True)
class Embedded:
    """A widget that is not docked, but built into the window."""

    widget: QWidget
    slot: Slot


Contribution = Action | Submenu | ActionHost | Panel | Embedded
