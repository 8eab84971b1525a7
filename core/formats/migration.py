"""Upgrades a document that was read from format version 1. Nothing past the loader knows of it."""

from gradloom.core.graph.document import Document


def upgrade_version1(document: Document) -> None:
    """Called for the document, and for the setup of each of its runs."""
