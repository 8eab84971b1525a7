"""Lessons and exercises: checking goals, grading, and making an exercise of a document."""
