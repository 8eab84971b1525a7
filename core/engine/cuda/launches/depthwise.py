"""Launches for depthwise convolutions."""
