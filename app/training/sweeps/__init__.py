"""The Sweep window and its plots."""
