"""Why the model gives its answer."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from gradloom.app.insight.why.panel import WhyPanel
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Action, Contribution, Menu, Panel, Place
from gradloom.app.widgets.dock import dock_of
from gradloom.core.data.encoders.prose import prose_encoder


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    panel = WhyPanel(session)

    def applies() -> bool:
        workspace = session.workspace
        return workspace.answers_rows and prose_encoder(workspace.document.preprocessing) is None

    yield Panel("Why", panel, Place.RIGHT, order=3, applies=applies)
    yield Action(
        "why",
        "Why This Answer",
        lambda: dock_of(panel).bring_up(),
        (Menu("Run", "2_inspect"),),
        help="Show which columns, words or pixels lead to the answer for the current example.",
        icon="lightbulb-question-outline",
        is_enabled=applies,
    )
