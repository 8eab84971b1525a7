"""Opening, saving, autosaving and exporting documents."""
