"""Calls of Winograd's transforms."""
