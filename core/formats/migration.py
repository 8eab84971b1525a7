"""Upgrades a document that was read from format version 1. Nothing past the loader knows of it."""

from dataclasses import replace

from gradloom.core.formats.node_migration import upgrade_nodes
from gradloom.core.graph.document import Document
from gradloom.core.graph.sources import FileData, Holdout
from gradloom.core.graph.split_history import PlainSplit, SplitHistory


def upgrade_version1(document: Document) -> None:
    """Called for the document, and for the setup of each of its runs."""
    upgrade_nodes(document)
    _keep_split(document)


def _keep_split(document: Document) -> None:
    """Version 1 split single rows, and did not record which ones had trained the weights."""
    source, holdout = document.data_source, Holdout()
    if isinstance(source, FileData):
        is_ordered = bool(source.holdout.ordered)
        holdout = replace(source.holdout, ordered=is_ordered, group="", groups_copies=False)
        document.data_source = replace(source, holdout=holdout)
    if source is not None and document.progress.step:
        settings = document.training
        is_ordered = bool(holdout.ordered or (isinstance(source, FileData) and source.window))
        drawn = PlainSplit(settings.seed, settings.validation, holdout.test, is_ordered)
        document.split_history = SplitHistory(unlisted=drawn)
