"""Searches over settings, in local processes or on a Ray cluster."""
