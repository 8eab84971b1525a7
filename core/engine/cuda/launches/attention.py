"""Launches for attention."""
