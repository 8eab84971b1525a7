"""Decodes recordings."""
