"""Calls into the window's worker processes. Only `client` and `job` import Qt."""
