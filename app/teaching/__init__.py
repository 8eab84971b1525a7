"""Lessons and exercises: the panel that leads through one, and a teacher's windows."""
