"""The list of features, from whose contributions the window is built."""

from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from typing import TypeVar

from PySide6.QtWidgets import QWidget

from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Contribution, Embedded, Slot

Kind = TypeVar("Kind", bound=Contribution)

FEATURES = [
    "gradloom.app.files.feature",
    "gradloom.app.data.feature",
    "gradloom.app.canvas.feature",
    "gradloom.app.example.feature",
    "gradloom.app.training.feature",
    "gradloom.app.inspector.feature",
    "gradloom.app.diagnostics.feature",
    "gradloom.app.results.feature",
    "gradloom.app.insight.wire_map.feature",
    "gradloom.app.insight.why.feature",
    "gradloom.app.generation.text.feature",
    "gradloom.app.generation.samples.feature",
    "gradloom.app.help.feature",
    "gradloom.app.teaching.feature",
]
"""Modules with a function `contribute(session, parent)`."""


def build_features(session: Session, parent: QWidget) -> list[Contribution]:
    return [part for name in FEATURES for part in import_module(name).contribute(session, parent)]


def of_kind(kind: type[Kind], contributions: Iterable[Contribution]) -> list[Kind]:
    return [part for part in contributions if isinstance(part, kind)]


def by_slot(contributions: Iterable[Contribution]) -> dict[Slot, list[QWidget]]:
    slots = defaultdict(list)
    for part in of_kind(Embedded, contributions):
        slots[part.slot].append(part.widget)
    return slots
