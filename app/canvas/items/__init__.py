"""The graphics items that draw nodes, edges and notes."""
