"""The series that plots draw."""

from gradloom.core.graph.curves import Series

__all__ = ["Series"]
