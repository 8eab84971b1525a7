"""Fits a graph that was drawn by hand to other data: its Inputs, and its untouched settings."""

from dataclasses import replace

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.data.sources import load_source
from gradloom.core.data.starter.document import is_toy, settings_for
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData
from gradloom.core.document.state import TrainingSettings

_SUITED = "optimizer", "batch_size", "epochs", "patience"


def suited_settings(summary: DataSummary | None, base: TrainingSettings) -> TrainingSettings:
    """The settings with which a few Dense layers learn these rows. Other data has the defaults."""
    if summary is None or len(summary.feature_shape) != 1 or summary.feature_dtype not in FLOATS:
        return TrainingSettings()
    settings = settings_for("table", summary, base)
    # Only a user's table is noisy enough to need stopping early.
    return settings if summary.preprocessing else replace(settings, patience=None)


def suit_settings(document: Document, old: DataSummary | None, new: DataSummary) -> None:
    """Suit to the new data each training setting that is the default, or was suited to the old."""
    current = document.training
    if document.graph.groups() or document.weights.starts():
        return  # a GAN or a pretrained model is no few Dense layers
    default, before = TrainingSettings(), suited_settings(old, current)
    after = suited_settings(new, current)
    untouched = [
        name
        for name in _SUITED
        if getattr(current, name) in (getattr(default, name), getattr(before, name))
    ]
    if "epochs" not in untouched and not is_toy(new):
        return  # a table's rate and patience go with its epochs
    document.training = replace(current, **{name: getattr(after, name) for name in untouched})


def use_bundled(document: Document, source: BundledData) -> DataSummary:
    """Make a bundled set the document's data. One that cannot be loaded changes nothing."""
    summary = load_source(source, document.training).summary
    with document.journal.transaction():
        document.data_source = source
        rebind_inputs(document, summary)
    return summary


def rebind_inputs(document: Document, summary: DataSummary) -> None:
    for node_id, settings in summary.rebound_settings(document.graph).items():
        document.set_settings(node_id, settings)
