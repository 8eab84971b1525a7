"""Edits of a whole document, such as grouping, expanding and restoring."""
