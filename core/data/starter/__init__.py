"""A first model for a user's data: small enough to train in seconds, and sized to its rows."""

from gradloom.core.data.starter.document import starter_document

__all__ = ["starter_document"]
