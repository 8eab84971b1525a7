"""Editors for settings."""
