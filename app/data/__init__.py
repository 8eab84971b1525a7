"""Choosing and importing data."""
