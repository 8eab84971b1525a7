"""Builds, plans and runs training steps on an engine."""
