"""Automatic positions for nodes."""
