"""The Help feature: its actions, and the window that any feature may ask for."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from gradloom.app.session.session import Session
from gradloom.app.system.help_addresses import GUIDE, REFERENCE
from gradloom.app.widgets.contributions import Action, Contribution, Menu

if TYPE_CHECKING:
    from gradloom.app.help.window import HelpWindow

_MANUAL = Menu("Help", "0_manual", -1)


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    @cache
    def window() -> "HelpWindow":
        from gradloom.app.help.window import HelpWindow  # its parser would slow every start

        made = HelpWindow()
        session.closed.connect(made.close)
        parent.destroyed.connect(made.deleteLater)
        return made

    session.workspace.help_requested.connect(lambda address: window().open_at(address))
    yield Action(
        "guide",
        "Guide",
        lambda: window().open_at(GUIDE),
        (_MANUAL,),
        ("F1",),
        help="Open Help, and learn by task: a first model, a table, photos, text and exporting",
        needs_document=False,
    )
    yield Action(
        "reference",
        "Reference",
        lambda: window().open_at(REFERENCE),
        (_MANUAL,),
        help="Look up a node, a finding, a command or a format in the manual",
        needs_document=False,
    )
