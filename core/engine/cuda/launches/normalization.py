"""Launches for BatchNorm and LayerNorm."""
