"""Files in the window: opening, importing, saving, autosaving and exporting."""
