"""The Runs panel: past runs, their comparison, and the export of curves."""
