"""The current example: the bar that picks it, and Try Your Own."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtWidgets import QWidget

from gradloom.app.example.bar import ACTIONS, ExampleBar
from gradloom.app.example.own_panel import OwnPanel
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import (
    Action,
    ActionHost,
    Contribution,
    Embedded,
    Menu,
    Panel,
    Place,
    Slot,
)
from gradloom.core.generation.language import is_language_model


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    example = session.example
    bar = ExampleBar(session)
    panel = OwnPanel(session, bar.answer)
    example.rows_changed.connect(session.feature_changed)
    example.changed.connect(session.feature_changed)
    action = partial(
        Action,
        menus=(Menu("Run", "2_inspect", -1),),
        submenu="Example",
        is_enabled=lambda: example.has_data,
    )

    def writes_text() -> bool:
        return is_language_model(session.workspace.document, session.workspace.data)

    def can_try() -> bool:
        return session.workspace.answers_rows and not writes_text()

    yield Embedded(bar, Slot.ABOVE_CANVAS)
    yield ActionHost(bar, ACTIONS)
    yield Panel("Try", panel, Place.RIGHT, order=2, applies=can_try)
    yield action(
        "previous_example",
        "Previous Row",
        lambda: example.step(-1),
        shortcuts=("Alt+Left",),
        icon="chevron-left",
        help="Show the training or validation row before this one",
    )
    yield action(
        "next_example",
        "Next Row",
        lambda: example.step(1),
        shortcuts=("Alt+Right",),
        icon="chevron-right",
        help="Show the next training or validation row",
    )
    yield action(
        "go_to_row",
        "Go to Row",
        bar.focus_row,
        shortcuts=("Ctrl+Shift+J",),
        help="Show a row by its number or name",
    )
    yield action(
        "random_example",
        "Random Row",
        example.pick_at_random,
        shortcuts=("Ctrl+R",),
        icon="dice-5-outline",
        help="Show any other training or validation row",
        caption="Random",
    )
    yield action(
        "next_mistake",
        "Next Mistake",
        example.next_mistake,
        shortcuts=("Ctrl+Shift+R",),
        icon="target",
        help="Show the next row that the model gets wrong, or has the next largest error on",
        is_enabled=lambda: example.rows is not None and session.workspace.answers_rows,
        caption="Next mistake",
    )
    yield action(
        "try_your_own",
        "Try Your Own",
        lambda: session.prompt_requested.emit() if writes_text() else panel.bring_up(),
        shortcuts=("Ctrl+T",),
        icon="pencil-outline",
        help="Type, draw or drop an example of your own, and watch the answer",
        is_enabled=lambda: (example.rows is not None and can_try()) or writes_text(),
        caption="Try your own",
    )
    yield action(
        "back_to_row",
        "Back to the Row",
        example.back_to_row,
        shortcuts=("Ctrl+Shift+B",),
        icon="undo-variant",
        help="Leave your own example for the row that it was made from",
        is_enabled=lambda: example.has_data and not example.example.has_target,
        caption="Back to the row",
    )
