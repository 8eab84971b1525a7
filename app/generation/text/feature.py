"""Writing with a language model."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from gradloom.app.generation.text.panel import WritePanel
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Action, Contribution, Menu, Panel, Place


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    panel = WritePanel(session)
    session.prompt_requested.connect(panel.bring_up)

    def write() -> None:
        panel.bring_up()
        panel.write()

    yield Panel("Write", panel, Place.RIGHT, order=2, applies=panel.applies, leads=True)
    yield Action(
        "write_text",
        "Write Text",
        write,
        (Menu("Run", "2_inspect"),),
        help="Have a language model continue a prompt, and see its next token and its attention.",
        icon="text-long",
        is_enabled=panel.applies,
    )
