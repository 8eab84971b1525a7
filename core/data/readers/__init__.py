"""Readers that turn a file or folder into a Table of columns."""
