"""The user's data in the window: choosing it, importing it, and keeping its summary."""
