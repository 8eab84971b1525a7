"""The JSON graph file: its entries, their conversion and migration, and its schema."""
