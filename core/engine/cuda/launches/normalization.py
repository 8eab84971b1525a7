"""Launches for BatchNorm."""
