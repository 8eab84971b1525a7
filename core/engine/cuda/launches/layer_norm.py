"""Launches for LayerNorm."""
