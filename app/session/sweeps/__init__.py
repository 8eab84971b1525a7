"""The state of a sweep."""
