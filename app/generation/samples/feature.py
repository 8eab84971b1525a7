"""Sampling a VAE or a GAN."""

from collections.abc import Iterator
from functools import partial

from PySide6.QtWidgets import QWidget

from gradloom.app.generation.samples.panel import SamplesPanel
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Action, Contribution, Menu, Panel, Place
from gradloom.app.widgets.dock import dock_of
from gradloom.core.data.starter.generators import GeneratorKind

_STARTERS: dict[GeneratorKind, str] = {
    "gan": "Start a generator and a discriminator, to make sharp pictures like the data's",
    "vae": "Start a variational autoencoder, to make rows or pictures like the data's",
}


def contribute(session: Session, parent: QWidget) -> Iterator[Contribution]:
    panel = SamplesPanel(session)

    def draw() -> None:
        dock_of(panel).bring_up()
        panel.draw_others()

    def start(kind: GeneratorKind) -> None:
        session.guard.when_safe(partial(session.data.start_generator, kind))

    yield Panel("Samples", panel, Place.RIGHT, order=1, applies=panel.applies, leads=True)
    yield Action(
        "draw_samples",
        "Draw Samples",
        draw,
        (Menu("Run", "2_inspect"),),
        help="Have a VAE or a GAN make samples from new noise",
        icon="dice-multiple-outline",
        is_enabled=panel.applies,
    )
    for kind, help_text in _STARTERS.items():
        yield Action(
            f"new_{kind}",
            f"New {kind.upper()} for This Data",
            partial(start, kind),
            (Menu("File", "2_import", 1),),
            help=help_text,
            is_enabled=lambda: session.workspace.data is not None,
        )
